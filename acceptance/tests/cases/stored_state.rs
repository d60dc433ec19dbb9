//! State that earlier releases stored. Each file of `fixtures/` is kept as it was written, for good.
//!
//! To add the current format, run this test with `FLUX_WRITE_FIXTURE=state-vN.json`.

use std::fs;

use acceptance::{Cluster, Workspace, text, tools};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::install::manifests;

fn private(state: &mut Value) -> (&mut Value, Value) {
    let slot = &mut state["resources"][0]["instances"][0]["private"];
    let record = serde_json::from_slice(&STANDARD.decode(text(slot)).unwrap()).unwrap();
    (slot, record)
}

case! {
    fn every_stored_format_opens_whole() {
        let (cluster, fixtures) = (Cluster::start(), tools::project().join("acceptance/fixtures"));
        let workspace = Workspace::on(&cluster);
        workspace.folder.write("flux.yaml", fs::read(&*tools::EXPORT).unwrap());
        workspace.bootstrap_from("flux.yaml", &manifests(&["{apiVersion: v1, kind: ConfigMap, metadata: {name: notes}}"])).apply();
        if let Ok(name) = std::env::var("FLUX_WRITE_FIXTURE") {
            fs::create_dir_all(&fixtures).unwrap();
            fs::write(fixtures.join(name), workspace.folder.read("terraform.tfstate")).unwrap();
        }
        let mut opened = 0;
        for fixture in fs::read_dir(&fixtures).unwrap() {
            let mut state: Value = serde_json::from_slice(&fs::read(fixture.unwrap().path()).unwrap()).unwrap();
            let objects = state["resources"][0]["instances"][0]["attributes"]["objects"].clone();
            // All but the cluster's identity, which is new for each test.
            let (slot, mut record) = private(&mut state);
            record["cluster"] = cluster.api.meta("Namespace/kube-system", "uid").into();
            *slot = STANDARD.encode(record.to_string()).into();
            workspace.folder.write("terraform.tfstate", state.to_string());
            // Puts the stored owner on the cluster; after that, the stored digests and fingerprints must hold as they are.
            let adopting = workspace.folder.read("main.tf");
            workspace.write(&adopting.replace("manifests =", "adopt = true\nmanifests =")).apply();
            workspace.write(&adopting).folder.write("terraform.tfstate", state.to_string());
            workspace.assert_settled().never_says(&["Warning"]);
            assert_eq!(workspace.attribute("objects"), objects);
            opened += 1;
        }
        assert!(opened > 0);

        let mut state: Value = serde_json::from_str(&workspace.folder.read("terraform.tfstate")).unwrap();
        state["resources"][0]["instances"][0].as_object_mut().unwrap().remove("private");
        workspace.folder.write("terraform.tfstate", state.to_string());
        workspace.destroy();
        cluster.assert_no_flux();
    }
}

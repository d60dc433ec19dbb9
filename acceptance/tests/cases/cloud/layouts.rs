//! Random layouts on a real control plane. The planner's own tests play many more against the model.

use acceptance::{
    cloud::layout::{Deployer, Layout},
    eventually, key_of,
};

use super::{DRAIN, Site, declare};
use crate::{Generated, needs, promises::seed};

const IN_CI: u64 = 2;
const IN_THE_LONG_RUN: u64 = 30;

pub fn cases() -> Vec<Generated> {
    let number = if needs::long_run().is_ok() { IN_THE_LONG_RUN } else { IN_CI };
    let case = |seed| Generated::new(format!("cloud::layouts::seed_{seed:03}"), &[], move || play(seed));
    (seed()..seed() + number).map(case).collect()
}

fn folder(deployer: &Deployer) -> String {
    format!("{}{}", deployer.name, if deployer.is_release { "-chart" } else { "" })
}

fn play(seed: u64) {
    let (site, layout) = (Site::start(false), Layout::random(seed));
    let (gitops, api) = (&site.gitops, &site.gitops.cluster.api);
    let commit = |has_dependencies| {
        let folders = layout.folders(has_dependencies, |deployer| declare(&folder(deployer)));
        folders.iter().for_each(|(deployer, objects)| gitops.commit(&folder(deployer), objects.clone()));
        let deployers = folders.into_iter().flat_map(|(_, objects)| objects);
        deployers.filter(|it| it["apiVersion"].to_string().contains("fluxcd")).collect::<Vec<_>>()
    };
    let deployers: Vec<_> = commit(false).iter().map(key_of).chain([crate::sync::ROOT.to_owned()]).collect();
    // The root cannot be ready before what is made by hand is there.
    gitops
        .configure(&format!("{DRAIN}wait = \"controllers\"\ndrain = {{ delete_claims = {} }}", layout.deletes_claims))
        .apply();
    layout.by_hand.iter().for_each(|object| drop(api.apply(object)));
    gitops.wait_until_deployed(&deployers.iter().map(String::as_str).collect::<Vec<_>>());
    for deployer in commit(true) {
        eventually("it has its dependencies", || {
            api.object(&key_of(&deployer))["spec"]["dependsOn"] == deployer["spec"]["dependsOn"]
        });
    }
    site.settle();
    assert!(!site.cloud.billed().is_empty());

    let outcome = gitops.workspace.destroy();
    site.cloud.judge(&outcome, |key| layout.may_keep(key));
    gitops.cluster.assert_no_flux();
}

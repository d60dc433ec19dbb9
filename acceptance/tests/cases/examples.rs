//! Every example is formatted; it is applied where it can run here, and otherwise its Flux part is validated.

use std::fs;

use acceptance::{Cluster, Workspace, fixtures::namespace, process::output, tools};

use crate::wait::{database, install_database_crd};

case! {
    fn every_example_is_formatted_and_valid() {
        let examples = tools::project().join("examples");
        output(tools::command("tofu").args(["fmt", "-check", "-diff", "-recursive"]).arg(&examples));
        let mut validated = 0;
        // `outside.tf` has the other providers' part, which `flux.tf` sees only through locals.
        for folder in fs::read_dir(examples).unwrap().map(|entry| entry.unwrap().path()).filter(|it| it.join("flux.tf").exists()) {
            let (workspace, flux) = (Workspace::with_provider("tofu", ""), fs::read_to_string(folder.join("flux.tf")).unwrap());
            let outside = fs::read_to_string(folder.join("outside.tf")).unwrap_or_default();
            let locals = outside.split("locals {\n").nth(1).unwrap_or_default().lines().take_while(|line| *line != "}");
            let unknown: String = locals.map(|line| format!("{} = terraform_data.outside.output\n", line.split('=').next().unwrap())).collect();
            workspace.folder.write("provider.tf", format!("resource \"terraform_data\" \"outside\" {{}}\nlocals {{\n{unknown}}}\n"));
            workspace.write(&flux).run(&["validate"]).succeeds();
            validated += 1;
        }
        assert!(validated >= 12);
    }

    fn the_modules_own_tests_pass() {
        let cluster = Cluster::start();
        cluster.world.commit("./clusters/test", Vec::new());
        for program in ["tofu", "terraform"] {
            let workspace = Workspace::of_example(program, "module");
            workspace.set_variable("KUBE_CONFIG_PATH", &cluster.kubeconfig);
            workspace.set_variable("TF_VAR_manifests_source", &tools::EXPORT);
            workspace.run(&["test"]).succeeds().says(&["2 passed, 0 failed"]);
            cluster.assert_no_flux();
        }
    }

    fn a_value_goes_to_flux_and_another_comes_back() {
        let cluster = Cluster::start();
        install_database_crd(&cluster);
        cluster.api.apply(&namespace("shop"));
        cluster.world.commit("./clusters/production", vec![database("True", "orders.db.example")]);
        let workspace = Workspace::of_example("terraform", "round-trip");
        workspace.set_variable("KUBE_CONFIG_PATH", &cluster.kubeconfig);
        workspace.set_variable("TF_VAR_manifests_source", &tools::EXPORT);
        workspace.apply();
        assert_eq!(cluster.api.object(crate::sync::ROOT)["spec"]["postBuild"]["substitute"]["subnet_group"], "production-private");
        assert_eq!(workspace.output("database_host"), "orders.db.example");
        assert_eq!(cluster.api.object("ConfigMap/shop/database")["data"]["host"], "orders.db.example");
    }
}

//! The pages that a reader follows step by step are followed here: their files are saved, their commands are run, and
//! what those print is compared with the page.

use std::fs;

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::{FLUX, namespace},
    forge::forge_tool,
    git_host::GitHost,
    tools,
};

use crate::adoption::install_with_kubectl;

fn shell(cluster: &Cluster) -> Workspace {
    let shell = Workspace::empty("/bin/bash");
    let path = [tools::PREFIX.join("bin"), forge_tool("")].map(|folder| folder.display().to_string()).join(":");
    shell.set_variable("PATH", &format!("{path}:/usr/bin:/bin"));
    shell.set_variable("KUBECONFIG", &cluster.kubeconfig);
    shell.set_variable("KUBE_CONFIG_PATH", &cluster.kubeconfig);
    shell.set_variable("TF_VAR_manifests_source", &tools::WHOLE_EXPORT);
    shell.folder.write(".gitconfig", "[user]\nname = Test\nemail = test@forge.example\n");
    shell
}

/// Gives the number of commands. A block of `sh` sets up the reader's own machine, and is not run.
fn follow(page: &str, shell: &Workspace) -> usize {
    let page = fs::read_to_string(tools::project().join("docs/guides").join(page)).unwrap();
    let (parts, mut commands): (Vec<_>, _) = (page.split("```").collect(), 0);
    for pair in parts.chunks_exact(2) {
        let (prose, (language, block)) = (pair[0], pair[1].split_once('\n').unwrap());
        if let Some((_, name)) = prose.rsplit_once("ave this as `") {
            shell.folder.write(name.split('`').next().unwrap(), block);
        }
        for step in format!("\n{block}").split("\n$ ").skip(1).filter(|_| language == "console") {
            let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
            let phrases: Vec<_> =
                expected.split(['\n', '…']).map(|it| it.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
            shell
                .run(&["-eo", "pipefail", "-c", command])
                .succeeds()
                .says(&phrases.iter().map(String::as_str).collect::<Vec<_>>());
            commands += 1;
        }
    }
    commands
}

case! {
    fn getting_started_goes_as_it_says() {
        let (cluster, host) = (Cluster::start(), GitHost::start());
        cluster.world.fetch_from(&host.repository);
        let shell = shell(&cluster);
        shell.set_variable("TF_VAR_url", &host.repository.url);
        shell.set_variable("TF_VAR_token", "the-readers-token");
        assert_eq!(follow("getting-started.md", &shell), 14);
        cluster.assert_no_flux();
    }

    fn both_cures_free_a_stuck_namespace() {
        let cluster = Cluster::start();
        install_with_kubectl(&cluster);
        cluster.api.apply(&namespace("team-a"));
        let workloads = ["flux-system", "team-a"].map(|home| cluster.deploy_workload(home));
        cluster.api.keys("Deployment", FLUX).iter().for_each(|key| cluster.api.delete(key));
        eventually("the pods are gone", || cluster.controller_pods().is_empty());
        for key in ["Namespace/flux-system", "Namespace/team-a"] {
            cluster.api.delete(key);
            eventually("it is stuck", || cluster.api.object(key)["status"].to_string().contains("finalizers.fluxcd.io"));
        }
        assert_eq!(follow("stuck-namespace.md", &shell(&cluster)), 9);
        cluster.assert_no_flux();
        assert!(workloads.iter().all(|workload| cluster.api.has(workload)));
    }
}

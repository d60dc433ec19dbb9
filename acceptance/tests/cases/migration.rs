//! Coming from the official provider, and from the recipe of `flux_install` with one resource a document.

use std::env;

use acceptance::{Cluster, Workspace, eventually, git_server::GitServer, text, tools};
use serde_json::json;

use crate::{
    git::{provider, resource, workspace},
    render::as_kubectl_reads,
    sync::{ROOT, sync},
};

/// Has the stand-in apply what is in Git, as Flux would.
fn follow_git(cluster: &Cluster, server: &GitServer) -> usize {
    let files =
        ["components", "sync"].map(|name| server.git(&["show", &format!("main:eu/flux-system/gotk-{name}.yaml")]));
    let objects: Vec<_> = files.iter().flat_map(|file| as_kubectl_reads(file).into_values()).collect();
    cluster.world.commit("./eu", objects.clone());
    objects.len()
}

fn inventory_size(cluster: &Cluster) -> Option<usize> {
    cluster.api.object(ROOT)["status"]["inventory"]["entries"].as_array().map(Vec::len)
}

/// Ends with the old files gone from Git, and nothing restarted or pruned.
fn moves_to_flux_bootstrap(cluster: &Cluster, server: &GitServer, workspace: &Workspace) {
    let keys = [
        cluster.flux_keys(),
        cluster.controller_pods(),
        vec![ROOT.into(), "Namespace/flux-system".into(), "Secret/flux-system/flux-system".into()],
    ]
    .concat();
    let uids = cluster.api.metas(&keys, "uid");
    workspace.folder.write("moved.tf", "moved {\n from = flux_bootstrap_git.this\n to = flux_bootstrap.this\n}\n");
    workspace
        .release(&sync(json!({ "url": server.url, "path": "eu", "existing_secret": "flux-system" })))
        .apply()
        .says(&["0 added, 1 changed, 0 destroyed"]);
    cluster.world.commit("./eu", Vec::new());
    eventually("Flux has seen the files go", || inventory_size(cluster) == Some(0));
    workspace.assert_settled();
    assert_eq!(cluster.api.metas(&keys, "uid"), uids);
    cluster.assert_nothing_pruned();
}

case! {
    #[needs(releases, sshd, long_run)]
    fn our_own_bootstrap_git_moves_to_flux_bootstrap() {
        let (cluster, server) = (Cluster::start(), GitServer::start());
        let workspace = workspace(&cluster, &server.settings());
        workspace.write(&resource("path = \"eu\"")).apply();
        let size = follow_git(&cluster, &server);
        eventually("Flux manages itself", || inventory_size(&cluster) == Some(size));
        workspace.assert_settled();
        moves_to_flux_bootstrap(&cluster, &server, &workspace);
    }

    #[needs(releases, sshd, official_provider)]
    fn the_official_providers_state_opens_and_moves() {
        for replaces_provider in [true, false] {
            let (cluster, server) = (Cluster::start(), GitServer::start());
            let mut settings = server.settings();
            settings["ssh"] = json!({ "username": server.url[6..].split('@').next(), "private_key": server.folder.read("user") });
            server.commit(|folder| drop(folder.write("clone/README", "mine")));
            cluster.world.commit("./eu", Vec::new());
            let workspace = Workspace::with_provider("terraform", &provider(&cluster, &settings));
            let ours = workspace.folder.read("versions.tf");
            workspace.require_official_provider(&env::var("FLUX_OFFICIAL_PROVIDER").unwrap());
            workspace.run(&["init"]).succeeds();
            let body = "path = \"eu\"\nembedded_manifests = true\n";
            let running = workspace.write(&format!("resource \"flux_bootstrap_git\" \"this\" {{\n{body}}}\n")).start(&["apply", "-auto-approve"]);
            // It waits for the very revision that it pushed.
            eventually("it has applied the sync", || cluster.api.has(ROOT));
            let revision = format!("main@sha1:{}", server.git(&["rev-parse", "main"]).trim());
            let artifact = json!({ "revision": revision, "path": "a", "url": "a", "digest": "sha256:00", "lastUpdateTime": "2026-01-01T00:00:00Z" });
            cluster.api.set_status("GitRepository/flux-system/flux-system", json!({ "artifact": artifact }));
            cluster.api.set_status(ROOT, json!({ "lastAttemptedRevision": revision }));
            running.finish().succeeds();
            // While its source stays at one revision, the stand-in would not look at the path again.
            cluster.api.set_status("GitRepository/flux-system/flux-system", json!({ "artifact": null }));
            let size = follow_git(&cluster, &server);
            eventually("Flux manages itself", || inventory_size(&cluster) == Some(size));

            let (pods, commits) = (cluster.controller_pods(), server.commits());
            workspace.folder.write("versions.tf", ours);
            workspace.run(&["state", "replace-provider", "-auto-approve", "fluxcd/flux", "terraform.local/flux/flux"]).succeeds();
            workspace.run(&["init"]).succeeds();
            if replaces_provider {
                workspace.write(&resource(body)).apply();
                workspace.assert_settled();
                assert_eq!((server.commits(), text(&workspace.attribute("version"))), (commits, "v2.6.4"));
            }
            moves_to_flux_bootstrap(&cluster, &server, &workspace);
            assert_eq!(cluster.controller_pods(), pods);
        }
    }

    #[needs(long_run, releases)]
    fn the_old_recipe_fails_in_a_module_with_depends_on_and_is_replaced_by_adoption() {
        let cluster = Cluster::start();
        let workspace = Workspace::on(&cluster);
        workspace.folder.write("flux/versions.tf", workspace.folder.read("versions.tf"));
        let install = format!("data \"flux_install\" \"this\" {{\ntarget_path = \"eu\"\nbaseurl = {:?}\n}}\n", tools::releases());
        // `terraform_data` stands in for `kubectl_manifest`; kubectl applies the documents below.
        let recipe = "resource \"terraform_data\" \"document\" {\nfor_each = provider::flux::documents(data.flux_install.this.content)\ninput = each.value\n}\n";
        workspace.folder.write("flux/main.tf", format!("{install}{recipe}output \"install\" {{ value = data.flux_install.this }}"));
        let root = |more: &str| format!("resource \"terraform_data\" \"first\" {{}}\nmodule \"flux\" {{\nsource = \"./flux\"\n{more}\n}}\n");
        workspace.write(&root("depends_on = [terraform_data.first]")).run(&["init"]).succeeds();
        workspace.plan().fails(&["Invalid for_each argument"]);

        let sync = "data \"flux_sync\" \"this\" {\ntarget_path = \"eu\"\nurl = \"https://git.example/fleet\"\npatch_names = [\"a\"]\ninterval = 5\n}\n";
        workspace.write(&format!("{}{sync}output \"all\" {{ value = [module.flux.install, data.flux_sync.this] }}", root(""))).apply();
        let all = workspace.output("all");
        let exported = as_kubectl_reads(&cluster.run("flux", &["install", "--export"]));
        crate::render::assert_same(&as_kubectl_reads(text(&all[0]["content"])), &exported);
        assert_eq!((all[0]["documents"].as_object().unwrap().len(), text(&all[0]["path"])), (exported.len() - 1, "eu/flux-system/gotk-components.yaml"));
        assert_eq!(as_kubectl_reads(text(&all[1]["content"]))["GitRepository/flux-system/flux-system"]["spec"]["interval"], "5m0s");
        assert_eq!(all[1]["patch_file_paths"], json!({ "a": "eu/flux-system/patch-a.yaml" }));
        cluster.run("kubectl", &["apply", "-f", &cluster.folder.write("flux.yaml", text(&all[0]["content"]))]);
        eventually("the controllers run", || cluster.controller_pods().len() == 4);
        let pods = cluster.controller_pods();

        let adopting = format!("resource \"flux_bootstrap\" \"this\" {{\nadopt = true\nmanifests_source = {:?}\n}}\n", tools::releases());
        workspace.folder.write("flux/main.tf", adopting + "removed {\nfrom = terraform_data.document\nlifecycle { destroy = false }\n}\n");
        workspace.write(&root("depends_on = [terraform_data.first]").replace("\"first\" {}", "\"first\" { input = 1 }")).apply().says(&["0 destroyed"]);
        workspace.assert_settled();
        assert_eq!(cluster.controller_pods(), pods);
    }
}

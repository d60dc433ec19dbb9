//! `flux_bootstrap_git`, against OpenSSH and against a Git server over HTTPS.

use std::{os::unix::fs::symlink, process::Command, thread};

use acceptance::{
    Cluster, Workspace, eventually,
    fixtures::object,
    forge::{Forge, PASSWORD, USER, forge_tool},
    git_host::GitHost,
    git_server::{GitServer, make_key},
    process::output,
    proxy::{Answer, Proxy},
    tools::{self, command},
};
use serde_json::{Value, json};

use crate::{
    render::{applied, as_kubectl_reads, assert_same},
    secrets::value,
};

pub fn workspace(cluster: &Cluster, git: &Value) -> Workspace {
    cluster.world.commit("./eu", Vec::new());
    Workspace::with_provider("tofu", &provider(cluster, git))
}

pub fn provider(cluster: &Cluster, git: &Value) -> String {
    format!("kubernetes = {{ config_path = {:?} }}\ngit = {git}", cluster.kubeconfig)
}

pub fn resource(body: &str) -> String {
    format!("resource \"flux_bootstrap_git\" \"this\" {{\nmanifests_source = {:?}\n{body}\n}}\n", tools::releases())
}

const IN_EU: &str = "path = \"eu\"\n";

case! {
    #[needs(releases, sshd)]
    fn the_files_mean_what_the_clis_do_and_destroy_takes_only_them() {
        let (cluster, server) = (Cluster::start(), GitServer::start());
        let workspace = workspace(&cluster, &server.settings());
        workspace.write(&resource(IN_EU)).apply();
        workspace.assert_settled();
        assert_eq!(server.commits(), 1);
        let files = || ["gotk-components", "gotk-sync", "kustomization"].map(|name| server.git(&["show", &format!("main:eu/flux-system/{name}.yaml")]));
        let ours = files();

        let mut rotated = server.settings();
        rotated["ssh"]["private_key"] = server.folder.read("second-user").into();
        workspace.set_provider(&provider(&cluster, &rotated));
        server.commit(|folder| drop(folder.write("clone/eu/flux-system/notes.txt", "mine")));
        workspace.apply();
        assert_eq!((value(&cluster, "Secret/flux-system/flux-system", "identity"), server.commits()), (server.folder.read("second-user"), 2));
        let workload = cluster.deploy_workload("flux-system");
        workspace.destroy();
        assert!(!cluster.api.has("Namespace/flux-system") && cluster.api.has(&workload));
        assert_eq!(server.git(&["ls-tree", "-r", "--name-only", "main"]), "eu/flux-system/notes.txt\n");
        server.git(&["fsck", "--strict"]);

        // It pushes, and then waits in vain for a revision that the stand-ins do not report.
        server.commit(|folder| std::fs::rename(folder.join("clone/eu"), folder.join("clone/elsewhere")).unwrap());
        let mut flux = command("flux");
        flux.env("KUBECONFIG", &cluster.kubeconfig).env("SSH_KNOWN_HOSTS", server.folder.write("known", &server.known_hosts));
        flux.args(["bootstrap", "git", "--silent", "--path=eu", "--url", &server.url, "--private-key-file"]).arg(server.folder.join("user"));
        let mut running = acceptance::process::Process::start(&mut flux, &server.folder.join("flux.log"));
        eventually("the CLI has pushed", || {
            assert!(running.status().is_none(), "{}", server.folder.read("flux.log"));
            server.git(&["ls-tree", "-r", "main"]).contains("kustomization.yaml")
        });
        let theirs = files();
        (0..2).for_each(|index| assert_same(&as_kubectl_reads(&ours[index]), &as_kubectl_reads(&theirs[index])));
        assert_eq!(ours[2].replace("  -", "-"), theirs[2]);
    }

    #[needs(long_run, releases, sshd)]
    fn five_clusters_bootstrap_into_one_branch_at_once() {
        let (server, clusters) = (GitServer::start(), [(); 5].map(|()| Cluster::start()));
        let mut settings = server.settings();
        settings["branch"] = "fleet".into();
        server.commit(|folder| drop(folder.write("clone/README", "mine")));
        thread::scope(|scope| {
            for (number, cluster) in clusters.iter().enumerate() {
                cluster.world.commit(&format!("./c{number}"), Vec::new());
                let workspace = workspace(cluster, &settings);
                scope.spawn(move || drop(workspace.write(&resource(&format!("path = \"c{number}\""))).apply()));
            }
        });
        assert_eq!((server.commits(), server.git(&["ls-tree", "-r", "fleet"]).lines().count()), (6, 16));
    }

    #[needs(long_run, releases, sshd)]
    fn an_override_is_built_as_kustomize_would_and_lost_state_commits_nothing() {
        let (cluster, server) = (Cluster::start(), GitServer::start());
        server.commit(|folder| {
            folder.write("clone/eu/flux-system/notes.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: notes, namespace: flux-system}}");
            folder.write("clone/eu/flux-system/patch.yaml", "- {op: add, path: /spec/minReadySeconds, value: 0}");
            symlink("eu", folder.join("clone/link")).unwrap();
        });
        let mut kustomization = json!({
            "apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization",
            "resources": ["gotk-components.yaml", "gotk-sync.yaml", "notes.yaml"],
            "patches": [
                { "path": "patch.yaml", "target": { "kind": "Deployment" } },
                { "patch": "{apiVersion: v1, kind: ConfigMap, metadata: {name: notes, namespace: flux-system, labels: {only: this}}}", "target": null },
            ],
            "images": [{ "name": "ghcr.io/fluxcd/helm-controller", "newName": "mirror.example/helm", "newTag": "v9" }],
            "labels": [{ "pairs": { "team": "platform" }, "includeTemplates": true }], "commonAnnotations": { "owner": "platform" },
        });
        let with = |kustomization: &Value| resource(&format!("{IN_EU}kustomization_override = {:?}", kustomization.to_string()));
        let (workspace, proxy) = (workspace(&cluster, &server.settings()), Proxy::before(&cluster));
        workspace.set_provider(&format!("kubernetes = {{ host = {:?}, token = {:?} }}\ngit = {}", proxy.url, cluster.admin_token, server.settings()));
        workspace.write(&with(&kustomization)).apply();
        server.git_in("clone", &["pull"]);
        let mut theirs = as_kubectl_reads(&output(command("kustomize").arg("build").arg(server.folder.join("clone/eu/flux-system"))));
        let mut ours = applied(&proxy);
        theirs.remove("Namespace/flux-system").zip(ours.remove("Secret/flux-system/flux-system")).unwrap();
        assert_same(&ours, &theirs);

        let keys = [cluster.flux_keys(), cluster.controller_pods()].concat();
        let uids = cluster.api.metas(&keys, "uid");
        workspace.lose_state();
        workspace.apply();
        assert_eq!((server.commits(), cluster.api.metas(&keys, "uid")), (2, uids));

        workspace.write(&resource(IN_EU)).plan().succeeds().says(&["Flux may prune workloads", "no longer lists 1 of its files"]);
        cluster.world.commit("./eu", vec![acceptance::fixtures::deployment("default", "web")]);
        proxy.take();
        workspace.write(&with(&kustomization).replace(IN_EU, &format!("{IN_EU}log_level = \"debug\"\n"))).apply();
        let applies: Vec<_> = proxy.take().into_iter().filter(|it| it.is("PATCH", "force=true")).map(|it| it.body.contains("\"suspend\":true")).collect();
        assert!(applies[0] && cluster.api.object(crate::sync::ROOT)["spec"]["suspend"].is_null());
        let mut elsewhere = server.settings();
        elsewhere["branch"] = "other".into();
        workspace.set_provider(&provider(&cluster, &elsewhere));
        workspace.plan().succeeds().says(&["Flux may prune workloads", "on main to"]);
        workspace.set_provider(&provider(&cluster, &server.settings()));
        workspace.write(&resource("path = \"us\"")).plan().succeeds().says(&["Flux may prune workloads"]);
        workspace.write(&resource("path = \"../out\"")).plan().fails(&["leads out of the repository"]);
        workspace.write(&resource("path = \"link\"")).try_apply().fails(&["link is a link"]);
        kustomization["resources"][2] = "../base".into();
        workspace.write(&with(&kustomization)).try_apply().fails(&["kustomization_override", "../base", "The plan goes on"]);
        kustomization["namePrefix"] = "x".into();
        workspace.write(&with(&kustomization)).plan().fails(&["`namePrefix` and `nameSuffix` would rename"]);
        assert_eq!(server.commits(), 3);
    }

    #[needs(releases, sshd)]
    fn the_users_resources_in_an_override_outlive_a_destroy_and_a_move() {
        let (cluster, server) = (Cluster::start(), GitServer::start());
        server.commit(|folder| drop(folder.write("clone/eu/flux-system/notes.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: notes, namespace: default}}")));
        let workspace = workspace(&cluster, &server.settings());
        let hcl = resource(&format!("{IN_EU}keep_namespace = true\nkustomization_override = \"resources: [gotk-components.yaml, gotk-sync.yaml, notes.yaml]\""));
        workspace.write(&hcl).apply();
        let (notes, uid) = ("ConfigMap/default/notes", cluster.api.meta("ConfigMap/default/notes", "uid"));
        workspace.destroy();
        assert!(cluster.api.has(notes));
        workspace.apply();
        workspace.folder.write("moved.tf", "moved {\nfrom = flux_bootstrap_git.this\nto = flux_bootstrap.this\n}");
        workspace.release("").apply();
        workspace.assert_settled();
        workspace.destroy();
        assert_eq!(cluster.api.meta(notes, "uid"), uid);
    }

    #[needs(releases, sshd)]
    fn both_kinds_of_signature_verify_and_a_wrong_host_key_is_refused() {
        let (cluster, server) = (Cluster::start(), GitServer::start());
        let mut settings = server.settings();
        settings["ssh"]["known_hosts"] = server.known_hosts.replace(&server.folder.read("host.pub"), &server.folder.read("user.pub")).into();
        let workspace = workspace(&cluster, &settings);
        workspace.write(&resource(IN_EU)).try_apply().fails(&["is not one of known_hosts"]);
        assert!(!cluster.api.has("Namespace/flux-system"));

        settings = server.settings();
        settings["ssh_signing_key"] = make_key(&server.folder, "signer", "ed25519").into();
        settings["commit_message_appendix"] = "[skip ci]".into();
        workspace.set_provider(&provider(&cluster, &settings));
        workspace.apply();
        let signers = server.folder.write("signers", format!("* {}", server.folder.read("signer.pub")));
        server.git(&["-c", &format!("gpg.ssh.allowedSignersFile={signers}"), "verify-commit", "main"]);
        assert!(server.git(&["log", "--format=%b", "main"]).contains("[skip ci]"));

        // Its agent is started by hand, so that it ends with the test.
        let home = server.folder.join(".gnupg");
        output(Command::new("mkdir").args(["-m", "700"]).arg(&home));
        let mut agent = Command::new(forge_tool("gpg-agent"));
        let _agent = acceptance::process::Process::start(agent.env("GNUPGHOME", &home).args(["--daemon", "sleep", "300"]), &server.folder.join("agent.log"));
        let gpg = |arguments: &[&str]| output(Command::new(forge_tool("gpg")).env("GNUPGHOME", &home).args(["--batch", "--pinentry-mode=loopback", "--passphrase=phrase"]).args(arguments));
        gpg(&["--quick-generate-key", "Flux <flux@forge.example>", "ed25519", "sign"]);
        settings = server.settings();
        settings["gpg_key_ring"] = server.folder.write("ring", gpg(&["--armor", "--export-secret-keys"])).into();
        settings["gpg_passphrase"] = "phrase".into();
        workspace.set_provider(&provider(&cluster, &settings));
        workspace.write(&resource(&format!("{IN_EU}log_level = \"debug\""))).apply();
        assert!(server.git(&["cat-file", "commit", "main"]).contains("BEGIN PGP SIGNATURE"));
        server.git(&["verify-commit", "main"]);
    }

    #[needs(long_run, releases, sshd)]
    fn a_destroy_gets_by_without_the_git_server() {
        let (cluster, server) = (Cluster::start(), GitServer::start());
        let mut unpinned = server.settings();
        unpinned["ssh"]["known_hosts"] = Value::Null;
        let (whole, failed) = (workspace(&cluster, &unpinned), workspace(&cluster, &unpinned));
        whole.write(&resource(IN_EU)).apply();
        let body = "namespace = \"other\"\npath = \"missing\"\ntimeouts = { create = \"10s\" }";
        failed.write(&resource(body)).try_apply().fails(&["waiting for"]);
        assert!(cluster.api.has("Deployment/other/source-controller"));
        drop(server);

        whole.assert_settled().says(&["Cannot compare the files in Git"]);
        failed.destroy().never_says(&["The namespace goes with Flux"]);
        assert!(!cluster.api.has("Deployment/other/source-controller"));
        whole.write(&resource(&format!("{IN_EU}log_level = \"debug\""))).plan().fails(&["Git failed", "Connection refused"]);
        whole.write(&resource(&format!("{IN_EU}delete_git_manifests = false"))).apply();
        whole.destroy();
        assert!(!cluster.api.has("Namespace/flux-system"));
    }

    #[needs(long_run, releases)]
    fn over_https_a_protected_branch_is_refused_in_the_servers_words() {
        let cluster = Cluster::start();
        let forge = Forge::start(Some(&cluster));
        let mut settings = json!({ "url": forge.make_repository(), "http": { "username": USER, "password": "not-the-password", "certificate_authority": cluster.ca } });
        let workspace = workspace(&cluster, &settings);
        let body = format!("{IN_EU}image_pull_secret = \"pull\"\nregistry_credentials = \"u:registry-password\"\nkeep_namespace = true\n");
        workspace.write(&resource(&body)).try_apply().fails(&["401", "The plan goes on"]).never_says(&["not-the-password"]);
        assert!(!cluster.api.has("Namespace/flux-system") && workspace.instances().is_empty());
        settings["http"]["password"] = PASSWORD.into();
        workspace.set_provider(&provider(&cluster, &settings));
        workspace.apply().never_says(&["registry-password"]);
        assert!(value(&cluster, "Secret/flux-system/pull", ".dockerconfigjson").contains("\"ghcr.io\""));
        assert!(!workspace.folder.read("terraform.tfstate").contains(PASSWORD));
        workspace.assert_settled();

        forge.protect_main();
        let pods = cluster.controller_pods();
        workspace.write(&resource(&format!("{body}log_level = \"debug\""))).try_apply().fails(&["refused the push to main", "protected branch"]);
        assert_eq!(cluster.controller_pods(), pods);
        // The second finds Flux gone, and must not forget the files.
        (0..2).for_each(|_| drop(workspace.try_destroy().fails(&["refused the push to main"])));
        workspace.write(&resource(&format!("{body}delete_git_manifests = false"))).apply();
        drop(forge);
        workspace.destroy();
        assert!(cluster.api.has("Namespace/flux-system"));
    }

    #[needs(releases)]
    fn latest_is_the_newest_release_of_a_folder_or_of_a_release_page() {
        let (host, page) = (GitHost::start(), Proxy::alone());
        page.answer(|seen| match seen.path.as_str() {
            "/latest" => Answer::Redirect("/tag/v2.7.5".into()),
            "/tag/v2.7.5" => Answer::Body(Vec::new()),
            path => Answer::Body(std::fs::read(format!("{}{path}", tools::releases())).unwrap()),
        });
        let workspace = Workspace::with_provider("tofu", &format!("git = {}", crate::overrides::settings(&host)));
        let latest = resource("version = \"latest\"");
        workspace.write(&latest).plan().succeeds().says(&["source-controller:v1.9."]);
        workspace.write(&latest.replace(tools::releases(), &page.url)).plan().succeeds().says(&["source-controller:v1.7."]);
        workspace.write(&latest.replace(tools::releases(), &tools::EXPORT)).plan().fails(&["has a latest release. Name a version"]);
    }

    #[needs(long_run, releases)]
    fn a_flux_too_old_to_serve_v1_is_upgraded_and_a_destroy_asks_for_git_first() {
        let (cluster, host) = (Cluster::start(), GitHost::start());
        let first = Workspace::on(&cluster);
        first.release("version = \"v2.2.3\"\nwait = \"none\"").apply();
        // Taking v1 out of this release's CRDs stands in for Flux 0.41, which no `manifests_source` can install.
        for name in ["gitrepositories.source", "kustomizations.kustomize"] {
            let key = format!("CustomResourceDefinition/{name}.toolkit.fluxcd.io");
            let mut crd = cluster.api.object(&key);
            cluster.api.delete(&key);
            eventually("the CRD is gone", || !cluster.api.has(&key));
            let versions = crd["spec"]["versions"].as_array_mut().unwrap();
            versions.retain(|version| version["name"] != "v1");
            versions.iter_mut().for_each(|version| version["storage"] = (version["name"] == "v1beta2").into());
            let metadata = json!({ "name": crd["metadata"]["name"], "labels": crd["metadata"]["labels"] });
            cluster.api.apply(&json!({ "apiVersion": crd["apiVersion"], "kind": crd["kind"], "metadata": metadata, "spec": crd["spec"] }));
        }
        let sync = [
            ("source", "GitRepository", json!({ "url": host.repository.url, "ref": { "branch": "main" }, "interval": "1m" })),
            ("kustomize", "Kustomization", json!({ "path": "./eu", "prune": true, "interval": "10m", "sourceRef": { "kind": "GitRepository", "name": "flux-system" } })),
        ];
        for (group, kind, spec) in sync {
            let old = object(&format!("{kind}/flux-system/flux-system"), json!({ "apiVersion": format!("{group}.toolkit.fluxcd.io/v1beta2"), "spec": spec }));
            cluster.run("kubectl", &["wait", "--for=condition=Established", "crd", "--all"]);
            cluster.run("kubectl", &["create", "-f", &first.folder.write("old.json", old.to_string())]);
        }

        let workspace = workspace(&cluster, &crate::overrides::settings(&host));
        workspace.write(&resource(&format!("{IN_EU}version = \"v2.2.3\"\nlog_level = \"debug\"\ntimeouts = {{ update = \"40s\" }}")));
        workspace.run(&["import", "flux_bootstrap_git.this", "flux-system"]).succeeds();
        workspace.apply();
        assert!(cluster.api.object(crate::sync::ROOT)["spec"]["suspend"].is_null());
        assert_eq!(cluster.api.object(crate::sync::ROOT)["apiVersion"], "kustomize.toolkit.fluxcd.io/v1");

        let pods = cluster.controller_pods();
        workspace.set_provider(&format!("kubernetes = {{ config_path = {:?} }}", cluster.kubeconfig));
        workspace.try_destroy().fails(&["No repository is set", "Nothing was deleted"]);
        assert_eq!(cluster.controller_pods(), pods);
    }
}

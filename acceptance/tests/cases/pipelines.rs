//! New clusters, fleets, expiring tokens, proxies and narrow rights.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write, copy},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::{Duration, SystemTime},
};

use acceptance::{
    Cluster, Workspace,
    proxy::{Answer, Proxy},
    tools,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::json;

use crate::{
    connection::{connects, decoy_kubeconfig, refused},
    destroy::installed,
    sync::{URL, sync},
};

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// An HTTP CONNECT and SOCKS5 proxy that leads only to `server`. Gives its port, and the protocol of each tunnel.
fn tunnel_to(server: &str) -> (u16, mpsc::Receiver<&'static str>) {
    let (listener, (told, heard), server) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel(), server.to_owned());
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut near in listener.incoming().map(Result::unwrap) {
            let mut first = [0];
            near.peek(&mut first).unwrap();
            if first == [5] {
                near.read_exact(&mut [0; 3]).and_then(|()| near.write_all(&[5, 0])).unwrap();
                near.read_exact(&mut [0; 10]).and_then(|()| near.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])).unwrap();
            } else {
                BufReader::new(&near).lines().map(Result::unwrap).find(String::is_empty);
                near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            }
            told.send(if first == [5] { "socks5" } else { "http" }).unwrap();
            let far = TcpStream::connect(&server).unwrap();
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                thread::spawn(move || copy(&mut from, &mut to));
            }
        }
    });
    (port, heard)
}

case! {
    #[needs(long_run)]
    fn unknown_settings_make_no_connection_and_a_new_cluster_gets_a_new_install() {
        let ([old, new], decoy) = ([(); 2].map(|()| Cluster::start()), Proxy::alone());
        let workspace = Workspace::with_provider("tofu", "");
        let ambient = workspace.folder.write(".kube/config", decoy_kubeconfig(&decoy));
        ["KUBECONFIG", "KUBE_CONFIG_PATH"].iter().for_each(|name| workspace.set_variable(name, &ambient));
        let made_in_this_apply = |cluster: &Cluster| {
            let settings = json!({ "host": cluster.api.server, "token": cluster.admin_token, "cluster_ca_certificate": cluster.ca });
            workspace.folder.write("cluster.tf", format!("resource \"terraform_data\" \"cluster\" {{ input = {settings} }}"));
        };
        let with_password = sync(json!({ "url": URL, "credentials_wo": { "password": "p" } }));
        made_in_this_apply(&old);
        workspace.set_provider("kubernetes = { host = terraform_data.cluster.output.host }");
        workspace.bootstrap(&with_password).plan().succeeds();
        workspace.set_provider("kubernetes = terraform_data.cluster.output");
        workspace.apply();
        let keys = old.flux_keys();

        made_in_this_apply(&new);
        workspace.plan().succeeds().says(&["0 to add, 2 to change, 0 to destroy"]);
        workspace.bootstrap(&(with_password + "wait = \"controllers\"")).apply().says(&["This is another cluster"]);
        assert_eq!((old.flux_keys(), new.flux_keys()), (keys.clone(), keys.clone()));
        workspace.assert_settled();

        workspace.set_provider(&format!("kubernetes = {{ config_path = {:?} }}", old.kubeconfig));
        workspace.plan().succeeds().says(&["This is another cluster", "0 to add, 1 to change"]);
        workspace.run(&["destroy", "-auto-approve", "-refresh=false"]).succeeds().says(&["Flux was left in place"]);
        assert_eq!(old.flux_keys(), keys);
        assert!(decoy.take().is_empty());
    }

    #[needs(long_run)]
    fn one_configuration_installs_on_three_clusters_and_a_fourth_holds_none_up() {
        let (clusters, broken, unused) = ([(); 3].map(|()| Cluster::start()), Proxy::alone(), Proxy::alone());
        broken.answer(|_| Answer::Status(401));
        let entries = clusters.iter().enumerate().map(|(number, it)| format!("c{number} = {{ config_path = {:?} }}\n", it.kubeconfig));
        let entries = format!("{}broken = {{ host = {:?} }}\nunused = {{ host = {:?} }}", entries.collect::<String>(), broken.url, unused.url);
        let workspace = Workspace::with_provider("terraform", &format!("clusters = {{\n{entries}\n}}"));
        let on = |names: &str| workspace.bootstrap(&format!("for_each = toset(split(\",\", {names:?}))\ncluster = each.key\ntimeouts = {{ create = each.key == \"broken\" ? \"4s\" : null }}"));
        on("c0,c1,c2,broken").try_apply().fails(&["Cannot sign in"]);
        assert!(clusters.iter().all(|cluster| cluster.controller_pods().len() == 7) && workspace.instances().len() == 3);
        on("c0,c1,c2,typo").plan().fails(&["cluster: the provider's clusters has no \"typo\""]);
        on("c0,c1").apply();
        clusters[2].assert_no_flux();
        workspace.run(&["state", "rm", "flux_bootstrap.this[\"c1\"]"]).succeeds();
        workspace.run(&["import", "flux_bootstrap.this[\"c1\"]", "c1/flux-system"]).succeeds();
        workspace.destroy();
        clusters.iter().for_each(Cluster::assert_no_flux);
        assert!(unused.take().is_empty());
    }

    #[needs(long_run)]
    fn two_second_tokens_carry_a_ten_second_apply() {
        let cluster = Cluster::start();
        let proxy = Proxy::before(&cluster);
        let started = std::sync::OnceLock::new();
        proxy.answer(move |seen| {
            let issued: u64 = seen.authorization.trim_start_matches("Bearer ").parse().unwrap();
            let is_fresh = now() <= issued + 2;
            if is_fresh && seen.is_write() && now() < started.get_or_init(now) + 10 {
                thread::sleep(Duration::from_secs(3));
            }
            if is_fresh { Answer::PassAsAdmin } else { Answer::Status(401) }
        });
        let workspace = Workspace::with_provider("tofu", "");
        let exec = |script: &str| {
            let file = workspace.folder.write("plugin.sh", format!("echo run >> \"$RUNS\"\n{script}"));
            json!({ "host": proxy.url, "exec": { "api_version": "client.authentication.k8s.io/v1", "command": "sh", "args": [file], "env": { "RUNS": "runs" } } })
        };
        let runs = || workspace.folder.read("runs").lines().count();
        workspace.set_provider(&format!("kubernetes = {}", exec(r#"printf '{"status":{"token":"%s"}}' "$(date +%s)""#)));
        workspace.bootstrap("").plan().succeeds();
        assert_eq!(runs(), 0);
        workspace.apply();
        assert!((3..30).contains(&runs()), "{}", runs());

        // With an expiry that has passed, it is renewed without waiting for a 401.
        let before = runs();
        connects(&workspace, exec(r#"printf '{"status":{"token":"9999999999","expirationTimestamp":"2020-01-01T00:00:00Z"}}'"#));
        assert!(runs() > before + 5);
        refused(&workspace, exec("echo 'run sso login' >&2; exit 1"), &["credential plugin \"sh\" failed", "run sso login"]);
        let mut both = exec("");
        both["token"] = "t".into();
        workspace.set_provider(&format!("kubernetes = {both}"));
        workspace.run(&["validate"]).fails(&["kubernetes.token", "kubernetes.exec"]);
    }

    fn through_proxies_and_with_oidc() {
        let (cluster, workspace, _) = installed("");
        let (port, tunnels) = tunnel_to(&cluster.api.server[8..]);
        for protocol in ["http", "socks5"] {
            connects(&workspace, json!({ "config_path": cluster.kubeconfig, "proxy_url": format!("{protocol}://127.0.0.1:{port}") }));
            assert_eq!(tunnels.try_iter().last(), Some(protocol));
        }
        let certificate = cluster.folder.read("tls-cert-file");
        connects(&workspace, json!({ "config_path": cluster.kubeconfig, "cluster_ca_certificate": certificate }));

        let proxy = Proxy::before(&cluster);
        let token = format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(json!({ "exp": now() + 3600 }).to_string()));
        let expected = format!("Bearer {token}");
        proxy.answer(move |seen| if seen.authorization == expected { Answer::PassAsAdmin } else { Answer::Status(401) });
        let user = json!({ "name": "u", "user": { "auth-provider": { "name": "oidc", "config": { "id-token": token } } } });
        let kubeconfig = workspace.folder.write("oidc", json!({ "users": [user] }).to_string());
        connects(&workspace, json!({ "config_path": kubeconfig, "host": proxy.url, "config_context_auth_info": "u" }));
    }

    fn the_documented_rights_are_enough_and_one_missing_stops_a_destroy_before_it_begins() {
        let cluster = Cluster::start();
        let page = fs::read_to_string(tools::project().join("docs/guides/rbac.md")).unwrap();
        let role = page.split("```yaml").nth(1).unwrap().split("```").next().unwrap();
        let grant = |role: &str| cluster.run("kubectl", &["apply", "-f", &cluster.folder.write("role.yaml", role)]);
        grant(role);
        cluster.run("kubectl", &["create", "clusterrolebinding", "limited", "--clusterrole=terraform-flux", "--user=limited"]);
        let workspace = Workspace::with_provider("tofu", &format!("kubernetes = {}", json!({ "config_path": cluster.kubeconfig, "token": cluster.limited_token })));
        workspace.bootstrap(&sync(json!({ "url": URL, "credentials_wo": { "password": "p" } }))).apply();
        workspace.assert_settled();
        let (workload, pods) = (cluster.deploy_workload("flux-system"), cluster.controller_pods());

        grant(&role.replace("helm.toolkit.fluxcd.io", "other.example"));
        workspace.try_destroy().fails(&["patch helmreleases.helm.toolkit.fluxcd.io in the whole cluster", "Nothing was deleted"]);
        assert_eq!((workspace.instances().len(), cluster.controller_pods()), (1, pods));
        grant(role);
        workspace.destroy().never_says(&["Cannot"]);
        cluster.assert_no_flux();
        assert!(cluster.api.has(&workload));
    }
}

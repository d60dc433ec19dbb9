//! A throwaway control plane: the real etcd, kube-apiserver and kube-controller-manager, on loopback.

use std::{
    process::Command,
    sync::{Arc, Mutex},
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    Api, eventually,
    fixtures::object,
    process::{Folder, Process, free_port, output},
    referee::audit,
    stand_in::World,
    tools::command,
};

const CONTROLLERS: &str = "namespace,garbagecollector,deployment,replicaset,serviceaccount,resourcequota,clusterrole-aggregation,pvc-protection";

const ROOT_KUBECONFIG: &str = "root-kubeconfig";
/// Its members are bound to `cluster-admin`. Unlike `system:masters`, they are subject to RBAC and to flow control.
const ADMINISTRATORS: &str = "administrators";

pub struct Cluster {
    /// This is for the tests' own looks and changes, and is in `system:masters`. No provider is given it.
    pub api: Api,
    pub world: Arc<World>,
    /// This is the path of a kubeconfig with `admin_token`.
    pub kubeconfig: String,
    /// In PEM.
    pub ca: String,
    /// This is of an ordinary administrator.
    pub admin_token: String,
    /// Of the user `limited`, who has no rights until a test grants some.
    pub limited_token: String,
    /// This is of the administrator `provider`, by whose name an audit log tells the provider's requests from others'.
    pub provider_token: String,
    issuer: CertifiedIssuer<'static, KeyPair>,
    api_server: Mutex<(Command, Option<Process>)>,
    _others: [Process; 2],
    pub folder: Folder,
}

impl Cluster {
    pub fn start() -> Self {
        Self::launch(None, CONTROLLERS)
    }

    /// Its API server keeps the log that a [`crate::referee::Referee`] reads.
    pub fn audited() -> Self {
        Self::launch(Some(audit::policy()), CONTROLLERS)
    }

    /// It also makes the pods of DaemonSets and the pods and claims of StatefulSets, and binds and protects volumes.
    pub fn with_volumes() -> Self {
        Self::launch(None, &format!("{CONTROLLERS},daemonset,statefulset,persistentvolume-binder,pv-protection"))
    }

    /// It also makes the pods of DaemonSets. It has no node until [`Self::add_node`], and starts no ordinary pod until a
    /// DaemonSet's runs on the host's network.
    pub fn without_network() -> Self {
        let cluster = Self::launch(None, &format!("{CONTROLLERS},daemonset"));
        cluster.world.wait_for_a_network();
        cluster
    }

    /// The node reports as a kubelet does that has found no plugin for its network.
    pub fn add_node(&self) {
        self.api.apply(&object("Node/node", json!({})));
        let message = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady \
                       message:Network plugin returns error: cni plugin not initialized";
        let ready = json!({ "type": "Ready", "status": "False", "reason": "KubeletNotReady", "message": message });
        self.api.set_status("Node/node", json!({ "conditions": [ready] }));
    }

    fn launch(audit_policy: Option<Value>, controllers: &str) -> Self {
        let folder = Folder::temporary();
        let [client_port, peer_port, port] = [(); 3].map(|()| free_port());
        let (etcd_url, server) = (format!("http://127.0.0.1:{client_port}"), format!("https://127.0.0.1:{port}"));
        let mut etcd = command("etcd");
        etcd.current_dir(&*folder).args(["--unsafe-no-fsync", "--election-timeout=500", "--heartbeat-interval=100"]);
        etcd.args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url]);
        etcd.arg(format!("--listen-peer-urls=http://127.0.0.1:{peer_port}")).env("ETCD_UNSUPPORTED_ARCH", "arm64");
        let etcd = Process::start(&mut etcd, &folder.join("etcd.log"));

        let issuer = authority();
        let (ca, account_key) = (issuer.pem(), KeyPair::generate().unwrap());
        let (certificate, key) = issue(&issuer, &["127.0.0.1", "kubernetes.test"]);
        let [root_token, admin_token, limited_token, provider_token] =
            [(); 4].map(|()| format!("{:032x}", fastrand::u128(..)));
        let tokens = format!(
            "{root_token},root,0,system:masters\n{admin_token},admin,1,{ADMINISTRATORS}\n{limited_token},limited,2\n\
             {provider_token},{},3,{ADMINISTRATORS}\n",
            audit::PROVIDER
        );
        let mut api_server = command("kube-apiserver");
        api_server.args(["--etcd-servers", &etcd_url, "--secure-port", &port.to_string()]).args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=192.0.2.0/24",
            "--service-account-issuer=https://kubernetes.test",
        ]);
        for (flag, content) in [
            ("tls-cert-file", certificate),
            ("tls-private-key-file", key),
            ("client-ca-file", ca.clone()),
            ("token-auth-file", tokens),
            ("service-account-key-file", account_key.public_key_pem()),
            ("service-account-signing-key-file", account_key.serialize_pem()),
        ] {
            api_server.arg(format!("--{flag}={}", folder.write(flag, content)));
        }
        if let Some(policy) = audit_policy {
            api_server.arg(format!("--audit-policy-file={}", folder.write("audit-policy", policy.to_string())));
            // The size is in megabytes, and keeps the log from being rotated under its reader.
            api_server.arg("--audit-log-maxsize=100000").arg("--audit-log-path").arg(folder.join(audit::FILE));
        }
        // Trades memory for a quicker start.
        api_server.env("GOGC", "300");
        let api = Api::new(&server, &ca, &root_token);
        let running = start_api_server(&mut api_server, &api, &folder);

        let role = json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin" });
        let binding = json!({ "roleRef": role, "subjects": [{ "kind": "Group", "name": ADMINISTRATORS }] });
        api.apply(&object(&format!("ClusterRoleBinding/{ADMINISTRATORS}"), binding));
        let kubeconfig = folder.write("kubeconfig", api.with_token(&admin_token).kubeconfig());
        let mut manager = command("kube-controller-manager");
        manager.args(["--kubeconfig", &folder.write(ROOT_KUBECONFIG, api.kubeconfig()), "--controllers", controllers]);
        manager.args(["--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"]);
        let manager = Process::start(&mut manager, &folder.join("manager.log"));
        eventually("the controller manager works", || api.has("ServiceAccount/default/default"));

        let (world, api_server) = (World::start(api.clone()), Mutex::new((api_server, Some(running))));
        Self {
            api,
            world,
            kubeconfig,
            ca,
            admin_token,
            limited_token,
            provider_token,
            issuer,
            api_server,
            _others: [manager, etcd],
            folder,
        }
    }

    /// Gives the text of the file [`Self::kubeconfig`].
    pub fn kubeconfig_text(&self) -> String {
        self.folder.read("kubeconfig")
    }

    pub fn stop_api_server(&self) {
        self.api_server.lock().unwrap().1 = None;
    }

    pub fn restart_api_server(&self) {
        self.stop_api_server();
        let (command, running) = &mut *self.api_server.lock().unwrap();
        *running = Some(start_api_server(command, &self.api, &self.folder));
    }

    /// A certificate and its key in PEM. It serves `names`, and signs in as an administrator.
    pub fn certificate(&self, names: &[&str]) -> (String, String) {
        issue(&self.issuer, names)
    }

    /// Gives a certificate and its key in PEM, of a user who has no rights until a test grants some.
    pub fn certificate_of(&self, user: &str) -> (String, String) {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, user);
        let key = KeyPair::generate().unwrap();
        (parameters.signed_by(&key, &self.issuer).unwrap().pem(), key.serialize_pem())
    }

    /// Runs `flux` or `kubectl` with the identity of [`Self::api`].
    #[track_caller]
    pub fn run(&self, program: &str, arguments: &[&str]) -> String {
        output(
            command(program)
                .env("KUBECONFIG", self.folder.join(ROOT_KUBECONFIG))
                .env("HOME", &*self.folder)
                .args(arguments),
        )
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.world.end();
    }
}

fn start_api_server(command: &mut Command, api: &Api, folder: &Folder) -> Process {
    let mut process = Process::start(command, &folder.join("api-server.log"));
    eventually("the API server is ready", || {
        assert!(process.status().is_none(), "the API server ended:\n{}", folder.read("api-server.log"));
        api.send(Method::GET, "/readyz", None).is_ok()
    });
    process
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

fn issue(issuer: &CertifiedIssuer<KeyPair>, names: &[&str]) -> (String, String) {
    let mut parameters = CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, "admin");
    parameters.distinguished_name.push(DnType::OrganizationName, ADMINISTRATORS);
    let key = KeyPair::generate().unwrap();
    (parameters.signed_by(&key, issuer).unwrap().pem(), key.serialize_pem())
}

//! Gives the same kubeconfigs and proxy variables to the provider and to the real kubectl. Both must reach the same
//! server, by the same proxy and as the same user, or both must fail.

mod generate;
mod oidc;

use std::{collections::BTreeMap, env, process::Command};

use acceptance::{
    Outcome, Workspace,
    forge::forge_tool,
    process::output,
    tls_server::{REFUSAL, TlsServer, Visit},
    tools::command,
    tunnel::Tunnel,
};
use serde_json::json;

use generate::Case;

/// kubectl refuses these, in these words, and we connect, as configurations that are in use rely on.
const INTENDED_DIFFERENCES: [(&str, &str); 6] = [
    ("more than one authentication method", "We take the token, and leave the password."),
    ("username/password or bearer token may be set", "We take the token's file, and leave the password."),
    ("are both specified", "We take the data, and leave the file."),
    ("with the insecure flag is not allowed", "We go by insecure-skip-tls-verify."),
    ("interactiveMode must be specified", "No plugin is interactive here."),
    ("Please enter Username", "We do not ask, and go on without a user."),
];

/// Two servers and two proxies, with the certificates that they and their clients need.
pub struct Network {
    pub servers: [TlsServer; 2],
    pub tunnels: [Tunnel; 2],
    pub ca: String,
    pub other_ca: String,
    /// This is a certificate and its key.
    pub client: (String, String),
}

#[derive(Debug, PartialEq)]
struct Reached {
    visits: [Option<Visit>; 2],
    proxy_logins: [Option<String>; 2],
}

impl Network {
    fn start() -> Self {
        let authority = || {
            let mut parameters = rcgen::CertificateParams::default();
            parameters.distinguished_name.push(rcgen::DnType::CommonName, "authority");
            parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
            rcgen::CertifiedIssuer::self_signed(parameters, rcgen::KeyPair::generate().unwrap()).unwrap()
        };
        let ca = authority();
        let issue = |names: &[&str]| {
            let parameters = rcgen::CertificateParams::new(names.iter().map(|it| it.to_string()).collect::<Vec<_>>());
            let key = rcgen::KeyPair::generate().unwrap();
            (parameters.unwrap().signed_by(&key, &ca).unwrap().pem(), key.serialize_pem())
        };
        let (certificate, key) = issue(&["127.0.0.1", "0.0.0.0", "localhost", "api.example"]);
        Self {
            servers: [(); 2].map(|()| TlsServer::start(&certificate, &key, &ca.pem())),
            tunnels: [(); 2].map(|()| Tunnel::start()),
            ca: ca.pem(),
            other_ca: authority().pem(),
            client: issue(&[]),
        }
    }

    /// Gives nothing if no server has had a request since the last call.
    fn take(&self) -> Option<Reached> {
        let (visits, proxy_logins) =
            (self.servers.each_ref().map(TlsServer::take), self.tunnels.each_ref().map(Tunnel::take));
        visits.iter().any(Option::is_some).then_some(Reached { visits, proxy_logins })
    }
}

/// An import makes its first request at once, and does not wait for a cluster to start.
fn ask_provider(workspace: &Workspace) -> Outcome {
    workspace.write("resource \"flux_deploy_key\" \"this\" { name = \"a\" }").run(&[
        "import",
        "flux_deploy_key.this",
        "a/a",
    ])
}

/// Gives all that it printed.
fn ask_kubectl(paths: &[String], variables: &[(String, String)], flags: &[String]) -> String {
    let mut kubectl = command("kubectl");
    kubectl.env("KUBECONFIG", paths.join(":")).envs(variables.iter().cloned()).args(flags);
    let printed = kubectl.args(["get", "namespace", "kube-system"]).output().unwrap();
    String::from_utf8_lossy(&[printed.stdout, printed.stderr].concat()).into()
}

fn compare(network: &Network, workspace: &Workspace, seed: u64) -> Result<&'static str, String> {
    let Case { paths, variables, context } = generate::case(seed, network, &workspace.folder);
    let printed = ask_kubectl(&paths, &variables, &Vec::from_iter(context.map(|name| format!("--context={name}"))));
    let theirs = network.take();
    workspace.set_provider(&format!("kubernetes = {}", json!({ "config_paths": paths, "config_context": context })));
    workspace.set_only_variables(&variables);
    let outcome = ask_provider(workspace);
    let ours = network.take();
    if ours == theirs {
        return Ok(match ours {
            None => "both fail",
            Some(Reached { proxy_logins: [None, None], .. }) => "both connect directly",
            Some(_) => "both use a proxy",
        });
    }
    let intended = INTENDED_DIFFERENCES.iter().find(|(words, _)| theirs.is_none() && printed.contains(words));
    intended.map(|(words, _)| *words).ok_or_else(|| {
        let files: Vec<_> = paths.iter().map(|path| std::fs::read_to_string(path).unwrap_or_default()).collect();
        format!(
            "case {seed}: we reach {ours:?}\nkubectl reaches {theirs:?}\n{variables:?}, context {context:?}\n\
             kubectl says {:?}\nwe say {:?}\n{}",
            printed.lines().last(),
            outcome.text,
            files.join("\n")
        )
    })
}

case! {
    fn generated_kubeconfigs_lead_where_they_lead_kubectl() {
        let (network, workspace) = (Network::start(), Workspace::with_provider("tofu", ""));
        let first = env::var("FLUX_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap() * 1_000_000);
        let cases = if env::var_os("FLUX_LONG_RUN").is_some() { 1000 } else { 40 };
        let (mut counts, mut disagreements) = (BTreeMap::new(), Vec::new());
        for seed in first..first + cases {
            match compare(&network, &workspace, seed) {
                Ok(verdict) => *counts.entry(verdict).or_insert(0) += 1,
                Err(report) => disagreements.push(report),
            }
        }
        println!("{counts:?}");
        assert!(disagreements.is_empty(), "{}", disagreements.join("\n\n"));
        assert!(["both fail", "both use a proxy", "both connect directly"].iter().all(|it| counts.contains_key(it)), "{counts:?}");
    }

    fn insecure_accepts_a_certificate_of_version_1() {
        let (network, workspace) = (Network::start(), Workspace::with_provider("tofu", ""));
        let mut openssl = Command::new(forge_tool("openssl"));
        let arguments = "req -x509v1 -config /dev/null -newkey rsa:2048 -noenc -subj /CN=old -keyout key -out certificate";
        output(openssl.current_dir(&*workspace.folder).args(arguments.split(' ')));
        assert!(output(Command::new(forge_tool("openssl")).args(["x509", "-text", "-in"]).arg(workspace.folder.join("certificate"))).contains("Version: 1 "));
        let server = TlsServer::start(&workspace.folder.read("certificate"), &workspace.folder.read("key"), &network.ca);
        workspace.set_provider(&format!("kubernetes = {{ host = \"127.0.0.1:{}\", insecure = true }}", server.port));
        ask_provider(&workspace).fails(&[REFUSAL]);
    }
}

//! Generates kubeconfigs that are spread over several files, and proxy variables to go with them.

use acceptance::process::Folder;
use base64::{Engine, engine::general_purpose::STANDARD};
use fastrand::Rng;
use serde_json::{Value, json};

use super::Network;

pub struct Case {
    pub paths: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub context: Option<&'static str>,
}

struct Generator<'a> {
    rng: Rng,
    network: &'a Network,
}

pub fn case(seed: u64, network: &Network, folder: &Folder) -> Case {
    let mut generator = Generator { rng: Rng::with_seed(seed), network };
    let mut paths = Vec::new();
    for place in ["first", "second"] {
        // Each file's relative paths lead to files of its own.
        folder.write(&format!("{place}/ca"), &network.ca);
        folder.write(&format!("{place}/token"), format!("token-in-{place}\n"));
        folder.write(&format!("{place}/certificate"), &network.client.0);
        folder.write(&format!("{place}/key"), &network.client.1);
        paths.push(folder.write(&format!("{place}/config"), generator.file(place)));
    }
    if generator.one_in(5) {
        paths.insert(0, folder.join("absent").display().to_string());
    }
    let context = generator.one_in(4).then(|| generator.pick(&["a", "b", "b", "absent"]));
    Case { paths, variables: generator.variables(), context }
}

impl Generator<'_> {
    /// The first file defines some of the entries, and the second all.
    fn file(&mut self, place: &str) -> String {
        let mut file =
            json!({ "apiVersion": "v1", "kind": "Config", "current-context": self.pick(&["a", "a", "b", "b", ""]) });
        for (list, field) in [("clusters", "cluster"), ("users", "user"), ("contexts", "context")] {
            let mut entries = Vec::new();
            for name in ["a", "b"] {
                let entry = match field {
                    _ if place == "first" && self.one_in(2) => continue,
                    "cluster" => self.cluster(),
                    "user" => self.user(&format!("{name}-{place}")),
                    _ => json!({ "cluster": self.name(), "user": self.name(), "namespace": "any" }),
                };
                entries.push(json!({ "name": name, field: entry }));
            }
            file[list] = entries.into();
        }
        if self.one_in(2) { file.to_string() } else { serde_saphyr::to_string(&file).unwrap() }
    }

    fn name(&mut self) -> &'static str {
        if self.one_in(20) { self.pick(&["", "absent"]) } else { self.pick(&["a", "b"]) }
    }

    /// The address 0.0.0.0 leads to this machine, and yet no client takes it for loopback and so skips the proxy.
    fn cluster(&mut self) -> Value {
        let (network, host) = (self.network, self.pick(&["0.0.0.0", "0.0.0.0", "0.0.0.0", "127.0.0.1", "localhost"]));
        let (port, path) = (network.servers[self.rng.usize(..2)].port, self.pick(&["", "", "/", "/k8s/clusters/c-1"]));
        let mut cluster = json!({ "server": format!("https://{host}:{port}{path}") });
        let (file, data) = (
            ("certificate-authority", json!("ca")),
            ("certificate-authority-data", json!(STANDARD.encode(&network.ca))),
        );
        let insecure = ("insecure-skip-tls-verify", json!(true));
        let mut fields = match self.rng.u8(..20) {
            0 => vec![],
            1 => vec![("certificate-authority-data", STANDARD.encode(&network.other_ca).into())],
            2 => vec![file, data],
            3 => vec![insecure, data],
            4..8 => vec![insecure],
            8..14 => vec![file],
            _ => vec![data, ("certificate-authority", "".into())],
        };
        if self.one_in(6) {
            fields.push(("tls-server-name", self.pick(&["api.example", "api.example", "other.example"]).into()));
        }
        if self.one_in(6) {
            fields.push(("proxy-url", self.proxy("http://").into()));
        }
        fields.into_iter().for_each(|(name, value)| cluster[name] = value);
        cluster
    }

    fn user(&mut self, name: &str) -> Value {
        let (certificate, key) = &self.network.client;
        let (version, mode) = self.pick(&[("v1", "Never"), ("v1", "IfAvailable"), ("v1beta1", ""), ("v1", "")]);
        let api_version = format!("client.authentication.k8s.io/{version}");
        let credential = json!({ "apiVersion": api_version, "kind": "ExecCredential", "status": { "token": format!("plugin-{name}") } });
        let script = self.pick(&["echo \"$ANSWER\"", "echo \"$ANSWER\"", "exit 1"]);
        let ways = [
            json!({ "token": format!("token-{name}") }),
            json!({ "tokenFile": self.pick(&["token", "token", "absent"]) }),
            json!({ "username": name, "password": "a:password" }),
            json!({ "client-certificate": "certificate", "client-key": "key" }),
            json!({ "client-certificate-data": STANDARD.encode(certificate), "client-key-data": STANDARD.encode(key) }),
            json!({ "exec": {
                "apiVersion": api_version, "interactiveMode": mode, "command": "sh", "args": ["-c", script],
                "env": [{ "name": "ANSWER", "value": credential.to_string() }],
            }}),
        ];
        let count = self.rng.usize(1..3);
        let mut parts = self.rng.choose_multiple(ways, count);
        if self.one_in(5) {
            parts.push(
                json!({ "as": "other", "as-uid": "7", "as-groups": ["x", "y"], "as-user-extra": { "team": ["a"] } }),
            );
        }
        parts.into_iter().flat_map(|part| part.as_object().unwrap().clone()).collect()
    }

    fn proxy(&mut self, scheme: &str) -> String {
        let login = self.pick(&["", "", "user:p%40ss@"]);
        format!("{scheme}{login}{}", self.network.tunnels[self.rng.usize(..2)].address)
    }

    fn variables(&mut self) -> Vec<(String, String)> {
        let mut variables = Vec::new();
        for name in ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "ALL_PROXY"] {
            if self.one_in(2) {
                let scheme = self.pick(&["http://", "http://", ""]);
                variables.push((name.to_owned(), if self.one_in(8) { String::new() } else { self.proxy(scheme) }));
            }
        }
        let with_port = format!("0.0.0.0:{}", self.network.servers[0].port);
        let entries =
            ["", "*", "0.0.0.0", &with_port, "0.0.0.0/8", "10.0.0.0/8", ".0", "0.0", "*.example", " 0.0.0.0 "];
        for name in ["NO_PROXY", "no_proxy"] {
            if self.one_in(3) {
                let count = self.rng.usize(1..3);
                variables.push((name.to_owned(), self.rng.choose_multiple(entries, count).join(",")));
            }
        }
        variables
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn one_in(&mut self, times: u8) -> bool {
        self.rng.u8(..times) == 0
    }
}

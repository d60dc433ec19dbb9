//! The API server's own log of who wrote what.

use std::{
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
};

use serde_json::{Value, json};

use crate::{Cluster, text};

/// The provider signs in as this user, and nothing else does.
pub const PROVIDER: &str = "provider";
pub const FILE: &str = "audit.log";

/// It keeps every write of the provider's, and of others' only those that the referee needs. The first rule that
/// matches a request decides.
pub fn policy() -> Value {
    let of = |group: &str, resources: &[&str]| json!([{ "group": group, "resources": resources }]);
    let rules = json!([
        { "level": "None", "verbs": ["get", "list", "watch"] },
        { "level": "None", "resources": of("authorization.k8s.io", &["*"]) },
        { "level": "Metadata", "users": [PROVIDER], "verbs": ["patch"], "resources": of("apiextensions.k8s.io", &["*"]) },
        { "level": "Request", "users": [PROVIDER] },
        { "level": "RequestResponse", "resources": of("", &["pods/status"]) },
        { "level": "Metadata", "resources": of("", &["pods", "secrets", "serviceaccounts"]) },
    ]);
    json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "omitManagedFields": true,
        "rules": rules,
    })
}

/// A request to write that was no dry run. The server may have refused it.
pub struct Write {
    pub is_providers: bool,
    pub verb: String,
    /// This has the query too.
    pub uri: String,
    pub group: String,
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub code: u64,
    pub request: Value,
    pub response: Value,
}

impl Write {
    pub fn has_succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// A prerequisite applies in the name of one of Flux's controllers.
    pub fn is_of_prerequisite(&self) -> bool {
        self.is_providers && self.uri.contains("fieldManager=kustomize-controller")
    }

    pub fn path(&self) -> &str {
        self.uri.split('?').next().unwrap()
    }
}

impl std::fmt::Display for Write {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}", self.verb, self.path())
    }
}

pub struct Log(BufReader<File>);

impl Log {
    /// It passes over all that has happened so far, so that a cluster can be used again.
    pub fn from_now(cluster: &Cluster) -> Self {
        let mut file = File::open(cluster.folder.join(FILE)).expect("the cluster is audited");
        file.seek(SeekFrom::End(0)).unwrap();
        Self(BufReader::new(file))
    }

    /// Gives the writes since the last call, in the order in which the server received them.
    pub fn take(&mut self) -> Vec<Write> {
        let (mut events, mut line) = (Vec::new(), String::new());
        while self.0.read_line(&mut line).unwrap() > 0 {
            // The server may be in the middle of a line.
            if line.ends_with('\n') {
                events.push(serde_json::from_str::<Value>(&line).unwrap());
                line.clear();
            }
        }
        self.0.seek_relative(-(line.len() as i64)).unwrap();
        events
            .sort_by(|one, other| text(&one["requestReceivedTimestamp"]).cmp(text(&other["requestReceivedTimestamp"])));
        events.into_iter().filter(|event| !is_dry_run(event)).map(write).collect()
    }
}

/// The server reads the options of a deletion from its body alone, if it has one.
fn is_dry_run(event: &Value) -> bool {
    if event["verb"] == "delete" && event["requestObject"].is_object() {
        return event["requestObject"]["dryRun"].is_array();
    }
    text(&event["requestURI"]).contains("dryRun=All")
}

fn write(mut event: Value) -> Write {
    let [group, resource, namespace, name] =
        ["apiGroup", "resource", "namespace", "name"].map(|field| text(&event["objectRef"][field]).to_owned());
    Write {
        is_providers: event["user"]["username"] == PROVIDER,
        verb: text(&event["verb"]).into(),
        uri: text(&event["requestURI"]).into(),
        group,
        resource,
        namespace,
        name,
        code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
        request: event["requestObject"].take(),
        response: event["responseObject"].take(),
    }
}

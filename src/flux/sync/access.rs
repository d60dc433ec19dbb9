//! The ways to sign in to a source, and the Secrets that hold them.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;

use crate::manifest::Object;

#[derive(Clone, Default)]
pub struct Access {
    pub sign_in: SignIn,
    pub ca_certificate: Option<String>,
    /// A certificate and its key.
    pub client_certificate: Option<(String, String)>,
}

#[derive(Clone, Default)]
pub enum SignIn {
    /// A public source, or a cloud identity.
    #[default]
    None,
    Existing(String),
    Basic {
        username: String,
        password: String,
    },
    Bearer(String),
    Ssh {
        private_key: String,
        public_key: String,
        passphrase: Option<String>,
        known_hosts: String,
    },
    GitHubApp {
        id: String,
        installation_id: Option<String>,
        installation_owner: Option<String>,
        private_key: String,
        base_url: Option<String>,
    },
    BucketKeys {
        access_key: String,
        secret_key: String,
    },
}

pub fn secret<K: AsRef<str>, V: AsRef<str>>(
    namespace: &str,
    name: &str,
    kind: Option<&str>,
    data: impl IntoIterator<Item = (K, V)>,
) -> Object {
    let mut secret = Object::new("v1", "Secret", namespace, name);
    kind.inspect(|kind| secret.put(&["type"], *kind));
    data.into_iter().for_each(|(key, value)| secret.put_datum(key.as_ref(), value.as_ref()));
    secret
}

pub fn registry_secret(namespace: &str, name: &str, registry: &str, username: &str, password: &str) -> Object {
    secret(namespace, name, Some(REGISTRY_LOGIN), [registry_login(registry, username, password)])
}

pub(super) const REGISTRY_LOGIN: &str = "kubernetes.io/dockerconfigjson";

pub(super) fn registry_login(registry: &str, username: &str, password: &str) -> (&'static str, String) {
    let login = json!({ "username": username, "password": password, "auth": STANDARD.encode(format!("{username}:{password}")) });
    (".dockerconfigjson", json!({ "auths": { registry: login } }).to_string())
}

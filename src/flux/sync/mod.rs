//! The source and the root Kustomization, as `flux create` would make them.

mod access;
mod location;
mod place;
mod secrets;

use std::collections::BTreeMap;

pub use access::{Access, SignIn, registry_secret, secret};
pub use location::{Location, SourceKind};
pub use place::Place;
use serde_json::{Value, json};

use crate::manifest::{Object, kinds, kinds::Crd};

pub struct Sync {
    pub namespace: String,
    pub name: String,
    pub location: Location,
    /// A field of the source's `ref`, and its value.
    pub reference: Option<(&'static str, String)>,
    pub path: String,
    pub interval: String,
    pub prune: bool,
    pub provider: Option<String>,
    pub recurse_submodules: bool,
    pub decryption_secret: Option<String>,
    pub substitutions: BTreeMap<String, String>,
    pub access: Access,
    /// The Secret that holds `access` has this name.
    pub secret_name: String,
    pub fetching: Fetching,
    pub applying: Applying,
}

/// The root Kustomization runs this often, unless it is told otherwise.
pub const ROOT_INTERVAL: &str = "10m0s";

/// How the root Kustomization goes about its runs.
#[derive(Default)]
pub struct Applying {
    pub interval: Option<String>,
    pub retry_interval: Option<String>,
    pub timeout: Option<String>,
    pub wait: Option<bool>,
}

/// How the source is fetched and checked, and how much of it is kept.
#[derive(Default)]
pub struct Fetching {
    pub verification: Option<Verification>,
    pub sparse_checkout: Vec<String>,
    pub ignore: Option<String>,
    pub proxy_secret: Option<String>,
    pub region: Option<String>,
    pub insecure: bool,
    pub timeout: Option<String>,
}

pub struct Verification {
    pub provider: Option<String>,
    pub secret: Option<String>,
    pub mode: Option<String>,
}

impl Verification {
    fn to_field(&self, kind: SourceKind) -> Value {
        let mut field = match kind {
            SourceKind::Git => json!({ "mode": self.mode.as_deref().unwrap_or("HEAD") }),
            _ => json!({ "provider": self.provider.as_deref().unwrap_or("cosign") }),
        };
        if let Some(name) = &self.secret {
            field["secretRef"] = json!({ "name": name });
        }
        field
    }
}

impl Sync {
    /// Of the root of the default branch, with no credentials.
    pub fn new(namespace: &str, name: &str, location: Location) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            location,
            reference: None,
            path: String::new(),
            interval: "1m0s".into(),
            prune: true,
            provider: None,
            recurse_submodules: false,
            decryption_secret: None,
            substitutions: BTreeMap::new(),
            access: Access::default(),
            secret_name: name.to_owned(),
            fetching: Fetching::default(),
            applying: Applying::default(),
        }
    }

    /// This is for where the release is not at hand. A Git source has these API versions in every release.
    pub fn objects_in_v1(&self) -> [Object; 2] {
        [("source", self.location.kind.name(), self.source()), ("kustomize", "Kustomization", self.kustomization())]
            .map(|(group, kind, spec)| {
                let mut object =
                    Object::new(&format!("{group}.toolkit.fluxcd.io/v1"), kind, &self.namespace, &self.name);
                object.put(&["spec"], spec);
                object
            })
    }

    /// In the API versions of the CRDs among `flux`. The error is a kind that has none.
    pub fn objects<'a>(&self, flux: impl Iterator<Item = &'a Object> + Clone) -> Result<[Object; 2], &'static str> {
        let make = |kind: &'static str, spec: Value| -> Result<_, &'static str> {
            let crd = flux.clone().map(Crd).find(|crd| crd.0.is(kinds::CRD) && crd.kind() == kind).ok_or(kind)?;
            let mut object =
                Object::new(&format!("{}/{}", crd.group(), crd.preferred_version()), kind, &self.namespace, &self.name);
            object.put(&["spec"], spec);
            // A GitRepository has no `provider` before Flux 2.4, and then is always generic.
            if object["spec"]["provider"] == "generic" && crd.lacks_spec_field("provider") {
                object.remove(&["spec"], "provider");
            }
            Ok(object)
        };
        Ok([make(self.location.kind.name(), self.source())?, make("Kustomization", self.kustomization())?])
    }

    fn source(&self) -> Value {
        let (location, kind) = (&self.location, self.location.kind);
        let mut spec = match &location.bucket {
            // Flux's Azure client takes a whole URL, and its others a host.
            Some(bucket) if self.provider.as_deref() == Some("azure") => {
                json!({ "endpoint": location.text().trim_end_matches('/'), "bucketName": bucket })
            }
            Some(bucket) => json!({ "endpoint": location.authority(), "bucketName": bucket }),
            None => {
                let default = if kind == SourceKind::Oci { ("tag", "latest") } else { ("branch", "main") };
                let (field, value) = self.reference.as_ref().map_or(default, |(field, value)| (field, value));
                json!({ "url": location.text(), "ref": { field: value } })
            }
        };
        spec["interval"] = self.interval.as_str().into();
        let implied = if kind == SourceKind::Git {
            matches!(self.access.sign_in, SignIn::GitHubApp { .. }).then_some("github")
        } else {
            Some("generic")
        };
        let (secret, certificates) = self.secret_names();
        let fetching = &self.fetching;
        let is_insecure = fetching.insecure || (kind == SourceKind::Bucket && location.url.scheme() == "http");
        let folders: Vec<_> = fetching.sparse_checkout.iter().map(|folder| from_root(folder)).collect();
        for (field, value) in [
            ("provider", self.provider.as_deref().or(implied).map(Value::from)),
            ("insecure", is_insecure.then_some(true.into())),
            ("verify", fetching.verification.as_ref().map(|verification| verification.to_field(kind))),
            ("sparseCheckout", (!folders.is_empty()).then(|| folders.into())),
            ("ignore", fetching.ignore.as_deref().map(Value::from)),
            ("proxySecretRef", fetching.proxy_secret.as_ref().map(|name| json!({ "name": name }))),
            ("region", fetching.region.as_deref().map(Value::from)),
            ("timeout", fetching.timeout.as_deref().map(Value::from)),
            ("recurseSubmodules", self.recurse_submodules.then_some(true.into())),
            ("secretRef", secret.map(|name| json!({ "name": name }))),
            ("certSecretRef", certificates.map(|name| json!({ "name": name }))),
        ] {
            value.into_iter().for_each(|value| spec[field] = value);
        }
        spec
    }

    fn kustomization(&self) -> Value {
        let source = json!({ "kind": self.location.kind.name(), "name": self.name });
        let Applying { interval, retry_interval, timeout, wait } = &self.applying;
        let interval = interval.as_deref().unwrap_or(ROOT_INTERVAL);
        let mut spec =
            json!({ "interval": interval, "path": normal_path(&self.path), "prune": self.prune, "sourceRef": source });
        for (field, value) in
            [("retryInterval", json!(retry_interval)), ("timeout", json!(timeout)), ("wait", json!(wait))]
        {
            if !value.is_null() {
                spec[field] = value;
            }
        }
        if let Some(name) = &self.decryption_secret {
            spec["decryption"] = json!({ "provider": "sops", "secretRef": { "name": name } });
        }
        if !self.substitutions.is_empty() {
            spec["postBuild"] = json!({ "substitute": self.substitutions });
        }
        spec
    }
}

/// `./a/b`, however it was written.
pub fn normal_path(path: &str) -> String {
    format!("./{}", from_root(path))
}

/// Gives `a/b`, however it was written, and an empty text for the root itself.
pub fn from_root(path: &str) -> String {
    path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}

/// Whether a path is the folder or is below it.
pub fn is_within(path: &str, folder: &str) -> bool {
    std::path::Path::new(&from_root(path)).starts_with(from_root(folder))
}

/// As Go prints it, and so as Flux's own tools write it: `1m0s`.
pub fn go_duration(duration: std::time::Duration) -> String {
    match duration.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{}m{}s", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}

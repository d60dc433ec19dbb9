//! From a release's files and the install options to the objects that `flux install` would apply.

use std::{collections::BTreeMap, sync::OnceLock};

use serde_json::json;

use super::{Gate, Options, Version, names, pod};
use crate::manifest::{self, Document, Object, Role, kinds, read_file, text};

/// The files of a release's `manifests.tar.gz`. Each is parsed when it is first needed, and only once.
pub struct Bundle(BTreeMap<String, File>);

struct File {
    bytes: Vec<u8>,
    documents: OnceLock<Result<Vec<Document>, manifest::Error>>,
}

impl Bundle {
    pub fn new(files: BTreeMap<String, Vec<u8>>) -> Self {
        Self(files.into_iter().map(|(name, bytes)| (name, File { bytes, documents: OnceLock::new() })).collect())
    }

    fn read(&self, stem: &str) -> Result<Vec<Document>, Error> {
        let name = format!("{stem}.yaml");
        let source = format!("manifests_source ({name})");
        let file = self.0.get(&name).ok_or(Error::MissingFile(name))?;
        Ok(file.documents.get_or_init(|| read_file(&source, &file.bytes, Role::Flux)).clone()?)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Flux {version} has no {component}. Drop that component, or choose a release that has it.")]
    MissingComponent { version: Version, component: String },
    #[error("the archive has no {0}. Use the manifests.tar.gz of a Flux release.")]
    MissingFile(String),
    #[error("the archive holds Flux 2.{found}, not {wanted}. Set version to the archive's release.")]
    OtherRelease { wanted: Version, found: u64 },
    #[error(transparent)]
    Manifest(#[from] manifest::Error),
}

pub fn render(bundle: &Bundle, options: &Options) -> Result<Vec<Document>, Error> {
    let mut documents = if options.network_policy { bundle.read("policies")? } else { Vec::new() };
    documents.extend(with_suffix(bundle.read("rbac")?, &options.namespace));
    for component in names::COMPONENTS.into_iter().filter(|component| options.has(component)) {
        documents.extend(bundle.read(component).map_err(|error| match error {
            Error::MissingFile(_) => {
                Error::MissingComponent { version: options.version.clone(), component: component.to_owned() }
            }
            other => other,
        })?);
    }
    check_release(&documents, &options.version)?;
    for Document { object, .. } in &mut documents {
        place(object, options);
        if object.is(kinds::DEPLOYMENT) {
            configure(object, options);
        }
    }
    Ok(documents)
}

/// An archive does not say which release it is, and a wrong label would mislead every later upgrade check.
fn check_release(documents: &[Document], wanted: &Version) -> Result<(), Error> {
    let images = pod::images(documents.iter().map(|document| &document.object));
    match images.get(names::SOURCE).and_then(|image| Version::minor_of_source_controller(image)) {
        Some(found) if found != wanted.minor() => Err(Error::OtherRelease { wanted: wanted.clone(), found }),
        _ => Ok(()),
    }
}

/// The suffix lets installations in two namespaces each have their own cluster-wide rights.
fn with_suffix(mut documents: Vec<Document>, namespace: &str) -> Vec<Document> {
    let own: Vec<_> = documents.iter().map(|it| (it.object.kind().to_owned(), it.object.name().to_owned())).collect();
    for Document { object, .. } in &mut documents {
        let name = format!("{}-{namespace}", object.name());
        object.put(&["metadata", "name"], name);
        let role = (text(&object["roleRef"]["kind"]).to_owned(), text(&object["roleRef"]["name"]).to_owned());
        if own.contains(&role) {
            object.put(&["roleRef", "name"], format!("{}-{namespace}", role.1));
        }
    }
    documents
}

fn place(object: &mut Object, options: &Options) {
    if kinds::is_namespaced(&object.id()) == Some(true) {
        object.set_namespace(&options.namespace);
    }
    let subjects = object.get_mut("subjects").and_then(|subjects| subjects.as_array_mut());
    for subject in subjects.into_iter().flatten().filter(|subject| subject["kind"] == "ServiceAccount") {
        subject["namespace"] = options.namespace.as_str().into();
    }
    let version = options.version.to_string();
    for (key, value) in
        [(names::INSTANCE, options.namespace.as_str()), (names::PART_OF, "flux"), (names::VERSION, &version)]
    {
        object.set_label(key, value);
        if object.is(kinds::DEPLOYMENT) && options.version.labels_pod_templates() {
            object.put(&["spec", "template", "metadata", "labels", key], value);
        }
    }
}

pub(super) fn configure(deployment: &mut Object, options: &Options) {
    let (component, domain) = (deployment.name().to_owned(), &options.cluster_domain);
    if component != names::NOTIFICATION {
        pod::set_flag(deployment, "events-addr", &events_address(options));
    }
    pod::set_flag(deployment, "watch-all-namespaces", &options.watch_all_namespaces.to_string());
    pod::set_flag(deployment, "log-level", &options.log_level);
    if pod::flag(deployment, "storage-adv-addr").is_some() {
        pod::set_flag(deployment, "storage-adv-addr", &format!("{component}.$(RUNTIME_NAMESPACE).svc.{domain}."));
    }
    if options.has(names::SOURCE_WATCHER) && [names::KUSTOMIZE, names::HELM].contains(&component.as_str()) {
        pod::set_flag(deployment, "feature-gates", &format!("{}=true", Gate::FOR_SOURCE_WATCHER));
    }
    pod::edit_manager(deployment, |container| {
        let image = text(&container["image"]).rsplit('/').next().unwrap_or_default();
        let image = format!("{}/{image}", options.registry.trim_end_matches('/'));
        container.put(&["image"], image);
    });
    deployment.put(&[&pod::TEMPLATE_SPEC[..], &["nodeSelector", "kubernetes.io/os"]].concat(), "linux");
    if let Some(secret) = &options.image_pull_secret {
        pod::put(deployment, "imagePullSecrets", json!([{ "name": secret }]));
    }
    if !options.toleration_keys.is_empty() {
        let tolerations = options.toleration_keys.iter().map(|key| json!({ "key": key, "operator": "Exists" }));
        pod::put(deployment, "tolerations", tolerations.collect::<Vec<_>>());
    }
}

fn events_address(options: &Options) -> String {
    if !options.has(names::NOTIFICATION) {
        return String::new();
    }
    let namespace =
        if options.version.finds_events_by_runtime_namespace() { "$(RUNTIME_NAMESPACE)" } else { &options.namespace };
    format!("http://{}.{namespace}.svc.{}./", names::NOTIFICATION, options.cluster_domain)
}

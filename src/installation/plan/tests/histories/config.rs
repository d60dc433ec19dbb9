//! The arguments of either resource, and the objects that they and the user's files in Git stand for.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{
    flux::names::{self, NEVER_APPLY, NEVER_PRUNE},
    installation::{
        Files, Knowledge, NeededSecret, OnDestroy, OnNamespace, Part, Removal, Spec, Unknown, Wait,
        plan::tests::{CRD, LOGIN, RELEASES, TOOL, controller, id, labelled, object},
    },
    manifest::{Document, Id, Object, ObjectSet, Role},
};

pub const FLUX_FILES: &str = "gotk";
pub const WIDGETS: &str = "CustomResourceDefinition/widgets.test.example";
pub const EXTRA: &str = "Kustomization/flux/extra";
pub const APPENDED: &str = "Deployment/default/appended";
pub const TOKEN: &str = "Secret/default/token";

#[derive(Clone)]
pub struct Config {
    /// The resource is `flux_bootstrap_git`, which always adopts, uninstalls, and has a sync of one name that prunes.
    pub is_in_git: bool,
    pub version: &'static str,
    pub has_helm: bool,
    pub has_sync: bool,
    pub sync_name: &'static str,
    pub url: &'static str,
    pub path: &'static str,
    pub prune: bool,
    pub manifests: BTreeSet<&'static str>,
    /// It is the selector of the Deployment in `manifests`, which is immutable, and the path of its Kustomization.
    pub variant: &'static str,
    pub login: Login,
    pub adopt: bool,
    pub on_destroy: OnDestroy,
    pub on_namespace: OnNamespace,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Login {
    Value(&'static str),
    Existing,
    None,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            is_in_git: false,
            version: "v2.7.0",
            has_helm: true,
            has_sync: true,
            sync_name: "flux",
            url: "https://git.example/a",
            path: "./a",
            prune: true,
            manifests: BTreeSet::from([TOOL]),
            variant: "a",
            login: Login::Value("a"),
            adopt: false,
            on_destroy: OnDestroy::Uninstall,
            on_namespace: OnNamespace::DeleteIfEmpty,
        }
    }
}

impl Config {
    /// The objects of the `unknown` role are missing, as in a plan.
    pub fn spec(&self, unknown: Option<Role>) -> Spec {
        let mut documents = self.documents();
        documents.retain(|document| Some(document.role) != unknown);
        for document in documents.iter_mut().filter(|it| !self.is_in_git && it.role.is_fluxs()) {
            [NEVER_PRUNE, NEVER_APPLY].into_iter().for_each(|(key, value)| document.object.annotate(key, value));
        }
        let existing = NeededSecret { attribute: "existing_secret", name: "login".into(), keys: &[] };
        let unknown = unknown.map(|role| Unknown { attribute: "any".into(), decides: Part::Role(role) });
        Spec {
            namespace: "flux".into(),
            objects: ObjectSet::new(documents, "flux").unwrap(),
            version: Some(self.version.into()),
            create_namespace: true,
            adopt: self.adopt || self.is_in_git,
            is_in_git: self.is_in_git,
            // The model reads Git itself, and needs nothing of these.
            files: (self.is_in_git && unknown.is_none()).then_some(Files { wanted: None, former: None }),
            is_protected: false,
            is_strict: false,
            is_paused: false,
            wait: Wait::None,
            needed_secrets: if self.login == Login::Existing { vec![existing] } else { Vec::new() },
            knowledge: unknown.map_or(Knowledge::Whole, |unknown| Knowledge::Partial(vec![unknown])),
        }
    }

    pub fn removal(&self) -> Removal {
        let mode = if self.is_in_git { OnDestroy::Uninstall } else { self.on_destroy };
        let namespace = if self.is_in_git { self.on_namespace } else { OnNamespace::Keep };
        Removal { mode, namespace, is_protected: false, drain: Default::default() }
    }

    /// Gives the objects that are the user's even if we have made them.
    pub fn handed_on(&self) -> impl Iterator<Item = Id> {
        let in_git = self.manifests.iter().copied().filter(|_| self.is_in_git);
        in_git.chain((self.login == Login::Existing).then_some(LOGIN)).map(id)
    }

    pub fn folder(&self) -> String {
        format!("{} {}", self.url, self.path)
    }

    /// Gives what `flux_bootstrap_git` or the Flux CLI commits.
    pub fn files(&self) -> BTreeMap<Id, Object> {
        let objects = self.documents().into_iter().filter(|it| it.role != Role::Credential).map(|it| it.object);
        file(objects.chain([object("Namespace/flux", json!({}))]))
    }

    /// Gives the controllers, an account and the CRDs. Sources need no controller in the model.
    pub fn components(&self, namespace: &str) -> Vec<Object> {
        let deployment = |name| (format!("Deployment/{namespace}/{name}"), name, controller(name));
        let mut parts = vec![
            deployment(names::KUSTOMIZE),
            (format!("ServiceAccount/{namespace}/{}", names::KUSTOMIZE), names::KUSTOMIZE, labelled()),
            (CRD.into(), names::KUSTOMIZE, crd("Kustomization")),
            (
                "CustomResourceDefinition/gitrepositories.source.toolkit.fluxcd.io".into(),
                names::KUSTOMIZE,
                crd("GitRepository"),
            ),
        ];
        if self.has_helm {
            parts.extend([deployment(names::HELM), (RELEASES.into(), names::HELM, crd("HelmRelease"))]);
        }
        let with_labels = |(key, component, body): (String, &str, Value)| {
            let mut object = object(&key, body);
            let labels = [(names::INSTANCE, namespace), (names::VERSION, self.version), (names::COMPONENT, component)];
            labels.into_iter().chain([(names::PART_OF, "flux")]).for_each(|(key, value)| object.set_label(key, value));
            object
        };
        parts.into_iter().map(with_labels).collect()
    }

    fn documents(&self) -> Vec<Document> {
        let mut objects: Vec<_> = self.components("flux").into_iter().map(|object| (Role::Flux, object)).collect();
        if self.has_sync || self.is_in_git {
            let (name, prune) = if self.is_in_git { ("flux", true) } else { (self.sync_name, self.prune) };
            let root =
                json!({ "path": self.path, "prune": prune, "sourceRef": { "kind": "GitRepository", "name": name } });
            objects.push((
                Role::Sync,
                object(&format!("GitRepository/flux/{name}"), json!({ "spec": { "url": self.url } })),
            ));
            objects.push((Role::Sync, object(&format!("Kustomization/flux/{name}"), json!({ "spec": root }))));
        }
        if let Login::Value(value) = self.login {
            objects.push((Role::Credential, object(LOGIN, json!({ "data": { "password": value } }))));
        }
        objects.extend(self.manifests.iter().map(|key| (Role::Extra, users_object(key, self.variant))));
        objects.into_iter().map(|(role, object)| Document::made_by("test", role, object)).collect()
    }
}

/// A deployer deploys the folder that has its own name and the variant.
pub fn users_object(key: &str, variant: &str) -> Object {
    let mut object = object(key, json!({}));
    let body = match object.kind() {
        "Deployment" => json!({ "spec": { "selector": variant } }),
        "Kustomization" | "HelmRelease" => {
            json!({ "spec": { "path": format!("{}/{variant}", object.name()), "prune": true } })
        }
        "CustomResourceDefinition" => crd("Widget"),
        _ => json!({}),
    };
    json_patch::merge(&mut object, &body);
    object
}

pub fn file(objects: impl IntoIterator<Item = Object>) -> BTreeMap<Id, Object> {
    objects.into_iter().map(|object| (object.id(), object)).collect()
}

fn crd(kind: &str) -> Value {
    json!({ "spec": { "names": { "kind": kind }, "versions": [{ "name": "v1", "storage": true }] } })
}

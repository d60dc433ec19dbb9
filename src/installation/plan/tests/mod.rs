//! Tables of cases for the planners. Each case is a small change to a healthy installation, and what is then decided.

mod destroy;
mod drain;
mod histories;
mod install;
mod intent;
mod later_looks;
mod prerequisite;

use serde_json::{Value, json};

use crate::{
    cluster::{FIELD_MANAGER, Live, Resource},
    flux::names,
    installation::{
        DrainOptions, Goal, Intent, Knowledge, OnDestroy, OnNamespace, Record, Removal, Spec, Wait,
        hazard::Hazard,
        inventory::Inventory,
        marks,
        observed::{Observed, Operator},
        plan::Inputs,
        record::{Guard, Phase},
    },
    manifest::{Document, Id, Object, ObjectSet, Role},
    operation::Notice,
};

const CONTROLLER: &str = "Deployment/flux/kustomize-controller";
const HELM: &str = "Deployment/flux/helm-controller";
const ACCOUNT: &str = "ServiceAccount/flux/kustomize-controller";
const CRD: &str = "CustomResourceDefinition/kustomizations.kustomize.toolkit.fluxcd.io";
const RELEASES: &str = "CustomResourceDefinition/helmreleases.helm.toolkit.fluxcd.io";
const SOURCE: &str = "GitRepository/flux/root";
const ROOT: &str = "Kustomization/flux/root";
const LOGIN: &str = "Secret/flux/login";
const TOOL: &str = "Deployment/default/tool";
const INVENTORY: &str = "Secret/flux/terraform-provider-flux-inventory";

const UNINSTALL: Removal = Removal {
    mode: OnDestroy::Uninstall,
    namespace: OnNamespace::Keep,
    is_protected: false,
    drain: DrainOptions { deletes_claims: false, fails_on_leftovers: false },
};

type Edit = fn(&mut World);

/// All that a planner is given.
struct World {
    asked: Vec<Document>,
    record: Record,
    observed: Observed,
}

impl World {
    /// Flux is in the namespace `flux` of the cluster `a`, with a sync, a Secret, and a Deployment in `manifests`.
    fn installed() -> Self {
        let observed = Observed { cluster: "a".into(), namespace: "flux".into(), ..Observed::default() };
        let mut world = Self { asked: Vec::new(), record: Record::new("flux"), observed };
        (world.record.cluster, world.record.phase) = ("a".into(), Phase::Complete);
        world.record.guard = Guard::Annotation;
        world.add(
            "Namespace/flux",
            json!({ "metadata": { "annotations": { names::NEVER_PRUNE.0: names::NEVER_PRUNE.1 } } }),
        );
        world.add("Namespace/default", json!({}));
        let root = json!({ "path": "./apps", "prune": true, "sourceRef": { "kind": "GitRepository", "name": "root" } });
        for (key, role, body) in [
            (CONTROLLER, Role::Flux, controller("kustomize-controller")),
            (HELM, Role::Flux, controller("helm-controller")),
            (ACCOUNT, Role::Flux, labelled()),
            (
                CRD,
                Role::Flux,
                json!({ "spec": { "names": { "kind": "Kustomization" }, "versions": [{ "name": "v1", "storage": true }] } }),
            ),
            (SOURCE, Role::Sync, json!({ "spec": { "url": "https://git.example/fleet" } })),
            (ROOT, Role::Sync, json!({ "spec": root })),
            (LOGIN, Role::Credential, json!({})),
            (TOOL, Role::Extra, json!({})),
        ] {
            world.apply(key, role, body);
        }
        world.observed.counts.insert(id(CRD).name, 1);
        world.store_inventory();
        world
    }

    fn after(edit: Edit) -> Self {
        let mut world = Self::installed();
        edit(&mut world);
        world
    }

    /// Asks for an object, records it, and puts it on the cluster with our mark.
    fn apply(&mut self, key: &str, role: Role, body: Value) {
        let document = Document::made_by("test", role, object(key, body.clone()));
        self.add_ours(key, body);
        self.record.put_applied(&document, &self.observed.objects[&id(key)]);
        self.ask(key, role, document.object.0);
    }

    fn ask(&mut self, key: &str, role: Role, body: Value) {
        self.stop_asking_for(key);
        self.observed.addresses.insert(id(key), live(key, json!({})).address());
        self.asked.push(Document::made_by("test", role, object(key, body)));
    }

    fn stop_asking_for(&mut self, key: &str) {
        self.asked.retain(|document| document.object.id() != id(key));
        self.observed.addresses.remove(&id(key));
    }

    fn asked_for(&mut self, key: &str) -> &mut Object {
        &mut self.asked.iter_mut().find(|document| document.object.id() == id(key)).unwrap().object
    }

    fn add(&mut self, key: &str, body: Value) {
        self.observed.objects.insert(id(key), live(key, body));
    }

    fn add_ours(&mut self, key: &str, body: Value) {
        let mut object = marks::marked(&object(key, body), &self.record.owner);
        let manager = json!({ "manager": FIELD_MANAGER, "operation": "Apply", "time": "2026-01-02", "fieldsV1": { "f:spec": {} } });
        object.put(&["metadata", "managedFields"], json!([manager]));
        self.add(key, object.0);
    }

    fn edit(&mut self, key: &str, patch: Value) {
        json_patch::merge(&mut self.observed.objects.get_mut(&id(key)).unwrap().object, &patch);
    }

    fn set_mark(&mut self, keys: &[&str], mark: Option<&str>) {
        keys.iter().for_each(|key| self.edit(key, json!({ "metadata": { "annotations": { marks::OWNER: mark } } })));
    }

    fn store_inventory(&mut self) {
        self.add(INVENTORY, Inventory::of(&self.record).to_secret(&self.record).0);
    }

    /// Does what an update does that is killed once it has made this object.
    fn make_and_be_killed(&mut self, key: &str, role: Role) {
        let stored = self.record.clone();
        self.apply(key, role, json!({}));
        self.store_inventory();
        self.stop_asking_for(key);
        self.record = stored;
    }

    /// Gives the inputs of an update.
    fn inputs<'a>(&self, spec: &'a Spec) -> Inputs<'a, '_> {
        let intent = Intent::find(Goal::Update(spec), &self.record, &self.observed.cluster);
        Inputs::new(spec, intent, &self.record, &self.observed)
    }

    fn spec(&self) -> Spec {
        Spec {
            namespace: "flux".into(),
            objects: ObjectSet::new(self.asked.clone(), "flux").unwrap(),
            version: None,
            create_namespace: true,
            adopt: false,
            is_in_git: false,
            files: None,
            is_protected: false,
            is_strict: false,
            is_paused: false,
            wait: Wait::None,
            needed_secrets: Vec::new(),
            knowledge: Knowledge::Whole,
        }
    }
}

fn controller(name: &str) -> Value {
    let containers = json!([{ "name": "manager", "image": format!("registry.example/{name}:v1") }]);
    let mut body = labelled();
    body["spec"] = json!({ "template": { "spec": { "serviceAccountName": name, "containers": containers } } });
    body
}

fn labelled() -> Value {
    json!({ "metadata": { "labels": { names::PART_OF: "flux", names::INSTANCE: "flux" } } })
}

/// `key` is `Kind/namespace/name` or `Kind/name`.
fn object(key: &str, body: Value) -> Object {
    let (kind, rest) = key.split_once('/').unwrap();
    let (namespace, name) = rest.split_once('/').unwrap_or(("", rest));
    let group = match kind {
        "Deployment" | "ReplicaSet" => "apps/",
        "Kustomization" => "kustomize.toolkit.fluxcd.io/",
        "HelmRelease" => "helm.toolkit.fluxcd.io/",
        "GitRepository" => "source.toolkit.fluxcd.io/",
        "CustomResourceDefinition" => "apiextensions.k8s.io/",
        "ClusterRole" | "Role" | "RoleBinding" => "rbac.authorization.k8s.io/",
        "ValidatingAdmissionPolicy" => "admissionregistration.k8s.io/",
        "Widget" => "test.example/",
        _ => "",
    };
    let mut object = Object::new(&format!("{group}v1"), kind, namespace, name);
    json_patch::merge(&mut object, &body);
    object
}

fn live(key: &str, body: Value) -> Live {
    let mut object = object(key, body);
    object.put(&["metadata", "uid"], key);
    let resource = Resource {
        api_version: object.api_version().to_owned().into(),
        kind: object.kind().to_owned().into(),
        plural: format!("{}s", object.kind().to_lowercase()).replace("cys", "cies").replace("rys", "ries").into(),
        is_namespaced: !object.namespace().is_empty(),
    };
    Live { resource, object }
}

fn id(key: &str) -> Id {
    object(key, json!({})).id()
}

/// Gives the hazards as the user reads them, on one line.
fn in_words(hazards: Vec<Hazard>) -> String {
    let texts: Vec<_> =
        hazards.into_iter().map(Notice::from).map(|it| format!("{}: {}", it.summary, it.detail)).collect();
    texts.join(" ").split_whitespace().collect::<Vec<_>>().join(" ")
}

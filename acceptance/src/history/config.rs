//! The configuration of a history, as HCL.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Resource, Setting,
    content::{gizmos, network, users},
};
use crate::{
    fixtures::{config_map, deployment, kustomization, object, policy},
    referee::MARKER,
    tools,
};

const ON_DESTROY: [(Setting, &str); 3] =
    [(Setting::KeepCrds, "keep_crds"), (Setting::Drain, "drain"), (Setting::Forget, "forget")];

#[derive(Clone)]
pub(super) struct Config {
    pub resource: Resource,
    pub settings: BTreeSet<Setting>,
    /// This is part of the resource's name.
    pub renames: usize,
    /// A `moved` block leads here from this address.
    pub moved_from: Option<String>,
    /// The kubeconfig leads to the second cluster.
    pub is_on_second_cluster: bool,
    pub releases: String,
    pub git_url: String,
}

impl Config {
    pub(super) fn toggle(&mut self, setting: Setting) {
        if self.settings.remove(&setting) {
            return;
        }
        let is_mode = |it: &Setting| ON_DESTROY.iter().any(|(mode, _)| mode == it);
        self.settings.retain(|other| !(is_mode(&setting) && is_mode(other)));
        self.settings.insert(setting);
    }

    pub(super) fn address(&self) -> String {
        format!("{}.r{}", self.type_name(), self.renames)
    }

    pub(super) fn namespace(&self) -> &'static str {
        self.choose(Setting::OtherNamespace, "gitops", "flux-system")
    }

    /// This is the value of the ephemeral variable `secret`.
    pub(super) fn secret(&self) -> String {
        format!("{MARKER}{}", self.choose(Setting::Rotated, "second", "first"))
    }

    pub(super) fn to_hcl(&self) -> String {
        let (mut hcl, mut provider) = (String::new(), String::new());
        let mut arguments = self.shared_arguments();
        if self.resource == Resource::BootstrapGit {
            let http = json!({ "username": "team", "password": "${var.secret}", "allow_insecure_http": true });
            provider = format!("git = {}", json!({ "url": self.url(), "branch": self.branch(), "http": http }));
            arguments.extend(self.git_arguments());
        } else {
            arguments.extend(self.own_arguments());
        }

        // The provider of an earlier release, which some tests run, does not know the newer names even as null.
        arguments.retain(|(_, value)| !value.is_null());

        hcl += "variable \"secret\" {\n  ephemeral = true\n}\n";
        hcl += &format!("provider \"flux\" {{\nkubernetes = {{ config_path = \"kubeconfig\" }}\n{provider}\n}}\n");
        let mut arguments: String = arguments.iter().map(|(name, value)| format!("  {name} = {value}\n")).collect();
        if self.has(Setting::Prerequisite) {
            hcl += &self.prerequisite();
            arguments += "  depends_on = [flux_prerequisite.network]\n";
        }
        hcl += &format!("resource {:?} \"r{}\" {{\n{arguments}}}\n", self.type_name(), self.renames);
        if arguments.contains("terraform_data") {
            // Every edit replaces it, so that what comes from it is unknown in the next plan.
            let values = json!({ "path": self.path(), "region": "eu", "manifests": self.manifests() });
            let trigger = format!("{:?}", self.settings);
            hcl += &format!(
                "resource \"terraform_data\" \"later\" {{\ninput = {values}\ntriggers_replace = {trigger:?}\n}}\n"
            );
        }
        if let Some(from) = &self.moved_from {
            hcl += &format!("moved {{\nfrom = {from}\nto = {}\n}}\n", self.address());
        }
        hcl
    }

    /// Its Secret has a new value whenever the others have, as if it were rendered anew.
    fn prerequisite(&self) -> String {
        let keys = users(object("Secret/default/network", json!({ "apiVersion": "v1", "stringData": login() })));
        let mut objects = network();
        objects[0]["data"] = json!({ "interval": self.interval() });
        let manifests: Vec<_> = objects.iter().chain([&keys]).map(Value::to_string).collect();
        format!(
            "resource \"flux_prerequisite\" \"network\" {{\nmanifests_wo = {}\nhanded_to = \"Kustomization\"\nwait = false\n}}\n",
            json!(manifests)
        )
    }

    fn shared_arguments(&self) -> Vec<(&'static str, Value)> {
        let mut components = vec!["source-controller", "kustomize-controller"];
        components.extend(self.choose(Setting::NoHelm, None, Some("helm-controller")));
        components.extend(self.choose(Setting::Notifications, Some("notification-controller"), None));
        vec![
            ("manifests_source", json!(self.releases)),
            ("version", json!(self.version())),
            ("namespace", json!(self.namespace())),
            ("components", json!(components)),
            ("log_level", json!(self.choose(Setting::DebugLog, "debug", "info"))),
            ("network_policy", json!(!self.has(Setting::NoNetworkPolicy))),
            ("registry", json!(self.choose(Setting::Mirror, Some("mirror.example/flux"), None))),
            ("cluster_domain", json!(self.choose(Setting::Mirror, Some("corp.internal"), None))),
            ("toleration_keys", json!(self.choose(Setting::Mirror, Some(["dedicated"]), None))),
            ("watch_all_namespaces", json!(!self.has(Setting::Confined))),
            ("deletion_protection", json!(self.has(Setting::Protected).then_some(true))),
            ("timeouts", json!({ "create": "45s", "update": "45s", "delete": "90s" })),
        ]
    }

    fn git_arguments(&self) -> Vec<(&'static str, Value)> {
        vec![
            ("path", self.unknown_if(Setting::UnknownPath, "path", self.path().into())),
            ("interval", json!(self.interval())),
            ("secret_name", json!(self.choose(Setting::SecretRenamed, Some("extra"), None))),
            ("image_pull_secret", json!(self.choose(Setting::PullSecret, Some("pull"), None))),
            // The manual says that state holds this one, so it has no marker.
            ("registry_credentials", json!(self.choose(Setting::PullSecret, Some("team:stored-in-state"), None))),
            (
                "keep_namespace",
                json!(self.choose(
                    Setting::KeepNamespace,
                    Some(true),
                    self.has(Setting::DeleteNamespace).then_some(false)
                )),
            ),
            ("delete_git_manifests", json!(!self.has(Setting::KeepFiles))),
        ]
    }

    fn own_arguments(&self) -> Vec<(&'static str, Value)> {
        let patch = "[{op: add, path: /spec/template/spec/containers/0/args/-, value: --concurrent=3}]";
        let patches = json!([{ "target": { "kind": "Deployment", "name": "kustomize-controller" }, "patch": patch }]);
        let labels = json!({ "team": self.choose(Setting::Rotated, "b", "a") });
        let secrets = self.those_on([
            (Setting::Secret, "extra", json!({ "data": login() })),
            (Setting::TenantSecret, "tenant", json!({ "data": login(), "namespace": "default", "labels": labels })),
            (Setting::Verified, "keys", json!({ "data": { "team.asc": "not used" } })),
            (Setting::SourceProxy, "proxy", json!({ "data": { "address": "http://127.0.0.1:1" } })),
        ]);
        let pinned = json!({ "source-controller": format!("sha256:{}", "a".repeat(64)) });
        let on_destroy = ON_DESTROY.iter().find(|(mode, _)| self.has(*mode)).map(|(_, name)| name);
        vec![
            ("sync", self.choose(Setting::NoSync, Value::Null, self.sync())),
            ("manifests", self.unknown_if(Setting::UnknownManifests, "manifests", self.manifests().into())),
            ("patches", self.choose(Setting::Patch, patches, Value::Null)),
            ("profile", self.profile()),
            ("variables", self.those_on([(Setting::Variables, "interval", self.interval().into())])),
            ("common_metadata", self.those_on([(Setting::CommonMetadata, "labels", labels)])),
            ("image_digests", self.choose(Setting::PinnedImage, pinned, Value::Null)),
            ("secrets_wo", secrets),
            ("manifests_sha256", json!(self.has(Setting::PinnedManifests).then(|| self.checksum()))),
            ("wait", json!(self.wait())),
            ("create_namespace", json!(!self.has(Setting::NoNamespaceCreation))),
            ("adopt", json!(self.has(Setting::Adopt))),
            ("strict_drift", json!(self.has(Setting::Strict).then_some(true))),
            ("paused", json!(self.has(Setting::Paused).then_some(true))),
            ("on_destroy", json!(on_destroy)),
        ]
    }

    fn sync(&self) -> Value {
        let mut sync = json!({
            "url": self.url(),
            "branch": self.branch(),
            "path": self.unknown_if(Setting::UnknownPath, "path", self.path().into()),
            "name": self.choose(Setting::SyncRenamed, Some("fleet"), None),
            "prune": !self.has(Setting::NoPrune),
            "interval": self.interval(),
            "credentials_wo": self.choose(Setting::ExistingSecret, None, Some(login())),
            "existing_secret": self.choose(Setting::ExistingSecret, Some("extra"), None),
            "substitutions": { "region": self.unknown_if(Setting::UnknownSubstitution, "region", "eu".into()) },
        });
        if self.has(Setting::Filtered) {
            (sync["ignore"], sync["timeout"]) = ("*.md".into(), "2m".into());
        }
        if self.has(Setting::TunedRoot) {
            sync["kustomization"] = json!({ "interval": "1h", "retry_interval": "2m", "timeout": "3m" });
        }
        if self.has(Setting::SecretRenamed) && !self.has(Setting::ExistingSecret) {
            sync["secret_name"] = "login".into();
        }
        if self.has(Setting::FullRef) {
            (sync["branch"], sync["ref"]) = (Value::Null, format!("refs/heads/{}", self.branch()).into());
        }
        if self.has(Setting::Sparse) {
            let folders = ["eu", "us", "team", "leaf", "releases", "cache-chart", "unpruned", "child", "by-hand"];
            sync["sparse_checkout"] = json!(folders);
        }
        if self.has(Setting::Verified) {
            sync["verify"] = json!({ "secret": "keys" });
        }
        if self.has(Setting::SourceProxy) {
            sync["proxy_secret"] = "proxy".into();
        }
        sync
    }

    /// Waiting for a source that cannot be fetched would only use up the timeout.
    fn wait(&self) -> Option<&'static str> {
        let is_unfetchable = self.has(Setting::Verified) || self.has(Setting::SourceProxy);
        self.choose(Setting::NoWait, Some("none"), is_unfetchable.then_some("controllers"))
    }

    fn version(&self) -> &'static str {
        self.choose(Setting::NewerVersion, "v2.8.8", "v2.7.5")
    }

    fn checksum(&self) -> String {
        let archive = format!("{}/download/{}/manifests.tar.gz", self.releases, self.version());
        tools::sha256(std::fs::read(archive).unwrap())
    }

    fn profile(&self) -> Value {
        let role = format!("arn:aws:iam::111122223333:role/{}", self.choose(Setting::Rotated, "second", "first"));
        self.those_on([
            (Setting::Profile, "size", "small".into()),
            (Setting::Tenants, "multitenant", true.into()),
            (Setting::Tenants, "tenant_service_account", "tenant".into()),
            (Setting::Storage, "storage", json!({ "size": self.choose(Setting::OtherInterval, "2Gi", "1Gi") })),
            (Setting::CloudIdentity, "workload_identity", json!({ "provider": "aws", "identity": role })),
            (Setting::FeatureGate, "feature_gates", json!({ "GroupChangeLog": true })),
            (Setting::Proxy, "proxy", json!({ "https": "http://127.0.0.1:1" })),
        ])
    }

    /// Gives an object of the entries whose setting is on, or null if none is.
    fn those_on<const N: usize>(&self, entries: [(Setting, &str, Value); N]) -> Value {
        let on = entries.into_iter().filter(|(setting, ..)| self.has(*setting));
        let object: Value = on.map(|(_, name, value)| (name, value)).collect();
        if object == json!({}) { Value::Null } else { object }
    }

    /// What runs or deploys is labelled as the user's, since a plan must warn before it goes.
    fn manifests(&self) -> Vec<String> {
        let mut objects = Vec::new();
        if self.has(Setting::Tool) {
            let mut tool = users(deployment("default", "tool"));
            tool["spec"]["replicas"] = self.choose(Setting::ToolScaled, 2, 1).into();
            let labels = json!({ "app": self.choose(Setting::ToolReselected, "other-tool", "tool") });
            tool["spec"]["selector"]["matchLabels"] = labels.clone();
            tool["spec"]["template"]["metadata"]["labels"] = labels;
            objects.push(tool);
        }
        if self.has(Setting::Child) {
            let name = self.choose(Setting::SyncRenamed, "fleet", self.namespace());
            let source = json!({ "kind": "GitRepository", "namespace": self.namespace(), "name": name });
            objects.push(users(kustomization("default", "child", json!({ "sourceRef": source }))));
        }
        if self.has(Setting::Notes) {
            objects.push(config_map(self.namespace(), "notes"));
            objects.push(object("ClusterRole/notes", json!({ "apiVersion": "rbac.authorization.k8s.io/v1" })));
        }
        if self.has(Setting::OwnPolicy) {
            let is_source = "oldObject.metadata.name == 'source-controller'";
            objects.extend(policy("own", "DELETE", "deployments", is_source, "'Flux stays'"));
        }
        objects.extend(self.has(Setting::OwnCrd).then(gizmos));
        objects.iter().map(Value::to_string).collect()
    }

    fn unknown_if(&self, setting: Setting, name: &str, known: Value) -> Value {
        self.choose(setting, format!("${{terraform_data.later.output.{name}}}").into(), known)
    }

    fn type_name(&self) -> &'static str {
        match self.resource {
            Resource::Bootstrap => "flux_bootstrap",
            Resource::BootstrapGit => "flux_bootstrap_git",
        }
    }

    fn url(&self) -> String {
        format!("{}{}", self.git_url, self.choose(Setting::OtherUrl, "/alias.git", ""))
    }

    fn interval(&self) -> &'static str {
        self.choose(Setting::OtherInterval, "20m", "10m")
    }

    fn path(&self) -> &'static str {
        // The manual says that two clusters must not manage themselves from the same files.
        if self.is_on_second_cluster && self.resource == Resource::BootstrapGit {
            return "second";
        }
        self.choose(Setting::OtherPath, "us", "eu")
    }

    pub(super) fn branch(&self) -> &'static str {
        self.choose(Setting::OtherBranch, "next", "main")
    }

    fn has(&self, setting: Setting) -> bool {
        self.settings.contains(&setting)
    }

    fn choose<T>(&self, setting: Setting, if_on: T, if_off: T) -> T {
        if self.has(setting) { if_on } else { if_off }
    }
}

fn login() -> Value {
    json!({ "username": "team", "password": "${var.secret}" })
}

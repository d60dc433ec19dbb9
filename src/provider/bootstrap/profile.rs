//! The `profile` argument: its schema, its rules, and its typed form.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;
use url::Url;

use super::installed::Installed;
use crate::{
    flux::{Cloud, Gate, Identity, Profile, Proxy, Size, Storage, names},
    manifest::validation,
    provider::checks,
    terraform::{List, Map, Report, Set, attributes, optional, required},
};

attributes! {
    pub(super) struct ProfileArgs {
        /// Set this to `true` to forbid references across namespaces and remote bases, and to have Flux reconcile with
        /// an account of each object's own namespace. A controller's cloud identity is kept from tenants too.
        multitenant: bool = optional(),
        /// Under `multitenant`, Flux uses this account for an object that names none. The default is `default`.
        tenant_service_account: String = optional().check(checks::dns_name),
        /// The controllers get the concurrency, caches and resources for a cluster of this size.
        size: String = optional().one_of(&["small", "medium", "large"]),
        /// Each of these names gets controllers of its own, which reconcile the objects labelled
        /// `sharding.fluxcd.io/key=<name>`.
        shards: Set<String> = optional().check(checks::dns_label),
        /// Set this to `true` to leave the pods' user and seccomp profile to OpenShift.
        openshift: bool = optional(),
        /// Give source-controller, and each of its shards, a volume for its artifacts. The volume is only a cache: a
        /// change replaces it, and a destroy deletes it.
        storage: StorageArgs = optional(),
        /// Give controllers a cloud identity, which is in place before their pods start. A change restarts those pods.
        workload_identity: IdentityArgs = optional(),
        /// Turn Flux's feature gates on or off by name. Each goes to the controllers that know it.
        feature_gates: Map<bool> = optional(),
        /// Send the controllers' traffic through a proxy, but for that to the cluster's own addresses.
        proxy: ProxyArgs = optional(),
    }
}

attributes! {
    pub(super) struct StorageArgs {
        /// The volume is of this StorageClass. Without it, the cluster's default class is used.
        class: String = optional().check(checks::dns_name),
        /// The volume has this size, such as `10Gi`.
        size: String = required().check(check_size),
    }
}

attributes! {
    pub(super) struct IdentityArgs {
        /// Name the cloud that the cluster runs in.
        provider: String = required().one_of(&["aws", "azure", "gcp"]),
        /// Give an IAM role's ARN, a managed identity's client ID, or a Google service account's address.
        identity: String = required(),
        /// Give the ID of the managed identity's tenant in Azure. Under `multitenant`, a sync that uses the identity
        /// needs it.
        tenant_id: String = optional(),
        /// These controllers get the identity. The default is source-controller alone.
        controllers: Set<String> = optional().one_of(&names::COMPONENTS),
    }
}

attributes! {
    pub(super) struct ProxyArgs {
        /// Plain HTTP goes through the proxy at this URL, which must have no login in it.
        http: String = optional().check(check_proxy),
        /// HTTPS goes through the proxy at this URL, which must have no login in it.
        https: String = optional().check(check_proxy),
        /// These hosts, domains and address ranges are reached without the proxy, as the cluster's own are.
        no_proxy: List<String> = optional().check(check_exemptions),
    }
}

impl ProfileArgs {
    pub(super) fn parse(&self) -> Profile {
        let sizes = [("small", Size::Small), ("medium", Size::Medium), ("large", Size::Large)];
        Profile {
            multitenant: self.multitenant.is_true(),
            tenant_account: self.tenant_service_account.owned(),
            size: sizes.into_iter().find(|(name, _)| self.size.text() == Some(name)).map(|(_, size)| size),
            shards: self.shards.strings(),
            openshift: self.openshift.is_true(),
            storage: self.storage.get().map(|it| Storage { class: it.class.owned(), size: it.size.value() }),
            identity: self.workload_identity.get().and_then(IdentityArgs::parse),
            feature_gates: self.feature_gates.entries().map(|(name, is_on)| (name.clone(), *is_on)).collect(),
            proxy: self.proxy.get().map(ProxyArgs::parse),
        }
    }

    pub(super) fn check(&self, installed: &Installed, report: &Report) {
        if self.tenant_service_account.is_set() && self.multitenant.is_wholly_known() && !self.multitenant.is_true() {
            let detail = "it has no effect without profile.multitenant = true. Set that, or remove this.";
            report.add(self.tenant_service_account.error("Missing argument", detail));
        }
        self.check_shards(installed, report);
        if self.storage.is_set() {
            installed.needs_component(&self.storage, names::SOURCE, report);
        }
        if let Some(identity) = self.workload_identity.get() {
            identity.check(installed, report);
        }
        if self.proxy.get().is_some_and(|proxy| proxy.http.is_unset() && proxy.https.is_unset()) {
            report.add(self.proxy.error("Missing argument", "it names no proxy. Set http, https or both."));
        }
        self.feature_gates.keys().for_each(|name| self.check_gate(name, installed, report));
    }

    /// A shard's name follows its controller's in a label. The longest names come first here.
    fn check_shards(&self, installed: &Installed, report: &Report) {
        let sharded = [names::IMAGE_AUTOMATION, names::IMAGE_REFLECTOR, names::KUSTOMIZE, names::SOURCE, names::HELM];
        let Some(longest) = sharded.into_iter().find(|component| installed.is_declared(component)) else { return };
        for shard in self.shards.strings() {
            if !validation::is_dns_label(&format!("{longest}-{shard}")) {
                let detail = format!("{longest}-{shard} would be longer than 63 characters. Shorten {shard:?}.");
                report.add(self.shards.error("Invalid name", detail));
            }
        }
    }

    fn check_gate(&self, name: &str, installed: &Installed, report: &Report) {
        let rows: Vec<_> = Gate::ALL.iter().filter(|gate| gate.name == name).collect();
        if rows.is_empty() {
            let known: BTreeSet<_> = Gate::ALL.iter().map(|gate| gate.name).collect();
            let detail = format!(
                "{name:?} is no feature gate that this provider knows, and a controller does not start with one that it \
                 does not know. Use one of these, or set a newer one with patches: {}.",
                Vec::from_iter(known).join(", ")
            );
            return report.add(self.feature_gates.error("Unknown feature gate", detail));
        }
        let usable = rows.iter().filter(|gate| gate.controllers.iter().any(|it| installed.may_have(it)));
        match (usable.map(|gate| gate.since).min(), self.feature_gates.get().and_then(|gates| gates.get(name))) {
            (Some(since), Some(field)) => checks::needs_release(field, since, installed.version.as_ref(), report),
            _ => installed.needs_component(&self.feature_gates, rows[0].controllers[0], report),
        }
    }
}

impl IdentityArgs {
    pub(super) fn cloud(&self) -> Option<Cloud> {
        Cloud::ALL.into_iter().find(|cloud| self.provider.text() == Some(cloud.name()))
    }

    fn parse(&self) -> Option<Identity> {
        Some(Identity {
            cloud: self.cloud()?,
            name: self.identity.value().trim().to_owned(),
            azure_tenant: self.tenant_id.text().map(|id| id.trim().to_owned()),
            controllers: self.named(),
        })
    }

    fn named(&self) -> BTreeSet<String> {
        if self.controllers.is_unset() {
            [names::SOURCE.into()].into()
        } else {
            self.controllers.strings().into_iter().collect()
        }
    }

    fn check(&self, installed: &Installed, report: &Report) {
        if self.controllers.is_wholly_known() && self.named().is_empty() {
            report
                .add(self.controllers.error("Missing argument", "it is empty. Name a controller, or leave it unset."));
        }
        self.named().iter().for_each(|name| installed.needs_component(&self.controllers, name, report));
        let Some((cloud, name)) = self.cloud().zip(self.identity.text().map(str::trim)) else { return };
        if self.tenant_id.text().is_some_and(|id| cloud != Cloud::Azure || !is_uuid(id.trim())) {
            report.add(
                self.tenant_id.error("Invalid identity", "it is only for azure. Give the tenant's UUID, or remove it."),
            );
        }
        let (fits, form) = match cloud {
            Cloud::Aws => (name.starts_with("arn:") && name.contains(":role/"), "the ARN of an IAM role"),
            Cloud::Azure => {
                (is_uuid(name), "the client ID of a managed identity, which is a UUID, and not its resource ID")
            }
            Cloud::Gcp => (
                name.contains('@') && name.ends_with(".gserviceaccount.com") && !name.contains(['/', ':']),
                "the e-mail address of a service account",
            ),
        };
        if !fits || name.contains(char::is_whitespace) {
            report
                .add(self.identity.error("Invalid identity", format!("{} cannot use it. Give {form}.", cloud.name())));
        }
    }
}

impl ProxyArgs {
    fn parse(&self) -> Proxy {
        let [http, https] = [&self.http, &self.https].map(|url| url.text().map(|text| text.trim().to_owned()));
        let listed = self.no_proxy.strings().join(",");
        let entries = listed.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        Proxy { http, https, no_proxy: entries.map(String::from).collect() }
    }
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.chars().all(|it| it == '-' || it.is_ascii_hexdigit())
}

fn check_size(text: &str) -> Result<(), String> {
    static QUANTITY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[0-9]{1,12}(\.[0-9]{1,3})?(Mi|Gi|Ti|M|G|T|Ki|k)$").expect("it is valid"));
    let is_valid = QUANTITY.is_match(text) && text.contains(|digit| ('1'..='9').contains(&digit));
    is_valid.then_some(()).ok_or_else(|| format!("{text:?} is not a size. Write a number and a unit, such as 10Gi."))
}

/// No error quotes the URL, which might hold a password.
fn check_proxy(text: &str) -> Result<(), String> {
    if text.contains('@') {
        return Err(
            "it has a login in it, which would be stored in state. Put the URL in one of secrets_wo, and name \
                    that in sync.proxy_secret, or in a patch that sets the controllers' variables from it."
                .into(),
        );
    }
    let is_proxy = |url: Url| url.has_host() && matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h");
    let is_valid = !text.trim().contains(char::is_whitespace) && Url::parse(text).is_ok_and(is_proxy);
    is_valid.then_some(()).ok_or_else(|| "it is not a proxy's URL. Write one as http://proxy.example.com:3128.".into())
}

fn check_exemptions(text: &str) -> Result<(), String> {
    let is_valid = text.split(',').all(|entry| !entry.trim().contains(char::is_whitespace) && !entry.contains("://"));
    is_valid
        .then_some(())
        .ok_or_else(|| "give each as a host, a domain such as .example.com, or a range such as 10.0.0.0/8.".into())
}

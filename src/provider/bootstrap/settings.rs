//! The settings that change Flux's rendered objects: the rules between them, and the order in which they are made.

use std::collections::BTreeSet;

use super::{
    args::{Args, SecretArgs},
    installed::Installed,
    metadata,
};
use crate::{
    flux::{self, Feature, Gate, Options, Version, names, variables},
    manifest::{
        Document, Role,
        validation::{self, DATA_KEY_FORM, MOST_DATA_BYTES},
    },
    provider::checks,
    terraform::{Diagnostic, Report},
};

impl Installed {
    /// Goes by the arguments alone. Unless `components` is set, a rendered file may bring any controller.
    pub(super) fn as_declared(args: &Args) -> Self {
        let is_known =
            args.components.is_set() && args.components.is_wholly_known() && args.components_extra.is_wholly_known();
        let mut declared: BTreeSet<_> =
            args.components.strings().into_iter().chain(args.components_extra.strings()).collect();
        if args.components.is_unset() {
            declared.extend(Options::default().components);
        }
        Self {
            version: args.version.text().and_then(|text| text.parse().ok()),
            components: is_known.then(|| declared.clone()),
            declared,
        }
    }
}

/// Makes every setting, in a fixed order. `patches` come afterwards, and so have the last word.
pub(super) fn apply(args: &Args, options: &Options, documents: &mut Vec<Document>) {
    if args.variables.is_set() {
        let config_map = variables::config_map(&args.namespace.value(), &args.variables.to_map());
        documents.push(Document::made_by("variables", Role::Flux, config_map));
    }
    let digests = args.image_digests.to_map();
    for Document { object, .. } in documents.iter_mut() {
        if let Some(digest) = flux::controller_of(object).and_then(|component| digests.get(component)) {
            flux::pin_image(object, &format!("sha256:{}", checks::hex_of_sha256(digest)));
        }
    }
    if let Some(profile) = args.profile.get() {
        profile.parse().apply(documents, options);
    }
    apply_common_metadata(args, documents);
}

/// This is the one setting that comes after `patches`, which may give a controller its identity.
pub(super) fn keep_identity_from_tenants(
    args: &Args,
    version: &Version,
    documents: &mut Vec<Document>,
) -> Result<(), Diagnostic> {
    let Some(given) = args.profile.get().filter(|profile| profile.multitenant.is_true()) else { return Ok(()) };
    let (profile, namespace) = (given.parse(), args.namespace.value());
    let added = flux::keep_identity_from_tenants(documents, profile.account_of_tenants(), &namespace, version)
        .map_err(|problem| {
            let detail = format!("Flux has cloud credentials of its own, and {problem}. Or do without one of the two.");
            given.multitenant.error("Tenants could use Flux's cloud identity", detail)
        })?;
    let mut added: Vec<_> =
        added.into_iter().map(|it| Document::made_by("profile.multitenant", Role::Flux, it)).collect();
    apply_common_metadata(args, &mut added);
    documents.extend(added);
    Ok(())
}

pub(super) fn apply_common_metadata(args: &Args, documents: &mut [Document]) {
    if let Some(metadata) = args.common_metadata.get().map(|given| given.parse()) {
        documents.iter_mut().for_each(|document| metadata.apply(&mut document.object));
    }
}

pub(super) fn check(args: &Args, installed: &Installed, report: &Report) {
    check_variables(args, installed, report);
    check_digests(args, installed, report);
    args.profile.get().inspect(|profile| profile.check(installed, report));
    for (name, secret) in args.secrets_wo.entries() {
        check_secret(name, secret, report);
        metadata::check_for_secret(&secret.labels, &secret.annotations, report);
    }
    let Some(common) = args.common_metadata.get() else { return };
    common.check(report);
    let cloud = args.profile.get().and_then(|profile| profile.workload_identity.get()?.cloud());
    if let Some(key) = common.annotations.keys().find(|key| cloud.is_some_and(|cloud| cloud.annotation() == *key)) {
        let detail = format!("profile.workload_identity sets {key} too. Keep one of the two.");
        report.add(common.annotations.error("Conflicting arguments", detail));
    }
}

/// This needs no value, since an ephemeral one is unknown at validate.
fn check_secret(name: &str, secret: &SecretArgs, report: &Report) {
    if name.starts_with(flux::metadata::PROVIDER_DOMAIN) {
        let detail = format!(
            "names that begin with {} are the provider's own. Choose another.",
            flux::metadata::PROVIDER_DOMAIN
        );
        report.add(secret.data.error("Reserved name", detail));
    }
    for key in secret.data.keys().filter(|key| !validation::is_data_key(key)) {
        report.add(
            secret.data.error("Invalid key", format!("a Secret cannot have the key {key:?}. Use {DATA_KEY_FORM}.")),
        );
    }
}

fn check_variables(args: &Args, installed: &Installed, report: &Report) {
    let field = &args.variables;
    if !field.is_set() {
        return;
    }
    checks::variable_names(field, report);
    checks::needs_release(field, Feature::WatchedConfigMaps.since(), installed.version.as_ref(), report);
    installed.needs_component(field, names::KUSTOMIZE, report);
    if field.bytes() > MOST_DATA_BYTES {
        report.add(field.error("The variables are too large", "a ConfigMap holds 1 MiB. Shorten them."));
    }
    if field.entries().any(|(_, value)| value.trim_end().contains('\n')) {
        let detail = "Flux joins the lines of a value into one. Give it in base64 or as JSON if they matter.";
        report.add(field.error("A variable has several lines", detail).into_warning());
    }
    let gate = args.profile.get().and_then(|profile| profile.feature_gates.get()?.get(Gate::NO_CONFIG_WATCHES));
    if let Some(gate) = gate.filter(|gate| gate.is_true()) {
        let detail = format!("with {} on, Flux would not notice a change to them. Remove one of the two.", gate.path());
        report.add(field.error("Conflicting arguments", detail));
    }
}

fn check_digests(args: &Args, installed: &Installed, report: &Report) {
    for (name, field) in args.image_digests.get().into_iter().flatten() {
        if names::COMPONENTS.contains(&name.as_str()) {
            installed.needs_component(field, name, report);
        } else {
            let detail = format!("that is none of Flux's controllers. Use one of: {}.", names::COMPONENTS.join(", "));
            report.add(field.error("Unknown controller", detail));
        }
        if let Some(Err(problem)) = field.text().map(checks::sha256) {
            report.add(field.error("Invalid digest", problem));
        }
    }
}

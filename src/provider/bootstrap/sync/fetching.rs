//! The arguments of `sync` that say how its source is fetched and checked, and how much of it is kept.

use super::{SyncArgs, VerifyArgs};
use crate::{
    flux::{
        Feature, Version,
        sync::{Fetching, Location, SourceKind, Verification, is_within},
    },
    provider::checks::{self, needs_release},
    terraform::{Field, Report},
};

impl SyncArgs {
    pub(super) fn fetching(&self) -> Fetching {
        let verification = |it: &VerifyArgs| Verification {
            provider: it.provider.owned(),
            secret: it.secret.owned(),
            mode: it.mode.owned(),
        };
        // Flux's schema has no hours for this one duration.
        let without_hours = |text: &str| match checks::parse_duration(text) {
            Some(duration) if text.contains('h') => format!("{}s", duration.as_secs_f64()),
            _ => text.to_owned(),
        };
        Fetching {
            verification: self.verify.get().map(verification),
            sparse_checkout: self.sparse_checkout.strings(),
            // An editor's byte order mark would become part of the first rule.
            ignore: self.ignore.text().map(|rules| rules.trim_start_matches('\u{feff}').replace("\r\n", "\n")),
            proxy_secret: self.proxy_secret.owned(),
            region: self.region.owned(),
            insecure: self.insecure.is_true(),
            timeout: self.timeout.text().map(without_hours),
        }
    }
}

pub(super) fn check(args: &SyncArgs, location: &Location, version: Option<&Version>, report: &Report) {
    let is_git = location.kind == SourceKind::Git;
    let proxy = if is_git { Feature::GitProxy } else { Feature::RegistryOrBucketProxy };
    needs_release(&args.proxy_secret, proxy.since(), version, report);
    check_insecure(args, location, report);
    if let Some(verify) = args.verify.get() {
        match location.kind {
            SourceKind::Git => check_git_signatures(args, verify, version, report),
            SourceKind::Oci => check_artifact_signatures(verify, version, report),
            SourceKind::Bucket => conflict(&args.verify, "Flux cannot verify a bucket. Remove it.", report),
        }
    }

    let folders = args.sparse_checkout.strings();
    if folders.is_empty() {
        return;
    }
    if !is_git {
        return conflict(
            &args.sparse_checkout,
            "it needs sync.url to be a Git URL. Use sync.ignore in its place.",
            report,
        );
    }
    needs_release(&args.sparse_checkout, Feature::SparseCheckout.since(), version, report);
    if args.recurse_submodules.is_true() {
        conflict(
            &args.sparse_checkout,
            "with it Flux fetches no submodules. Remove sync.recurse_submodules, or use sync.ignore.",
            report,
        );
    }
    let path = args.path.value();
    let meets_path = folders.iter().any(|folder| is_within(&path, folder) || is_within(folder, &path));
    if !meets_path && args.path.is_wholly_known() && args.sparse_checkout.is_wholly_known() {
        conflict(
            &args.sparse_checkout,
            "it leaves out sync.path, so there would be nothing to apply. Add that folder.",
            report,
        );
    }
}

fn check_insecure(args: &SyncArgs, location: &Location, report: &Report) {
    let has_certificates =
        args.ca_certificate.is_set() || args.credentials_wo.get().is_some_and(|it| it.tls_certificate.is_set());
    let problem = match (args.insecure.get(), location.kind, location.url.scheme()) {
        (Some(true), SourceKind::Git, _) => "Git has no such switch. Use an http:// URL, or sync.ca_certificate.",
        (Some(true), SourceKind::Oci, _) if has_certificates => {
            "it turns off TLS, for which a certificate is set. Remove one of the two."
        }
        (Some(true), SourceKind::Bucket, "https") | (Some(false), SourceKind::Bucket, "http") => {
            "it contradicts the scheme of sync.url. Remove it, or change the scheme."
        }
        _ => return,
    };
    conflict(&args.insecure, problem, report);
}

fn check_git_signatures(args: &SyncArgs, verify: &VerifyArgs, version: Option<&Version>, report: &Report) {
    needs_release(&args.verify, Feature::GitVerification.since(), version, report);
    needs_keys(verify, report);
    if verify.provider.is_set() {
        conflict(
            &verify.provider,
            "it is only for an oci:// URL. Remove it; the keys tell how Git was signed.",
            report,
        );
    }
    let names_no_tag = args.r#ref.is_wholly_known() && !args.r#ref.value().starts_with("refs/tags/");
    if verify.mode.value().starts_with("Tag") && names_no_tag && args.tag.is_unset() && args.semver.is_unset() {
        conflict(&verify.mode, "there is no tag to verify. Set sync.tag or sync.semver, or use HEAD.", report);
    }
}

fn check_artifact_signatures(verify: &VerifyArgs, version: Option<&Version>, report: &Report) {
    if verify.mode.is_set() {
        conflict(&verify.mode, "it is only for a Git URL. Remove it.", report);
    }
    if verify.provider.text() == Some("notation") {
        needs_release(&verify.provider, Feature::Notation.since(), version, report);
        needs_keys(verify, report);
    }
}

fn needs_keys(verify: &VerifyArgs, report: &Report) {
    if verify.secret.is_unset() {
        report.add(
            verify.secret.error("Missing argument", "Flux needs the trusted keys. Name the Secret that has them."),
        );
    }
}

fn conflict<T>(field: &Field<T>, problem: &str, report: &Report) {
    report.add(field.error("Conflicting arguments", problem));
}

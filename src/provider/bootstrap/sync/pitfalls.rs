//! Arguments that the cluster accepts, and on which source-controller then fails or does something else than is meant.
//! They only warn, since a patch or the controller's own settings may make up for them.

use super::{Credentials, SyncArgs};
use crate::{
    flux::{
        Feature, Version,
        sync::{Location, SourceKind},
    },
    ssh,
    terraform::{Field, Report},
};

const SHA_1_DIGITS: usize = 40;

struct Checker<'a> {
    args: &'a SyncArgs,
    credentials: &'a Credentials<'a>,
    location: &'a Location,
    version: Option<&'a Version>,
    report: &'a Report,
}

pub(super) fn warn(
    args: &SyncArgs,
    credentials: &Credentials,
    location: &Location,
    version: Option<&Version>,
    report: &Report,
) {
    let checker = Checker { args, credentials, location, version, report };
    match location.kind {
        SourceKind::Git if location.is_ssh() => checker.git_over_ssh(),
        SourceKind::Git => checker.git_over_http(),
        SourceKind::Oci => checker.registry(),
        SourceKind::Bucket => checker.bucket(),
    }
    if args.commit.text().is_some_and(|commit| commit.len() < SHA_1_DIGITS) {
        checker.warn(&args.commit, "Flux cannot resolve a short hash. Give all of it.");
    }
}

impl Checker<'_> {
    fn git_over_ssh(&self) {
        let (url, key) = (&self.location.url, &self.credentials.given().ssh_private_key);
        if url.path().starts_with("/~/") {
            self.warn(&self.args.url, "Flux does not expand ~. Give the repository's absolute path.");
        }
        let capitalised = url.host_str().filter(|host| *host != host.to_lowercase());
        if capitalised.zip(self.args.known_hosts.text()).is_some_and(|(host, known)| !known.contains(host)) {
            self.warn(&self.args.url, "Flux looks its host up in known_hosts by exact case. Write it in lower case.");
        }
        if let Some(problem) = key.text().and_then(ssh::why_flux_cannot_read) {
            self.warn(key, problem);
        }
    }

    fn git_over_http(&self) {
        let (args, url, app) = (self.args, &self.location.url, self.credentials.app());
        let has_token =
            self.credentials.given().bearer_token.is_set() || app.private_key.is_set() || self.uses("azure");
        if has_token && !url.username().is_empty() {
            self.warn(&args.url, "Flux may try to sign in as the user in it, and not with the token. Remove the user.");
        }
        if self.uses("aws") && !self.host().starts_with("git-codecommit") {
            self.warn(&args.provider, "for Git, Flux takes aws only with a URL of CodeCommit. Change one of the two.");
        }
        for id in [&app.id, &app.installation_id] {
            if id.text().is_some_and(|text| text.parse::<u64>().is_err()) {
                self.warn(id, "Flux takes only a number here, and no client ID or line break. Give the digits alone.");
            }
        }
        for certificate in self.certificates() {
            if args.recurse_submodules.is_true() {
                self.warn(certificate, "Flux fetches submodules without it. Keep them on a host that needs none.");
            }
            if app.base_url.is_set() {
                self.warn_before(Feature::GitHubAppCertificates, certificate, "asks for the app's token without it");
            }
        }
    }

    fn registry(&self) {
        let (url, authority) = (&self.location.url, self.location.authority());
        if (!authority.contains(['.', ':']) && authority != "localhost") || url.path().trim_matches('/').is_empty() {
            let problem = "Flux takes it for a repository on Docker Hub. Give a host with a dot or a port, and a path.";
            self.warn(&self.args.url, problem);
        }
        if !url.username().is_empty() || url.path() != url.path().to_lowercase() {
            self.warn(&self.args.url, "Flux takes no user in it, and no capital in its path. Remove them.");
        }
    }

    fn bucket(&self) {
        let url = &self.location.url;
        for certificate in self.certificates() {
            if self.uses("azure") || self.uses("gcp") {
                self.warn(certificate, "Flux uses it only for a bucket that speaks S3. Remove it.");
            } else if url.domain().is_none() && url.port().is_some() {
                self.warn_before(
                    Feature::BucketCertificatesByAddress,
                    certificate,
                    "cannot use it with an IP address and a port",
                );
            }
        }
    }

    fn certificates(&self) -> impl Iterator<Item = &Field<String>> {
        [&self.args.ca_certificate, &self.credentials.given().tls_certificate].into_iter().filter(|it| it.is_set())
    }

    fn host(&self) -> &str {
        self.location.url.host_str().unwrap_or_default()
    }

    fn uses(&self, provider: &str) -> bool {
        self.args.provider.text() == Some(provider)
    }

    fn warn_before(&self, feature: Feature, field: &Field<String>, problem: &str) {
        if self.version.is_some_and(|version| !version.has(feature.since())) {
            self.warn(field, &format!("before {}, Flux {problem}. Raise version.", feature.since()));
        }
    }

    fn warn(&self, field: &Field<String>, problem: &str) {
        self.report.add(field.error("Flux may not be able to sync", problem).into_warning());
    }
}

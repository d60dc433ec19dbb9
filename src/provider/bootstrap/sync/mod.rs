//! The `sync` argument: its schema, and its typed form.

mod fetching;
mod pitfalls;
mod rules;
#[cfg(test)]
mod tests;

pub(super) use rules::check;

use crate::{
    flux::sync::{Access, Applying, Location, SignIn, SourceKind, Sync, from_root},
    git,
    provider::checks,
    ssh::{self, Key},
    terraform::{Block, Diagnostic, Field, List, Map, Report, Value, attributes, optional, required},
};

attributes! {
    pub(super) struct SyncArgs {
        /// Give a Git URL (`https://`, `ssh://` or `git@host:path`), an `oci://` repository, or with `bucket` an
        /// endpoint.
        url: String = required(),
        /// Flux syncs from the bucket of this name, at the endpoint in `url`.
        bucket: String = optional(),
        /// Flux follows this Git branch. The default is `main`.
        branch: String = optional().check(git::check_branch),
        /// Flux follows this Git or OCI tag. The default for OCI is `latest`.
        tag: String = optional().check(git::check_tag),
        /// Flux follows the newest Git or OCI tag in this range of versions.
        semver: String = optional(),
        /// Flux stays on this Git commit, whose hash must be whole.
        commit: String = optional(),
        /// Flux follows the Git reference with this full name, such as `refs/pull/42/head`.
        r#ref: String = optional().check(check_reference),
        /// Flux stays on the OCI artifact with this digest, written as `sha256:…`.
        digest: String = optional(),
        /// Flux applies this folder of the source. Without it, Flux applies the whole source.
        path: String = optional(),
        /// The source and the Kustomization have this name. The default is the namespace's.
        name: String = optional().check(checks::dns_label),
        /// Flux checks the source this often. The default is `1m0s`.
        interval: String = optional().check(checks::duration),
        /// Flux deletes the objects that leave the source, unless this is `false`.
        prune: bool = optional(),
        /// Flux signs in with its controller's identity in this cloud, and needs no Secret. `credentials_wo.github_app`
        /// implies `github`.
        provider: String = optional().one_of(&["generic", "aws", "azure", "gcp", "github"]),
        /// Set this to `true` to have Flux fetch a Git repository's submodules too.
        recurse_submodules: bool = optional(),
        /// Have Flux refuse a commit, a tag or an artifact that no trusted key has signed.
        verify: VerifyArgs = optional(),
        /// Flux keeps only these folders of a Git repository, which must cover `path`. This needs Flux 2.6.
        sparse_checkout: List<String> = optional().check(check_folder),
        /// Flux leaves out the files that match these rules, written as in `.gitignore`. They replace its default
        /// exclusions.
        ignore: String = optional(),
        /// Name a Secret with the `address`, and perhaps the `username` and `password`, of a proxy for this source.
        proxy_secret: String = optional().check(checks::dns_name),
        /// The bucket is in this region of its cloud.
        region: String = optional(),
        /// Set this to `true` to have Flux reach a registry or a bucket over plain HTTP.
        insecure: bool = optional(),
        /// One fetch of the source may take this long. The default is Flux's own, `60s`.
        timeout: String = optional().check(checks::duration),
        /// Give the Git host's SSH keys, as `ssh-keyscan` prints them.
        known_hosts: String = optional().check(ssh::check_known_hosts),
        /// Flux trusts the certificates in this PEM text for the source.
        ca_certificate: String = optional().check(checks::certificate),
        /// Flux decrypts SOPS files with the keys in the Secret of this name, such as one of `secrets_wo`.
        decryption_secret: String = optional().check(checks::dns_name),
        /// These values replace `${name}` in what the root Kustomization applies. They are stored in state.
        substitutions: Map<String> = optional(),
        /// Flux signs in with the Secret of this name, which the provider never writes or deletes.
        existing_secret: String = optional().check(checks::dns_name),
        /// Tune the runs of the root Kustomization.
        kustomization: KustomizationArgs = optional(),
        /// The Secret that `credentials_wo` makes has this name. The default is the sync's `name`.
        secret_name: String = optional().check(checks::dns_label),
        /// Give one way for Flux to sign in to the source. It is kept in a Secret, and never in state or a plan.
        credentials_wo: CredentialsArgs = optional().write_only(),
    }
}

attributes! {
    pub(super) struct KustomizationArgs {
        /// Flux applies the source again this often, even if it has not changed. The default is `10m0s`.
        interval: String = optional().check(checks::duration),
        /// Flux tries again this long after a run that has failed. The default is `interval`.
        retry_interval: String = optional().check(checks::duration),
        /// One run, with its health checks, may take this long. Flux's default is a little less than `interval`.
        timeout: String = optional().check(checks::duration),
        /// Set this to `true` to have the root be ready only once all that it has applied is healthy.
        wait: bool = optional(),
    }
}

attributes! {
    pub(super) struct CredentialsArgs {
        /// Flux signs in to a registry, or to Git over HTTPS, as this user. The default for Git is the URL's user, or
        /// else `git`.
        username: String = optional(),
        /// Flux signs in with this password or access token.
        password: String = optional(),
        /// Flux sends this to the Git host as a bearer token. GitHub and GitLab want a `password` instead.
        bearer_token: String = optional(),
        /// Flux signs in with this private key, in OpenSSH or PEM form. It needs `sync.known_hosts`.
        ssh_private_key: String = optional(),
        /// This passphrase unlocks `ssh_private_key`.
        ssh_passphrase: String = optional(),
        /// Flux shows the source this client certificate, in PEM.
        tls_certificate: String = optional().check(checks::certificate),
        /// Give the private key of `tls_certificate`, in PEM.
        tls_key: String = optional().check(checks::private_key),
        /// Flux signs in to a bucket with this access key.
        access_key: String = optional(),
        /// Give the secret key that goes with `access_key`.
        secret_key: String = optional(),
        /// Flux signs in to GitHub as this app, which needs Flux 2.5.
        github_app: GitHubAppArgs = optional(),
    }
}

attributes! {
    pub(super) struct GitHubAppArgs {
        /// Give the GitHub App's numeric ID.
        id: String = optional(),
        /// Give the numeric ID of the app's installation.
        installation_id: String = optional(),
        /// Name the organisation or user on which the app is installed. It replaces `installation_id`, and needs Flux
        /// 2.8.
        installation_owner: String = optional(),
        /// Give the GitHub App's private key, in PEM.
        private_key: String = optional().check(checks::private_key),
        /// Give the URL of the API, if the host is a GitHub Enterprise Server.
        base_url: String = optional(),
    }
}

impl SyncArgs {
    /// For arguments that are known and have passed [`check`].
    pub(super) fn parse(&self, namespace: &str) -> Result<Sync, Diagnostic> {
        let location = self.location()?;
        let credentials = Credentials::of(self);
        Ok(Sync {
            namespace: namespace.to_owned(),
            name: self.name.text().unwrap_or(namespace).to_owned(),
            reference: self.reference(),
            path: self.path.value(),
            interval: self.interval.text().unwrap_or("1m0s").to_owned(),
            prune: self.prune.get() != Some(&false),
            provider: self.provider.owned(),
            recurse_submodules: self.recurse_submodules.is_true(),
            decryption_secret: self.decryption_secret.owned(),
            substitutions: self.substitutions.to_map(),
            access: Access {
                sign_in: self.sign_in(&credentials, &location)?,
                ca_certificate: self.ca_certificate.owned(),
                client_certificate: credentials
                    .given()
                    .tls_certificate
                    .owned()
                    .zip(credentials.given().tls_key.owned()),
            },
            secret_name: self.secret_name.text().or(self.name.text()).unwrap_or(namespace).to_owned(),
            fetching: self.fetching(),
            applying: self.kustomization.get().map_or_else(Applying::default, |it| Applying {
                interval: it.interval.owned(),
                retry_interval: it.retry_interval.owned(),
                timeout: it.timeout.owned(),
                wait: it.wait.get().copied(),
            }),
            location,
        })
    }

    /// A misspelt `path` reaches us as none, and would have Flux apply every cluster's folder to this one.
    pub(super) fn warn_of_whole_repository(&self, before: Option<&Self>, report: &Report) {
        let is_oci = self.url.text().is_some_and(|url| url.starts_with("oci://"));
        let was_so = before.is_some_and(|before| before.path.is_unset());
        if self.path.is_unset() && self.bucket.is_unset() && !is_oci && !was_so {
            let detail = "it is not set, so Flux applies every folder of the repository. If you have set it, check its \
                          spelling. If this is meant, say so with path = \"./\".";
            report.add(self.path.error("Flux will sync the whole repository", detail).into_warning());
        }
    }

    fn location(&self) -> Result<Location, Diagnostic> {
        let url = self.url.value();
        let is_plain_endpoint = self.insecure.is_true() && self.bucket.is_set() && !url.contains("://");
        Location::parse(&if is_plain_endpoint { format!("http://{}", url.trim()) } else { url }, self.bucket.text())
            .map_err(|error| self.url.error("Invalid URL", error.describe("credentials_wo")))
    }

    /// One that is not known yet is still a tag, say, and so no branch.
    fn reference(&self) -> Option<(&'static str, String)> {
        let given = self.references().into_iter().find(|(_, field)| field.text().is_some() || !field.is_wholly_known());
        given.map(|(name, field)| (name, field.value()))
    }

    fn references(&self) -> [(&'static str, &Field<String>); 6] {
        [
            ("branch", &self.branch),
            ("tag", &self.tag),
            ("semver", &self.semver),
            ("commit", &self.commit),
            ("digest", &self.digest),
            ("name", &self.r#ref),
        ]
    }

    fn sign_in(&self, credentials: &Credentials, location: &Location) -> Result<SignIn, Diagnostic> {
        let (given, app) = (credentials.given(), credentials.app());
        if let Some(name) = self.existing_secret.owned() {
            return Ok(SignIn::Existing(name));
        }
        if let Some(key) = ssh_key(given)? {
            return Ok(SignIn::Ssh {
                private_key: given.ssh_private_key.value(),
                public_key: key.public_line(),
                passphrase: given.ssh_passphrase.owned(),
                known_hosts: self.known_hosts.value(),
            });
        }
        if let Some(password) = given.password.owned() {
            let in_url = location.user().filter(|_| location.kind == SourceKind::Git);
            return Ok(SignIn::Basic { username: given.username.owned().or(in_url).unwrap_or("git".into()), password });
        }
        if let Some(token) = given.bearer_token.owned() {
            return Ok(SignIn::Bearer(token));
        }
        if let Some(private_key) = app.private_key.owned() {
            return Ok(SignIn::GitHubApp {
                id: app.id.value(),
                installation_id: app.installation_id.owned(),
                installation_owner: app.installation_owner.owned(),
                private_key,
                base_url: app.base_url.owned(),
            });
        }
        if let Some(access_key) = given.access_key.owned() {
            return Ok(SignIn::BucketKeys { access_key, secret_key: given.secret_key.value() });
        }
        Ok(SignIn::None)
    }
}

/// `credentials_wo`, with each field in its place even where the object around it is null or unknown.
struct Credentials<'a> {
    args: &'a SyncArgs,
    absent: CredentialsArgs,
    absent_app: GitHubAppArgs,
}

impl<'a> Credentials<'a> {
    fn of(args: &'a SyncArgs) -> Self {
        let stand_in = |is_known| if is_known { Value::Null } else { Value::Unknown };
        let absent =
            CredentialsArgs::read_at(&stand_in(args.credentials_wo.is_wholly_known()), args.credentials_wo.path());
        let app = &args.credentials_wo.get().unwrap_or(&absent).github_app;
        let absent_app = GitHubAppArgs::read_at(&stand_in(app.is_wholly_known()), app.path());
        Self { args, absent, absent_app }
    }

    fn given(&self) -> &CredentialsArgs {
        self.args.credentials_wo.get().unwrap_or(&self.absent)
    }

    fn app(&self) -> &GitHubAppArgs {
        self.given().github_app.get().unwrap_or(&self.absent_app)
    }
}

fn ssh_key(given: &CredentialsArgs) -> Result<Option<Key>, Diagnostic> {
    let text = given.ssh_private_key.text().filter(|_| given.ssh_passphrase.is_wholly_known());
    let key = text.map(|text| Key::parse(text, given.ssh_passphrase.text()));
    key.transpose().map_err(|problem| given.ssh_private_key.error("Invalid SSH key", problem))
}

attributes! {
    pub(in crate::provider::bootstrap) struct VerifyArgs {
        /// Name the tool that has signed an OCI artifact; Git has no such choice. The default is `cosign`.
        provider: String = optional().one_of(&["cosign", "notation"]),
        /// Name the Secret with the trusted public keys, such as one of `secrets_wo`. Only `cosign` can do without.
        secret: String = optional().check(checks::dns_name),
        /// Choose what must be signed in a Git repository: the commit, the tag, or both. The default is `HEAD`.
        mode: String = optional().one_of(&["HEAD", "head", "Tag", "TagAndHEAD"]),
    }
}

fn check_reference(name: &str) -> Result<(), String> {
    let is_valid = name.starts_with("refs/") && !name.contains('\0') && git2::Reference::is_valid_name(name);
    is_valid.then_some(()).ok_or_else(|| {
        format!(
            "{name:?} is not a reference's full name. Write one as refs/heads/main, or use sync.branch or sync.tag."
        )
    })
}

fn check_folder(folder: &str) -> Result<(), String> {
    let plain = from_root(folder);
    let is_valid = !plain.is_empty() && !plain.contains(['*', '\n']) && !plain.split('/').any(|part| part == "..");
    is_valid.then_some(()).ok_or_else(|| {
        format!(
            "{folder:?} is not a folder below the repository's root. Give one such as clusters/eu, with no pattern."
        )
    })
}

//! The provider's `git` settings, which only `flux_bootstrap_git` uses.

use std::sync::Arc;

use super::checks::{self, conflict, needs};
use crate::{
    flux::sync::{Access, Location, SignIn, SourceKind},
    git::{self, Branch, Remote, Signer, Snapshot},
    home, input, installation, mask,
    ssh::{self, Host, Key},
    terraform::{Diagnostic, Field, List, Report, attributes, optional, required},
};

attributes! {
    pub(super) struct GitArgs {
        /// Flux's files are committed to the repository at this `https://` or `ssh://` URL.
        url: String = required(),
        /// Flux's files are committed to this branch, which is made if it is missing. The default is `main`.
        branch: String = optional().check(git::check_branch),
        /// The provider's commits have this author. The default is `Flux`.
        author_name: String = optional().check(git::check_author),
        /// The provider's commits have this address as their author's.
        author_email: String = optional().check(git::check_author),
        /// This text is added to the message of each commit.
        commit_message_appendix: String = optional().check(git::check_message),
        /// Commits are signed with a key from the file at this path, as `gpg --export-secret-keys` writes it.
        gpg_key_ring: String = optional(),
        /// Commits are signed with this key of `gpg_key_ring`. The default is the ring's first.
        gpg_key_id: String = optional(),
        /// This passphrase unlocks the OpenPGP key that signs commits.
        gpg_passphrase: String = optional().sensitive(),
        /// Commits are signed with this SSH private key.
        ssh_signing_key: String = optional().sensitive(),
        /// This passphrase unlocks `ssh_signing_key`.
        ssh_signing_passphrase: String = optional().sensitive(),
        /// These settings sign in to a repository with an `https://` URL.
        http: HttpArgs = optional(),
        /// These settings sign in to a repository with an `ssh://` URL.
        ssh: SshArgs = optional(),
    }
}

attributes! {
    pub(super) struct HttpArgs {
        /// Sign in to the Git host as this user. The default is `git`.
        username: String = optional(),
        /// Sign in to the Git host with this password or access token.
        password: String = optional().sensitive(),
        /// The certificates in this PEM text are trusted for the Git host, beside the system's.
        certificate_authority: String = optional().check(checks::certificate),
        /// Set this to `true` to allow an `http://` URL, over which the password goes unencrypted.
        allow_insecure_http: bool = optional(),
    }
}

attributes! {
    pub(super) struct SshArgs {
        /// Sign in to the Git host as this user. The default is the URL's user, or else `git`.
        username: String = optional(),
        /// This passphrase unlocks `private_key`.
        password: String = optional().sensitive(),
        /// Sign in to the Git host with this private key, in OpenSSH or PEM form.
        private_key: String = optional().sensitive(),
        /// These host key algorithms are offered to the Git host, in this order.
        hostkey_algos: List<String> = optional(),
        /// Give the Git host's keys, as `ssh-keyscan` prints them. Without them, the keys that the cluster's Secret
        /// trusts stay pinned. Only a first install trusts what the host shows.
        known_hosts: String = optional().check(ssh::check_known_hosts),
    }
}

/// The branch as we reach it, and as Flux is to.
pub(super) struct Repository {
    pub branch: Branch,
    pub location: Location,
    pub access: Access,
    pub appendix: Option<String>,
}

impl Repository {
    /// `fetched` is the commit that the objects were built from, if any were.
    pub(super) fn for_commit(self, subject: &str, fetched: Option<Snapshot>) -> installation::Repository {
        let appendix = self.appendix.map(|text| format!("\n{}\n", text.trim()));
        let message = format!("{subject}\n{}", appendix.unwrap_or_default());
        installation::Repository { branch: self.branch, message, fetched: fetched.map(Arc::new) }
    }
}

impl GitArgs {
    pub(super) fn validate(&self, report: &Report) {
        conflict(&self.http, &self.ssh, report);
        conflict(&self.gpg_key_ring, &self.ssh_signing_key, report);
        needs(&self.gpg_key_id, &self.gpg_key_ring, report);
        if let Some(key) = self.ssh.get().map(|ssh| &ssh.private_key)
            && let Some(problem) = key.text().and_then(ssh::why_flux_cannot_read)
        {
            report.add(key.error("Flux may not be able to sync", problem).into_warning());
        }
        let Some(location) = self.url.is_set().then(|| report.check(self.location())).flatten() else { return };
        let allows_http = self.http.get().is_some_and(|http| http.allow_insecure_http.is_true());
        let has_no_key = self.ssh.is_unset() || self.ssh.get().is_some_and(|ssh| ssh.private_key.is_unset());
        let problem = match location.url.scheme() {
            "http" if !allows_http && self.http.is_wholly_known() => {
                "it is not encrypted. Use https://, or set git.http.allow_insecure_http."
            }
            "ssh" if has_no_key => "SSH needs git.ssh.private_key. Set it.",
            "http" | "https" if self.ssh.is_set() => "git.ssh needs an ssh:// URL. Change one of the two.",
            _ => return,
        };
        report.add(self.url.error("Conflicting arguments", problem));
    }

    /// Gives the SSH host, unless the settings pin its keys.
    pub(super) fn unpinned_host(&self) -> Option<Host> {
        let location = self.location().ok().filter(Location::is_ssh)?;
        self.ssh.get().filter(|ssh| ssh.known_hosts.is_unset()).and(Host::of(&location.url))
    }

    /// Asks an SSH host for its keys if neither the settings nor `trusted` give any.
    pub(super) async fn repository(&self, trusted: Option<String>) -> Result<Repository, Diagnostic> {
        self.remember_secrets();
        let mut location = self.location()?;
        let (remote, access) = match (self.ssh.get(), Host::of(&location.url)) {
            (Some(args), Some(host)) if location.is_ssh() => over_ssh(args, host, trusted, &mut location).await?,
            _ => self.over_http(&location),
        };
        let branch = Branch {
            remote,
            name: self.branch.text().unwrap_or("main").to_owned(),
            author_name: self.author_name.text().unwrap_or("Flux").trim().to_owned(),
            author_email: self.author_email.text().unwrap_or("flux@localhost").trim().to_owned(),
            signer: self.signer().await?,
        };
        Ok(Repository { branch, location, access, appendix: self.commit_message_appendix.owned() })
    }

    /// Gives the repository and the branch, which may be known while the credentials are not.
    pub(super) fn known_place(&self) -> Option<(Location, String)> {
        let location = self.location().ok().filter(|_| self.branch.is_wholly_known())?;
        Some((location, self.branch.text().unwrap_or("main").to_owned()))
    }

    fn remember_secrets(&self) {
        let mut secrets = vec![&self.gpg_passphrase, &self.ssh_signing_key, &self.ssh_signing_passphrase];
        secrets
            .extend(self.http.get().map(|http| if http.password.is_set() { &http.password } else { &http.username }));
        secrets.extend(self.ssh.get().into_iter().flat_map(|ssh| [&ssh.password, &ssh.private_key]));
        secrets.into_iter().filter_map(Field::text).for_each(mask::remember);
    }

    fn location(&self) -> Result<Location, Diagnostic> {
        let problem = match Location::parse(&self.url.value(), None) {
            Ok(location) if location.kind == SourceKind::Git => return Ok(location),
            Ok(_) => "it is not a Git URL. Use https:// or ssh://.".to_owned(),
            Err(error) => error.describe("git.http"),
        };
        Err(self.url.error("Invalid URL", problem))
    }

    fn over_http(&self, location: &Location) -> (Remote, Access) {
        let http = self.http.get();
        // Some hosts take a token in the user's place, with no password.
        let given = http.filter(|it| it.username.is_set() || it.password.is_set());
        let login = given.map(|it| (it.username.text().unwrap_or("git").to_owned(), it.password.value()));
        let ca_certificate = http.and_then(|it| it.certificate_authority.owned());
        let sign_in = login.clone().map_or(SignIn::None, |(username, password)| SignIn::Basic { username, password });
        // The HTTP client would send a user in the URL as a login of its own, beside ours.
        let mut url = location.url.clone();
        if login.is_some() {
            url.set_username("").expect("a Location has a host");
        }
        let remote = Remote::Http { url, login, certificate_authority: ca_certificate.clone() };
        (remote, Access { sign_in, ca_certificate, client_certificate: None })
    }

    async fn signer(&self) -> Result<Option<Signer>, Diagnostic> {
        if self.ssh_signing_key.is_set() {
            return Ok(Some(Signer::Ssh(key(&self.ssh_signing_key, &self.ssh_signing_passphrase)?)));
        }
        let Some(path) = self.gpg_key_ring.text() else { return Ok(None) };
        // Not quoted: people give the key itself where its path belongs.
        let ring = input::file(home::expand(path), input::LARGEST).await.map_err(|error| {
            self.gpg_key_ring.error("Cannot read the key ring", format!("{error}. Give the file's path."))
        })?;
        Ok(Some(Signer::OpenPgp { ring, key_id: self.gpg_key_id.owned(), passphrase: self.gpg_passphrase.value() }))
    }
}

async fn over_ssh(
    args: &SshArgs,
    host: Host,
    trusted: Option<String>,
    location: &mut Location,
) -> Result<(Remote, Access), Diagnostic> {
    let user = args.username.owned().or(location.user()).unwrap_or("git".into());
    location
        .url
        .set_username(&user)
        .map_err(|()| args.username.error("Invalid user", "it does not fit in git.url. Check both."))?;
    let known_hosts = match args.known_hosts.owned().or(trusted) {
        Some(pinned) => pinned,
        None => ssh::scan(&host)
            .await
            .map_err(|problem| Diagnostic::error("Cannot reach the Git server", format!("git.url: {problem}.")))?,
    };
    let key = key(&args.private_key, &args.password)?;
    let sign_in = SignIn::Ssh {
        private_key: args.private_key.value(),
        public_key: key.public_line(),
        passphrase: args.password.owned(),
        known_hosts: known_hosts.clone(),
    };
    let path = percent_encoding::percent_decode_str(location.url.path()).decode_utf8_lossy();
    let path = path.strip_prefix("/~").map_or(path.to_string(), |rest| format!("~{rest}"));
    let login = ssh::Login { host, user, key, known_hosts, algorithms: args.hostkey_algos.strings() };
    Ok((Remote::Ssh { login, path }, Access { sign_in, ..Access::default() }))
}

fn key(text: &Field<String>, passphrase: &Field<String>) -> Result<Box<Key>, Diagnostic> {
    Key::parse(&text.value(), passphrase.text()).map(Box::new).map_err(|problem| text.error("Invalid SSH key", problem))
}

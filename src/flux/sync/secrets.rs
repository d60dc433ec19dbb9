//! The Secrets through which a source signs in.

use super::{
    SourceKind, Sync,
    access::{REGISTRY_LOGIN, SignIn, registry_login, secret},
};
use crate::manifest::Object;

impl Sync {
    pub fn secrets(&self) -> Vec<Object> {
        let (mut data, tls) = (self.sign_in_data(), self.tls_data());
        let kind = match (&self.access.sign_in, self.location.kind) {
            (SignIn::Basic { .. }, SourceKind::Oci) => Some(REGISTRY_LOGIN),
            (SignIn::GitHubApp { .. }, _) => Some("Opaque"),
            _ => None,
        };
        let mut secrets = Vec::new();
        match self.secret_names().1 {
            Some(name) => {
                let kind = if self.access.client_certificate.is_some() { "kubernetes.io/tls" } else { "Opaque" };
                secrets.push(secret(&self.namespace, &name, Some(kind), tls));
            }
            None => data.extend(tls),
        }
        secrets.extend((!data.is_empty()).then(|| secret(&self.namespace, &self.secret_name, kind, data)));
        secrets
    }

    /// For `secretRef` and for `certSecretRef`. Git keeps its certificates with its credentials.
    pub(super) fn secret_names(&self) -> (Option<String>, Option<String>) {
        let (has_tls, is_git) = (!self.tls_data().is_empty(), self.location.kind == SourceKind::Git);
        let secret = match &self.access.sign_in {
            SignIn::Existing(name) => Some(name.clone()),
            SignIn::None if !(has_tls && is_git) => None,
            _ => Some(self.secret_name.clone()),
        };
        (secret, (has_tls && !is_git).then(|| format!("{}-tls", self.secret_name)))
    }

    /// An existing Secret must have all the keys of one of these sets, if there are any.
    pub fn usable_keys(&self) -> &'static [&'static [&'static str]] {
        match (self.location.kind, self.provider.as_deref()) {
            (SourceKind::Git, _) if self.location.is_ssh() => &[&["identity", "known_hosts"]],
            (SourceKind::Git, Some("github")) => &[&["githubAppID", "githubAppPrivateKey"]],
            (SourceKind::Git, Some("azure" | "aws")) => &[],
            // A token may stand in the user's place, and the user may be in the URL.
            (SourceKind::Git, _) if self.location.user().is_some() => {
                &[&["password"], &["username"], &["tls.crt", "tls.key"], &["ca.crt"], &["caFile"], &["bearerToken"]]
            }
            (SourceKind::Git, _) => &[
                &["username", "password"],
                &["bearerToken"],
                &["tls.crt", "tls.key"],
                &["ca.crt"],
                &["caFile"],
                &["username"],
            ],
            (SourceKind::Oci, _) => &[&[".dockerconfigjson"], &[".dockercfg"]],
            (SourceKind::Bucket, Some("gcp")) => &[&["serviceaccount"]],
            (SourceKind::Bucket, Some("azure")) => &[&["accountKey"], &["sasKey"], &["clientId"]],
            (SourceKind::Bucket, _) => &[&["accesskey", "secretkey"]],
        }
    }

    fn sign_in_data(&self) -> Vec<(&'static str, String)> {
        let pairs = |pairs: &[(&'static str, Option<&String>)]| {
            pairs.iter().filter_map(|(key, value)| Some((*key, value.cloned()?))).collect()
        };
        match &self.access.sign_in {
            SignIn::None | SignIn::Existing(_) => Vec::new(),
            SignIn::Basic { username, password } if self.location.kind == SourceKind::Oci => {
                // Flux looks a login for Docker Hub up under its long name.
                let registry = match self.location.authority() {
                    "docker.io" => "index.docker.io",
                    other => other,
                };
                vec![registry_login(registry, username, password)]
            }
            SignIn::Basic { username, password } => {
                pairs(&[("username", Some(username)), ("password", Some(password))])
            }
            SignIn::Bearer(token) => pairs(&[("bearerToken", Some(token))]),
            SignIn::Ssh { private_key, public_key, passphrase, known_hosts } => pairs(&[
                ("identity", Some(private_key)),
                ("identity.pub", Some(&format!("{public_key}\n"))),
                ("known_hosts", Some(known_hosts)),
                ("password", passphrase.as_ref()),
            ]),
            SignIn::GitHubApp { id, installation_id, installation_owner, private_key, base_url } => pairs(&[
                ("githubAppID", Some(id)),
                ("githubAppInstallationID", installation_id.as_ref()),
                ("githubAppInstallationOwner", installation_owner.as_ref()),
                ("githubAppPrivateKey", Some(private_key)),
                ("githubAppBaseURL", base_url.as_ref()),
            ]),
            SignIn::BucketKeys { access_key, secret_key } => {
                pairs(&[("accesskey", Some(access_key)), ("secretkey", Some(secret_key))])
            }
        }
    }

    fn tls_data(&self) -> Vec<(&'static str, String)> {
        let (certificate, key) = self.access.client_certificate.clone().unzip();
        let all = [("ca.crt", self.access.ca_certificate.clone()), ("tls.crt", certificate), ("tls.key", key)];
        all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }
}

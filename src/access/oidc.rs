//! A kubeconfig's `oidc` auth-provider. An issuer may accept each refresh token only once, so the new tokens are
//! saved in the kubeconfig, as kubectl saves them. kube keeps them only in memory.

use std::{collections::HashMap, fs, io, path::Path, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tower::BoxError;

use super::{
    Error, Settings,
    credentials::{Credentials, bearer},
    endpoint::data_or_file,
    kubeconfig,
};
use crate::{home, input, mask, tcp, trust, words::causes};

/// A token counts as expired this much early, so that it does not expire on its way.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_REQUEST: Duration = Duration::from_secs(20);

/// Several clusters may share a user, whose refresh token only one of them may spend.
static REFRESHING: Mutex<()> = Mutex::const_new(());

/// The `config` of the auth-provider.
type Config = HashMap<String, String>;

pub(super) struct Oidc {
    settings: Settings,
    /// These are newer than the kubeconfig's, since they could not be saved.
    unsaved: Mutex<Option<Tokens>>,
}

#[derive(Clone, Deserialize)]
struct Tokens {
    id_token: String,
    refresh_token: Option<String>,
}

impl Oidc {
    pub(super) fn new(settings: &Settings) -> Self {
        Self { settings: settings.clone(), unsaved: Mutex::default() }
    }

    /// It reads the kubeconfig each time, since kubectl or another cluster's connection may have renewed the tokens.
    pub(super) async fn credentials(&self) -> Result<Credentials, Error> {
        let (_turn, mut unsaved) = (REFRESHING.lock().await, self.unsaved.lock().await);
        let config = kubeconfig::select(&self.settings).await?.1.auth_provider.map(|it| it.config).unwrap_or_default();
        config.iter().filter(|(name, _)| mask::names_a_secret(name)).for_each(|(_, value)| mask::remember(value));
        let stored = Tokens {
            id_token: config.get("id-token").cloned().unwrap_or_default(),
            refresh_token: config.get("refresh-token").cloned(),
        };
        let (mut tokens, mut warning) = (unsaved.clone().unwrap_or(stored.clone()), None);
        if expiry(&tokens.id_token).is_none_or(|expiry| expiry <= Timestamp::now()) {
            tokens = refresh(&config, &tokens).await.map_err(|error| failed(&*error))?;
            *unsaved = None;
            if let Err(error) = self.save(&stored, &tokens) {
                warning = Some(format!(
                    "the renewed tokens could not be saved in the kubeconfig ({error}). If the issuer accepts a \
                     refresh token only once, sign in again after this run."
                ));
                *unsaved = Some(tokens.clone());
            }
        }
        Ok(Credentials {
            authorization: Some(bearer(&tokens.id_token)?),
            certificate: None,
            expires: expiry(&tokens.id_token),
            warning,
        })
    }

    /// Only the text of the tokens changes, so each file keeps its comments and its layout.
    fn save(&self, old: &Tokens, new: &Tokens) -> io::Result<()> {
        let (Some(old_refresh), Some(new_refresh)) = (&old.refresh_token, &new.refresh_token) else { return Ok(()) };
        for path in self.settings.config_paths.iter().filter(|path| path.exists()) {
            let text = String::from_utf8(input::stored_file(path, input::LARGEST)?).map_err(io::Error::other)?;
            if let Some(renewed) = replace_token(&text, old_refresh, new_refresh) {
                return replace_file(path, &replace_token(&renewed, &old.id_token, &new.id_token).unwrap_or(renewed));
            }
        }
        Err(io::Error::other("no file has the old ones on one line"))
    }
}

fn expiry(id_token: &str) -> Option<Timestamp> {
    let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(id_token.split('.').nth(1)?).ok()?).ok()?;
    Timestamp::from_second(claims["exp"].as_f64()? as i64).ok()?.checked_sub(MARGIN).ok()
}

async fn refresh(config: &Config, old: &Tokens) -> Result<Tokens, BoxError> {
    let setting = |name: &str| config.get(name).map(String::as_str);
    let refresh_token =
        old.refresh_token.as_deref().ok_or("the ID token has expired, and there is no refresh-token")?;
    let (issuer, client_id) =
        setting("idp-issuer-url").zip(setting("client-id")).ok_or("idp-issuer-url or client-id is missing")?;
    let (client, secret) = (client(config).await?, setting("client-secret").unwrap_or_default());
    let discovery = client.get(format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')));
    let metadata: Value = input::json(discovery.send().await?).await?;
    let endpoint = metadata["token_endpoint"].as_str().ok_or("the issuer names no token_endpoint")?;

    // An issuer takes the client's secret either in a header or in the form, and does not always say which.
    let grant = [("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
    let escape = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let mut response =
        client.post(endpoint).basic_auth(escape(client_id), Some(escape(secret))).form(&grant).send().await?;
    if response.status().is_client_error() {
        let mut form = [&grant[..], &[("client_id", client_id)]].concat();
        form.extend((!secret.is_empty()).then_some(("client_secret", secret)));
        response = client.post(endpoint).form(&form).send().await?;
    }
    let mut new: Tokens = input::json(response.error_for_status()?).await.map_err(|_| "the issuer sent no id_token")?;
    new.refresh_token = new.refresh_token.filter(|token| !token.is_empty()).or(old.refresh_token.clone());
    new.refresh_token.iter().for_each(mask::remember);
    Ok(new)
}

async fn client(config: &Config) -> Result<reqwest::Client, BoxError> {
    let field = "idp-certificate-authority";
    let [data, path] = [&format!("{field}-data"), field].map(|name| config.get(name).map(String::as_str));
    let trusted = match data_or_file(data, path, field).await? {
        Some(pem) => CertificateDer::pem_slice_iter(&pem).collect::<Result<_, _>>()?,
        None => trust::system_roots(),
    };
    let tls = trust::client(trusted, false)?.with_no_client_auth();
    let builder = reqwest::Client::builder().tls_backend_preconfigured(tls);
    Ok(builder.connect_timeout(tcp::LONGEST_CONNECT).timeout(LONGEST_REQUEST).build()?)
}

/// Gives nothing unless the old token is the value of a field. The new one is quoted, so that it stays text.
fn replace_token(text: &str, old: &str, new: &str) -> Option<String> {
    let pattern = format!(r#"(?m)^([^#\n]*?-token"?:\s*)["']?{}["']?([\s,}}]|$)"#, regex::escape(old));
    let field = Regex::new(&pattern).ok().filter(|field| !old.is_empty() && field.is_match(text))?;
    Some(field.replace_all(text, |found: &Captures| format!("{}{}{}", &found[1], Value::from(new), &found[2])).into())
}

/// The file is replaced in one step, so that a run which is killed here loses no credential.
fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(path)?;
    let permissions = fs::metadata(&path)?.permissions();
    if permissions.readonly() {
        return Err(io::Error::other(format!("{} is read-only", home::shown(&path))));
    }
    let staged = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    fs::write(&staged, text)?;
    fs::set_permissions(&staged, permissions)?;
    staged.persist(path)?;
    Ok(())
}

fn failed(error: &dyn std::error::Error) -> Error {
    Error::SignIn(format!("OIDC sign-in failed: {}. Sign in again, so that the kubeconfig is renewed.", causes(error)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_replaced_only_as_a_whole_value() {
        for (text, expected) in [
            ("refresh-token: old\r\nname: old\r\n", Some("refresh-token: \"a$1\"\r\nname: old\r\n")),
            (r#"{"id-token":"x","refresh-token":"old"}"#, Some(r#"{"id-token":"x","refresh-token":"a$1"}"#)),
            ("refresh-token: older", None),
            ("# refresh-token: old", None),
            ("refresh-token: >-\n  old", None),
        ] {
            assert_eq!(replace_token(text, "old", "a$1").as_deref(), expected);
        }
    }
}

//! Signs in to a registry with what `docker login` has stored, in its file or with a credential helper.

use std::{env, io, path::PathBuf, time::Duration};

use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::{Reference, secrets::RegistryAuth};
use reqwest::header::WWW_AUTHENTICATE;
use serde_json::{Value, json};
use tokio::process::Command;
use tower::BoxError;

use crate::{
    home,
    input::{self, program},
    manifest::text,
    mask, tcp,
};

const LONGEST_LOOKUP: Duration = Duration::from_secs(30);
const LONGEST_REQUEST: Duration = Duration::from_secs(20);

/// The error says why a login may be missing. It is no reason to give up, since a public artifact needs none.
pub(super) async fn stored(reference: &Reference) -> Result<Option<DockerCredential>, String> {
    let registry = reference.registry();
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry }.to_owned();
    let folder = env::var_os("DOCKER_CONFIG").map_or_else(|| home::expand("~/.docker"), PathBuf::from);
    let unreadable = |problem: String| format!("Docker's config.json could not be read ({problem})");
    let config: Value = match input::file(folder.join("config.json"), input::LARGEST).await {
        Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| unreadable(error.to_string()))?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(unreadable(error.to_string())),
    };
    // The crate would run a helper with no limit on its time or its output, so it is shown only the file's own logins.
    let own_logins = json!({ "auths": config["auths"] }).to_string();
    let in_file = docker_credential::get_credential_from_reader(own_logins.as_bytes(), &server);
    let credential = match (text(&config["credHelpers"][&server]), in_file, text(&config["credsStore"])) {
        ("", Ok(credential), _) => credential,
        ("", Err(CredentialRetrievalError::NoCredentialConfigured), "") => return Ok(None),
        ("", Err(CredentialRetrievalError::NoCredentialConfigured), store) => from_helper(store, &server).await?,
        ("", Err(error), _) => return Err(format!("Docker's login could not be read ({error})")),
        (helper, ..) => from_helper(helper, &server).await?,
    };
    let (DockerCredential::IdentityToken(secret) | DockerCredential::UsernamePassword(_, secret)) = &credential;
    mask::remember(secret);
    Ok(Some(credential))
}

/// What a helper prints is never shown, since it may hold the secret.
async fn from_helper(helper: &str, server: &str) -> Result<DockerCredential, String> {
    let name = format!("docker-credential-{helper}");
    let output = program::run(Command::new(&name).arg("get"), server, LONGEST_LOOKUP).await;
    let output = output.map_err(|error| format!("{name} {error}"))?;
    let login: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    match (output.status.success(), text(&login["Username"]), login["Secret"].as_str()) {
        (true, "<token>", Some(token)) => Ok(DockerCredential::IdentityToken(token.into())),
        (true, user, Some(password)) => Ok(DockerCredential::UsernamePassword(user.into(), password.into())),
        _ => Err(format!("{name} gave no login")),
    }
}

/// `base` is the registry's address, with its scheme.
pub(super) async fn auth(
    credential: Option<&DockerCredential>,
    base: &str,
    repository: &str,
) -> Result<RegistryAuth, BoxError> {
    Ok(match credential {
        None => RegistryAuth::Anonymous,
        Some(DockerCredential::UsernamePassword(user, password)) => RegistryAuth::Basic(user.clone(), password.clone()),
        Some(DockerCredential::IdentityToken(token)) => exchange(token, base, repository).await?,
    })
}

/// An identity token, such as `az acr login` stores, is an OAuth refresh token for the service that the registry names.
async fn exchange(identity_token: &str, base: &str, repository: &str) -> Result<RegistryAuth, BoxError> {
    // A redirect would take the form, and the token in it, to a place that has not been checked.
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    let client = builder.connect_timeout(tcp::LONGEST_CONNECT).timeout(LONGEST_REQUEST).build()?;
    let response = client.get(format!("{base}/v2/")).send().await?;
    let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let parameter = |name: &str| challenge.split_once(&format!("{name}=\""))?.1.split('"').next();
    let Some(realm) = parameter("realm") else { return Ok(RegistryAuth::Anonymous) };
    if !realm.starts_with("https://") && !realm.starts_with(&format!("{base}/")) {
        return Err("the registry wants the login sent to another server, unencrypted".into());
    }
    let form = [
        ("grant_type", "refresh_token"),
        ("refresh_token", identity_token),
        ("client_id", env!("CARGO_PKG_NAME")),
        ("service", parameter("service").unwrap_or_default()),
        ("scope", &format!("repository:{repository}:pull")),
    ];
    let tokens: Value = input::json(client.post(realm).form(&form).send().await?).await?;
    let token =
        tokens["access_token"].as_str().or(tokens["token"].as_str()).ok_or("the registry's login gave no token")?;
    mask::remember(token);
    Ok(RegistryAuth::Bearer(token.to_owned()))
}

//! Signs in to a registry with what `docker login` has stored, in its file or with a credential helper.

use std::{
    env,
    fs::File,
    io::{self, BufReader},
    path::PathBuf,
    time::Duration,
};

use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::{Reference, secrets::RegistryAuth};
use reqwest::header::WWW_AUTHENTICATE;
use serde_json::Value;
use tower::BoxError;

use crate::{home, mask};

const LONGEST_LOOKUP: Duration = Duration::from_secs(30);
const LONGEST_REQUEST: Duration = Duration::from_secs(20);

/// The error says why a login may be missing. It is no reason to give up, since a public artifact needs none.
pub(super) async fn stored(reference: &Reference) -> Result<Option<DockerCredential>, String> {
    let registry = reference.registry();
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry }.to_owned();
    let folder = env::var_os("DOCKER_CONFIG").map_or_else(|| home::expand("~/.docker"), PathBuf::from);
    let config = match File::open(folder.join("config.json")) {
        Ok(file) => BufReader::new(file),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(format!("Docker's config.json could not be read ({error})")),
    };
    // A thread of its own, unlike the runtime's, does not hold up our exit if the helper hangs.
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || sender.send(docker_credential::get_credential_from_reader(config, &server)));
    let Ok(Ok(found)) = tokio::time::timeout(LONGEST_LOOKUP, receiver).await else {
        return Err(format!("Docker's credential helper did not answer in {LONGEST_LOOKUP:?}"));
    };
    match found {
        Ok(credential) => {
            let (DockerCredential::IdentityToken(secret) | DockerCredential::UsernamePassword(_, secret)) = &credential;
            mask::remember(secret);
            Ok(Some(credential))
        }
        Err(CredentialRetrievalError::NoCredentialConfigured) => Ok(None),
        // What a helper prints may hold the secret.
        Err(CredentialRetrievalError::HelperFailure { helper, .. }) => Err(format!("{helper} gave no login")),
        Err(error) => Err(format!("Docker's login could not be read ({error})")),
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
    let client =
        reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(LONGEST_REQUEST).build()?;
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
    let tokens: Value = client.post(realm).form(&form).send().await?.error_for_status()?.json().await?;
    let token =
        tokens["access_token"].as_str().or(tokens["token"].as_str()).ok_or("the registry's login gave no token")?;
    mask::remember(token);
    Ok(RegistryAuth::Bearer(token.to_owned()))
}

//! Manifests as an OCI artifact, such as `oci://ghcr.io/fluxcd/flux-manifests`.

use std::{sync::Arc, time::Duration};

use docker_credential::DockerCredential;
use futures::TryStreamExt;
use oci_client::{
    Client, Reference, RegistryOperation,
    client::{ClientConfig, ClientProtocol},
    errors::OciDistributionError,
    secrets::RegistryAuth,
};
use tower::BoxError;

use super::{Error, cache, location::RETRY_STEP, login, tags};
use crate::{input, retry, tcp, words::causes};

const LONGEST_PULL: Duration = Duration::from_secs(120);

type Login = Option<Arc<DockerCredential>>;

/// With neither a tag nor a digest, the tag is `version`.
pub(super) fn parse(address: &str, version: &str) -> Result<Reference, Error> {
    let full = if is_bare(address) { format!("{address}:{version}") } else { address.to_owned() };
    full.parse().map_err(|_| {
        Error::Source("write an artifact as oci://host/repository, with :tag or @sha256:… if wanted.".into())
    })
}

/// Whether the address has neither a tag nor a digest.
pub(super) fn is_bare(address: &str) -> bool {
    !address.rsplit('/').next().unwrap_or_default().contains([':', '@'])
}

pub(super) async fn tags(repository: &Reference) -> Result<Vec<String>, Error> {
    let location = format!("oci://{}/{}", repository.registry(), repository.repository());
    ask(repository, &location, |credential| all_tags(repository, credential)).await
}

/// Its one layer. The client checks the manifest against a pinned digest, and the layer against the manifest.
pub(super) async fn pull(reference: &Reference) -> Result<Vec<u8>, Error> {
    let location = format!("oci://{reference}");
    let entry = reference.digest().and_then(|_| cache::Entry::for_address(&location));
    if let Some(bytes) = entry.as_ref().and_then(cache::Entry::read) {
        return Ok(bytes);
    }
    let bytes = ask(reference, &location, |credential| layer(reference, credential)).await?;
    if bytes.len() as u64 > input::LARGEST {
        return Err(Error::TooLarge { location, limit_mib: input::LARGEST >> 20 });
    }
    entry.inspect(|entry| entry.write(&bytes));
    Ok(bytes)
}

/// Makes a request with the login that is stored for the registry, if there is one, and again after a passing fault.
async fn ask<T, F: Future<Output = Result<T, BoxError>>>(
    reference: &Reference,
    location: &str,
    request: impl Fn(Login) -> F,
) -> Result<T, Error> {
    let login = login::stored(reference).await.map(|found| found.map(Arc::new));
    let credential = login.clone().unwrap_or_default();
    let attempts = async {
        match retry::read(location, RETRY_STEP, || request(credential.clone()), transient_fault).await {
            // A login that has expired must not keep us from a public artifact.
            Err(error) if credential.is_some() => {
                retry::read(location, RETRY_STEP, || request(None), transient_fault).await.map_err(|_| error)
            }
            outcome => outcome,
        }
    };
    let outcome = tokio::time::timeout(LONGEST_PULL, attempts).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    outcome.map_err(|error| {
        let without_login = login.as_ref().err().map(|why| format!("; it was asked anonymously, since {why}"));
        Error::Unavailable { location: location.into(), cause: causes(&*error) + &without_login.unwrap_or_default() }
    })
}

fn transient_fault<T>(outcome: &Result<T, BoxError>) -> Option<String> {
    let error = outcome.as_ref().err()?;
    let is_transient = match error.downcast_ref() {
        Some(OciDistributionError::ServerError { code, .. }) => retry::is_transient_status(*code),
        Some(OciDistributionError::RequestError(error)) => retry::is_transient_error(error),
        Some(_) => false,
        // The layer's stream gives this when it is cut short.
        None => error.is::<std::io::Error>() || error.downcast_ref().is_some_and(retry::is_transient_error),
    };
    is_transient.then(|| error.to_string())
}

async fn sign_in(reference: &Reference, credential: Login) -> Result<(Client, RegistryAuth), BoxError> {
    let protocol = if is_plain(reference) { ClientProtocol::Http } else { ClientProtocol::Https };
    let client =
        Client::try_from(ClientConfig { protocol, connect_timeout: Some(tcp::LONGEST_CONNECT), ..Default::default() })?;
    Ok((client, login::auth(credential.as_deref(), &base(reference), reference.repository()).await?))
}

/// As container tools do, we speak plain HTTP only on loopback.
fn is_plain(reference: &Reference) -> bool {
    matches!(reference.registry().split(':').next(), Some("localhost" | "127.0.0.1"))
}

fn base(reference: &Reference) -> String {
    format!("{}://{}", if is_plain(reference) { "http" } else { "https" }, reference.resolve_registry())
}

async fn all_tags(repository: &Reference, credential: Login) -> Result<Vec<String>, BoxError> {
    let (client, auth) = sign_in(repository, credential).await?;
    let auth = client.auth(repository, &auth, RegistryOperation::Pull).await?.map_or(auth, RegistryAuth::Bearer);
    tags::all(format!("{}/v2/{}/tags/list", base(repository), repository.repository()).parse()?, &auth).await
}

async fn layer(reference: &Reference, credential: Login) -> Result<Vec<u8>, BoxError> {
    let (client, auth) = sign_in(reference, credential).await?;
    let (manifest, _) = client.pull_image_manifest(reference, &auth).await?;
    let mut chunks =
        client.pull_blob_stream(reference, manifest.layers.first().ok_or("the artifact has no layer")?).await?;
    let mut bytes = Vec::new();
    while bytes.len() as u64 <= input::LARGEST
        && let Some(chunk) = chunks.try_next().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

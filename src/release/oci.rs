//! Manifests as an OCI artifact, such as `oci://ghcr.io/fluxcd/flux-manifests`.

use std::time::Duration;

use docker_credential::DockerCredential;
use futures::TryStreamExt;
use oci_client::{
    Client, Reference,
    client::{ClientConfig, ClientProtocol},
    errors::OciDistributionError,
};
use tower::BoxError;

use super::{
    Error, cache,
    location::{LARGEST_DOWNLOAD, RETRY_STEP},
    login,
};
use crate::{retry, words::causes};

const LONGEST_PULL: Duration = Duration::from_secs(120);

/// With neither a tag nor a digest, the tag is `version`.
pub(super) fn parse(address: &str, version: &str) -> Result<Reference, Error> {
    let is_bare = !address.rsplit('/').next().unwrap_or_default().contains([':', '@']);
    let full = if is_bare { format!("{address}:{version}") } else { address.to_owned() };
    full.parse().map_err(|_| {
        Error::Source("write an artifact as oci://host/repository, with :tag or @sha256:… if wanted.".into())
    })
}

/// Its one layer. The client checks the manifest against a pinned digest, and the layer against the manifest.
pub(super) async fn pull(reference: &Reference) -> Result<Vec<u8>, Error> {
    let location = format!("oci://{reference}");
    let entry = reference.digest().and_then(|_| cache::Entry::for_address(&location));
    if let Some(bytes) = entry.as_ref().and_then(cache::Entry::read) {
        return Ok(bytes);
    }
    let login = login::stored(reference).await;
    let credential = login.as_ref().ok().and_then(Option::as_ref);
    let attempts = async {
        let ask =
            |credential| retry::read(&location, RETRY_STEP, move || layer(reference, credential), transient_fault);
        match ask(credential).await {
            // A login that has expired must not keep us from a public artifact.
            Err(error) if credential.is_some() => ask(None).await.map_err(|_| error),
            outcome => outcome,
        }
    };
    let layer = tokio::time::timeout(LONGEST_PULL, attempts).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    let bytes = layer.map_err(|error| {
        let without_login = login.as_ref().err().map(|why| format!("; it was asked anonymously, since {why}"));
        Error::Unavailable { location: location.clone(), cause: causes(&*error) + &without_login.unwrap_or_default() }
    })?;
    if bytes.len() as u64 > LARGEST_DOWNLOAD {
        return Err(Error::TooLarge { location, limit_mib: LARGEST_DOWNLOAD >> 20 });
    }
    entry.inspect(|entry| entry.write(&bytes));
    Ok(bytes)
}

fn transient_fault(outcome: &Result<Vec<u8>, BoxError>) -> Option<String> {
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

async fn layer(reference: &Reference, credential: Option<&DockerCredential>) -> Result<Vec<u8>, BoxError> {
    // As container tools do, plain HTTP only on loopback.
    let is_loopback = matches!(reference.registry().split(':').next(), Some("localhost" | "127.0.0.1"));
    let (protocol, scheme) =
        if is_loopback { (ClientProtocol::Http, "http") } else { (ClientProtocol::Https, "https") };
    let client = Client::try_from(ClientConfig {
        protocol,
        connect_timeout: Some(Duration::from_secs(8)),
        ..Default::default()
    })?;
    let auth = login::auth(credential, &format!("{scheme}://{}", reference.resolve_registry()), reference.repository())
        .await?;
    let (manifest, _) = client.pull_image_manifest(reference, &auth).await?;
    let mut chunks =
        client.pull_blob_stream(reference, manifest.layers.first().ok_or("the artifact has no layer")?).await?;
    let mut bytes = Vec::new();
    while bytes.len() as u64 <= LARGEST_DOWNLOAD
        && let Some(chunk) = chunks.try_next().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

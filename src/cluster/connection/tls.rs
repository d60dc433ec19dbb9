//! TLS to the API server, accepting what kubectl accepts and verifying no less.

use std::sync::Arc;

use rustls::{
    ClientConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};

use super::{Error, credentials::Certificate, settings::Endpoint};
use crate::trust;

pub(super) fn config(endpoint: &Endpoint, certificate: Option<&Certificate>) -> Result<ClientConfig, Error> {
    let is_insecure = endpoint.cluster.insecure_skip_tls_verify == Some(true);
    let trusted = match &endpoint.authority {
        Some(pem) => certificates(pem, "cluster_ca_certificate (certificate-authority in a kubeconfig)")?,
        None => system_roots(&endpoint.uri),
    };
    build(trusted, is_insecure, certificate)
}

pub(super) fn for_proxy(proxy: &http::Uri) -> Result<ClientConfig, Error> {
    build(system_roots(proxy), false, None)
}

fn build(
    trusted: Vec<CertificateDer<'static>>,
    is_insecure: bool,
    own: Option<&Certificate>,
) -> Result<ClientConfig, Error> {
    let builder = trust::client(trusted, is_insecure).map_err(|error| Error::Settings(error.to_string()))?;
    let Some(Certificate { chain, key }) = own else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_slice(key).ok().and_then(|key| aws_lc_rs::sign::any_supported_type(&key).ok());
    let key = key.ok_or_else(|| not_pem("client_key (client-key in a kubeconfig)", "unencrypted private key"))?;
    // Not `with_client_auth_cert`, which parses the certificate and refuses X.509 version 1.
    let pair = CertifiedKey::new(certificates(chain, "client_certificate (client-certificate in a kubeconfig)")?, key);
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair))))
}

fn system_roots(server: &http::Uri) -> Vec<CertificateDer<'static>> {
    if server.scheme_str() == Some("https") { trust::system_roots() } else { Vec::new() }
}

fn certificates(pem: &[u8], setting: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    all.ok().filter(|all| !all.is_empty()).ok_or_else(|| not_pem(setting, "certificate"))
}

fn not_pem(setting: &str, what: &str) -> Error {
    Error::Settings(format!(
        "{setting} holds no PEM {what}. Give the PEM text; if it is base64, wrap it in base64decode()."
    ))
}

//! TLS to the API server, accepting what kubectl accepts and verifying no less.
//!
//! kube's own refuses a server certificate that is its own CA, and a client certificate of X.509 version 1.

use std::sync::Arc;

use rustls::{
    ClientConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use super::Error;
use crate::{mask, trust};

/// With no `authority`, the system's are trusted.
pub fn config(server: &http::Uri, authority: Option<&[u8]>, is_insecure: bool) -> Result<ClientConfig, Error> {
    let trusted = match authority {
        Some(pem) => certificates(pem, "cluster_ca_certificate (certificate-authority in a kubeconfig)")?,
        None if server.scheme_str() == Some("https") => trust::system_roots(),
        None => Vec::new(),
    };
    Ok(trust::client(trusted, is_insecure).map_err(|error| Error::Settings(error.to_string()))?.with_no_client_auth())
}

/// Makes a client's certificate of its chain and its key, both in PEM.
pub(super) fn certificate(chain: &[u8], key: &[u8]) -> Result<Arc<CertifiedKey>, Error> {
    mask::remember(key);
    let key = PrivateKeyDer::from_pem_slice(key).ok().and_then(|key| aws_lc_rs::sign::any_supported_type(&key).ok());
    let key = key.ok_or_else(|| not_pem("client_key (client-key in a kubeconfig)", "unencrypted private key"))?;
    let pair = CertifiedKey::new(certificates(chain, "client_certificate (client-certificate in a kubeconfig)")?, key);
    // Any other error says that rustls cannot parse the certificate, which is for the server to judge.
    if pair.keys_match() == Err(rustls::InconsistentKeys::KeyMismatch.into()) {
        return Err(Error::Settings(
            "client_key is not the key of client_certificate. Give the two that go together.".into(),
        ));
    }
    Ok(Arc::new(pair))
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

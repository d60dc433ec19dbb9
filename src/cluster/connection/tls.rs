//! TLS to the API server, accepting what kubectl accepts and verifying no less.

use std::sync::Arc;

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};

use super::{Error, credentials::Certificate, settings::Endpoint};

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
    let crypto = Arc::new(aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let verifier = Verifier { roots, trusted, is_insecure, algorithms: crypto.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::Settings(error.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some(Certificate { chain, key }) = own else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_slice(key).ok().and_then(|key| aws_lc_rs::sign::any_supported_type(&key).ok());
    let key = key.ok_or_else(|| not_pem("client_key (client-key in a kubeconfig)", "unencrypted private key"))?;
    // Not `with_client_auth_cert`, which parses the certificate and refuses X.509 version 1.
    let pair = CertifiedKey::new(certificates(chain, "client_certificate (client-certificate in a kubeconfig)")?, key);
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair))))
}

fn system_roots(server: &http::Uri) -> Vec<CertificateDer<'static>> {
    if server.scheme_str() != Some("https") {
        return Vec::new();
    }
    let found = rustls_native_certs::load_native_certs();
    found.errors.iter().for_each(|error| log::warn!("skipped some of the system's certificates: {error}"));
    found.certs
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

#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    trusted: Vec<CertificateDer<'static>>,
    is_insecure: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.is_insecure {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(leaf)?;
        match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, self.algorithms.all) {
            // Go trusts a certificate that is itself among the roots, whoever signed it and even if it is a CA.
            // webpki checks the dates before either, so an expired one has failed with another error.
            Err(rustls::Error::InvalidCertificate(fault)) if self.trusted.contains(leaf) && is_about_issuer(&fault) => {
            }
            result => result?,
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    crate::signatures::signature_checks!();
}

fn is_about_issuer(fault: &CertificateError) -> bool {
    match fault {
        CertificateError::UnknownIssuer => true,
        CertificateError::Other(other) => matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn self_signed_ca(last_year: i32) -> CertificateDer<'static> {
        let mut parameters = rcgen::CertificateParams::new(["api.example".to_owned()]).unwrap();
        parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        parameters.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        parameters.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().der().clone()
    }

    fn accepts(trusted: &CertificateDer<'static>, shown: &CertificateDer, name: &str) -> bool {
        let mut roots = RootCertStore::empty();
        roots.add(trusted.clone()).unwrap();
        let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
        let verifier = Verifier { roots, trusted: vec![trusted.clone()], is_insecure: false, algorithms };
        verifier.verify_server_cert(shown, &[], &name.try_into().unwrap(), &[], UnixTime::now()).is_ok()
    }

    #[test]
    fn a_server_certificate_given_as_the_ca_is_accepted_but_still_checked() {
        let (good, other, expired) = (self_signed_ca(2200), self_signed_ca(2200), self_signed_ca(2000));
        assert!(accepts(&good, &good, "api.example"));
        assert!(!accepts(&good, &good, "other.example"));
        assert!(!accepts(&good, &other, "api.example"));
        assert!(!accepts(&expired, &expired, "api.example"));
    }
}

//! Which servers' certificates we accept: those that Go accepts, and so kubectl and Flux.

use std::{path::Path, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WantsClientCert,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

use crate::input;

pub fn client(
    trusted: Vec<CertificateDer<'static>>,
    is_insecure: bool,
) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, rustls::Error> {
    let crypto = Arc::new(aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let algorithms = crypto.signature_verification_algorithms;
    let verifier: Arc<dyn ServerCertVerifier> =
        if is_insecure { Arc::new(Insecure { algorithms }) } else { Arc::new(Verifier { roots, trusted, algorithms }) };
    let builder = ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier))
}

pub fn system_roots() -> Vec<CertificateDer<'static>> {
    // The crate would read whatever this variable names, to its end.
    let named = std::env::var_os("SSL_CERT_FILE").filter(|path| Path::new(path).exists());
    if let Some(Err(error)) = named.map(|path| input::stored_file(path.as_ref(), input::LARGEST)) {
        log::warn!("skipped the system's certificates, since SSL_CERT_FILE cannot be read: {error}");
        return Vec::new();
    }
    let found = rustls_native_certs::load_native_certs();
    found.errors.iter().for_each(|error| log::warn!("skipped some of the system's certificates: {error}"));
    found.certs
}

#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    trusted: Vec<CertificateDer<'static>>,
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

/// It does not even check that the server holds its certificate's key. That would prove nothing where any certificate
/// will do, and it would mean parsing the certificate, which fails for X.509 version 1.
#[derive(Debug)]
struct Insecure {
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Insecure {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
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
        let verifier = Verifier { roots, trusted: vec![trusted.clone()], algorithms };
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

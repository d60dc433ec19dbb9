//! Mutual TLS in which the only client is the holder of the certificate that the CLI handed down.

use std::{io, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use rustls::{
    DigitallySignedStruct, DistinguishedName, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs},
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, UnixTime, pem::PemObject},
    server::danger::{ClientCertVerified, ClientCertVerifier},
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("PLUGIN_CLIENT_CERT holds no certificate: {0}")]
    ClientCertificate(#[from] rustls::pki_types::pem::Error),
    #[error(transparent)]
    Generate(#[from] rcgen::Error),
    #[error(transparent)]
    Configure(#[from] rustls::Error),
}

#[derive(Clone)]
pub(super) struct Server {
    acceptor: TlsAcceptor,
    certificate: CertificateDer<'static>,
}

impl Server {
    pub(super) fn pinned_to(client_pem: &str) -> Result<Self, Error> {
        let crypto = Arc::new(aws_lc_rs::default_provider());
        let verifier = Pinned {
            certificate: CertificateDer::from_pem_slice(client_pem.as_bytes())?,
            algorithms: crypto.signature_verification_algorithms,
        };
        let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let certificate = own.cert.der().clone();
        let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
        let mut config = rustls::ServerConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(Arc::new(verifier))
            .with_single_cert(vec![certificate.clone()], key.into())?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self { acceptor: Arc::new(config).into(), certificate })
    }

    /// As the handshake line wants it: the CLI rejects padding.
    pub(super) fn certificate(&self) -> String {
        STANDARD_NO_PAD.encode(&self.certificate)
    }

    pub(super) async fn accept<S: AsyncRead + AsyncWrite + Unpin>(&self, stream: S) -> io::Result<TlsStream<S>> {
        self.acceptor.accept(stream).await
    }
}

/// The CLI's certificate is marked as a CA, which webpki refuses as a leaf, so it is compared whole instead.
#[derive(Debug)]
struct Pinned {
    certificate: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ClientCertVerifier for Pinned {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        if *leaf != self.certificate {
            return Err(rustls::CertificateError::UnknownIssuer.into());
        }
        Ok(ClientCertVerified::assertion())
    }

    crate::signatures::signature_checks!();
}

#[cfg(test)]
mod tests {
    use rustls::sign::{CertifiedKey, SingleCertAndKey};

    use super::*;

    type Identity = rcgen::CertifiedKey<rcgen::KeyPair>;

    async fn admitted(server: &Server, shown: Option<(&Identity, &Identity)>) -> bool {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(server.certificate.clone()).unwrap();
        let builder = rustls::ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let config = match shown {
            Some((certificate, key)) => {
                let key = PrivatePkcs8KeyDer::from(key.signing_key.serialize_der()).into();
                let key = aws_lc_rs::sign::any_supported_type(&key).unwrap();
                let pair = CertifiedKey::new(vec![certificate.cert.der().clone()], key);
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair)))
            }
            None => builder.with_no_client_auth(),
        };
        let (near, far) = tokio::io::duplex(1 << 16);
        let client = tokio_rustls::TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), near);
        tokio::join!(server.accept(far), client).0.is_ok()
    }

    #[tokio::test]
    async fn only_the_holder_of_the_pinned_key_connects() {
        let [cli, stranger] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".into()]).unwrap());
        let server = Server::pinned_to(&cli.cert.pem()).unwrap();
        assert!(admitted(&server, Some((&cli, &cli))).await);
        assert!(!admitted(&server, Some((&stranger, &stranger))).await);
        assert!(!admitted(&server, Some((&cli, &stranger))).await);
        assert!(!admitted(&server, None).await);
    }
}

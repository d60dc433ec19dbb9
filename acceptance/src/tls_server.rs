//! A stand-in for an API server that only notes who has come, and refuses everything.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use rustls::{
    RootCertStore, ServerConfig, ServerConnection, StreamOwned,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
    sign::{CertifiedKey, SingleCertAndKey},
};

pub const REFUSAL: &str = "the stand-in refuses everything";

pub struct TlsServer {
    pub port: u16,
    visits: Arc<Mutex<Vec<Visit>>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Visit {
    pub has_certificate: bool,
    /// These are the headers that say who the client is, sorted, and with their names in lower case.
    pub identity: Vec<String>,
    /// This is the part of the path before Kubernetes' own.
    pub prefix: String,
}

impl TlsServer {
    /// All three are in PEM. A client may show a certificate from `ca`, or none.
    pub fn start(certificate: &str, key: &str, ca: &str) -> Self {
        let parse = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        let (crypto, mut roots) = (Arc::new(aws_lc_rs::default_provider()), RootCertStore::empty());
        roots.add(parse(ca)).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), crypto.clone()).allow_unauthenticated();
        let key = aws_lc_rs::sign::any_supported_type(&PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap()).unwrap();
        let config = ServerConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients.build().unwrap())
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(vec![parse(certificate)], key))));
        let (listener, config) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(config));
        let server = Self { port: listener.local_addr().unwrap().port(), visits: Arc::default() };
        let visits = server.visits.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
                // A client that does not trust us ends the handshake, which is no visit.
                let Ok(head) = read_head(&mut stream) else { continue };
                visits.lock().unwrap().push(visit(&head, stream.conn.peer_certificates().is_some()));
                let body = serde_json::json!({ "kind": "Status", "apiVersion": "v1", "message": REFUSAL }).to_string();
                let length = body.len();
                write!(stream, "HTTP/1.1 418 Refused\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")
                    .unwrap();
            }
        });
        server
    }

    /// Gives the first visit since the last call.
    pub fn take(&self) -> Option<Visit> {
        std::mem::take(&mut *self.visits.lock().unwrap()).into_iter().next()
    }
}

/// Gives the lines of a request that has no body.
pub(crate) fn read_head(stream: impl Read) -> io::Result<Vec<String>> {
    let lines = BufReader::new(stream).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head: Vec<_> = lines.collect::<Result<_, _>>()?;
    if head.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(head) }
}

fn visit(head: &[String], has_certificate: bool) -> Visit {
    let headers = head.iter().filter_map(|line| line.split_once(": "));
    let mut identity: Vec<_> = headers.map(|(name, value)| format!("{}: {value}", name.to_lowercase())).collect();
    identity.retain(|header| header.starts_with("authorization") || header.starts_with("impersonate"));
    identity.sort();
    let path = head[0].split(' ').nth(1).unwrap();
    Visit { has_certificate, identity, prefix: path.split("/api").next().unwrap().to_owned() }
}

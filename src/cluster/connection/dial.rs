//! The service at the bottom of the stack, which sends a request directly or through an HTTP or SOCKS proxy.
//!
//! kube's own speaks only HTTP/1.1, so each request that is in flight would cost a connection and its handshakes.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use http::Uri;
use http_body_util::{BodyExt, Full};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::legacy::connect::proxy::{SocksV5, Tunnel},
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use rustls::{ClientConfig, client::Resumption, pki_types::ServerName, sign::SingleCertAndKey};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, service_fn, timeout::Timeout, util::BoxCloneSyncService};

use super::{Request, Service, replies::broken};
use crate::{
    access::{Certificate, Endpoint, Error, tls},
    tcp,
};

/// For the connection with its TLS handshake, and for an answer to a ping.
const PATIENCE: Duration = Duration::from_secs(10);
/// The API server allows 100 streams on a connection. Past that hyper queues a request, where Go dials again.
const MOST_STREAMS: usize = 90;

type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;
type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<MaybeHttpsStream<TokioIo<TcpStream>>>, BoxError>;
type Client = hyper_util::client::legacy::Client<Connector, Full<Bytes>>;

struct Pool {
    dialer: Dialer,
    tls: ClientConfig,
    server_name: Option<ServerName<'static>>,
    certificate: Certificate,
    /// Each has one HTTP/2 connection. A request holds its client until its reply ends, which counts the streams.
    clients: Vec<Arc<Client>>,
}

pub(super) fn service(endpoint: &Endpoint) -> Result<Service, Error> {
    let server_name = endpoint.cluster.tls_server_name.clone().map(ServerName::try_from).transpose();
    let is_insecure = endpoint.cluster.insecure_skip_tls_verify == Some(true);
    let pool = Pool {
        tls: tls::config(&endpoint.uri, endpoint.authority.as_deref(), is_insecure)?,
        server_name: server_name.map_err(|_| Error::Settings("tls_server_name must be a host name.".into()))?,
        dialer: dialer(endpoint)?,
        certificate: None,
        clients: Vec::new(),
    };
    let (pool, server) = (Arc::new(Mutex::new(pool)), endpoint.server.clone());
    Ok(Service::new(service_fn(move |request: Request| {
        let certificate = request.extensions().get().cloned().flatten();
        let (client, server) =
            (pool.lock().unwrap_or_else(PoisonError::into_inner).client(certificate), server.clone());
        async move {
            let response = client.request(request.map(Full::new)).await.map_err(|error| broken(&server, &error))?;
            let holding_client = move |error| {
                let _held = &client;
                BoxError::from(error)
            };
            Ok(response.map(|body| body.map_err(holding_client).boxed_unsync()))
        }
    })))
}

impl Pool {
    fn client(&mut self, certificate: Certificate) -> Arc<Client> {
        if certificate.as_ref().map(|it| &it.cert) != self.certificate.as_ref().map(|it| &it.cert) {
            (self.certificate, self.clients) = (certificate, Vec::new());
        }
        if let Some(client) = self.clients.iter().find(|client| Arc::strong_count(client) <= MOST_STREAMS) {
            return client.clone();
        }
        // A resumed session would have the identity of an earlier certificate.
        let mut tls = self.tls.clone();
        tls.resumption = Resumption::default();
        if let Some(certificate) = self.certificate.clone() {
            tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certificate));
        }
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = self.server_name.clone() {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let connector = builder.enable_all_versions().wrap_connector(self.dialer.clone());
        let client = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .http2_keep_alive_interval(PATIENCE)
            .http2_keep_alive_timeout(PATIENCE)
            .build(Connector::new(Timeout::new(connector, PATIENCE)));
        self.clients.push_mut(Arc::new(client)).clone()
    }
}

fn dialer(endpoint: &Endpoint) -> Result<Dialer, Error> {
    let tcp = tcp::connector();
    let Some(proxy) = endpoint.proxy()? else {
        return Ok(Dialer::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)));
    };
    let address = proxy.uri().clone();
    Ok(match address.scheme_str() {
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(address, tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            Dialer::new(socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from))
        }
        _ => {
            let to_proxy =
                HttpsConnectorBuilder::new().with_tls_config(tls::config(&address, None, false)?).https_or_http();
            let mut tunnel = Tunnel::new(address, to_proxy.enable_http1().wrap_connector(tcp));
            if let Some(authorization) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(authorization.clone());
            }
            Dialer::new(tunnel.map_err(BoxError::from))
        }
    })
}

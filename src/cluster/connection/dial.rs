//! An HTTP client for one endpoint: direct, or through an HTTP or SOCKS proxy.

use std::time::Duration;

use bytes::Bytes;
use http::Uri;
use http_body_util::Full;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::legacy::connect::{
        HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, timeout::Timeout, util::BoxCloneSyncService};

use super::{Error, credentials::Certificate, proxy, settings::Endpoint, tls};

/// For the connection with its TLS handshake, and for an answer to a ping.
const PATIENCE: Duration = Duration::from_secs(8);

type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;
pub(super) type Client = hyper_util::client::legacy::Client<Connector, Full<Bytes>>;
type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<MaybeHttpsStream<TokioIo<TcpStream>>>, BoxError>;

pub(super) fn client(endpoint: &Endpoint, certificate: Option<&Certificate>) -> Result<Client, Error> {
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls::config(endpoint, certificate)?).https_or_http();
    if let Some(name) = endpoint.cluster.tls_server_name.clone() {
        let name = name.try_into().map_err(|_| Error::Settings("tls_server_name must be a host name.".into()))?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let connector = builder.enable_all_versions().wrap_connector(dialer(endpoint)?);
    Ok(hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .http2_keep_alive_interval(PATIENCE)
        .http2_keep_alive_timeout(PATIENCE)
        .build(Connector::new(Timeout::new(connector, PATIENCE))))
}

fn dialer(endpoint: &Endpoint) -> Result<Dialer, Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let Some(proxy) = proxy::choose(endpoint)? else {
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
            let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls::for_proxy(&address)?).https_or_http();
            let mut tunnel = Tunnel::new(address, to_proxy.enable_http1().wrap_connector(tcp));
            if let Some(authorization) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(authorization.clone());
            }
            Dialer::new(tunnel.map_err(BoxError::from))
        }
    })
}

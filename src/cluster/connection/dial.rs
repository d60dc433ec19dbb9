//! An HTTP client for one endpoint: direct, or through an HTTP or SOCKS proxy.

use std::{env, time::Duration};

use bytes::Bytes;
use http::Uri;
use http_body_util::Full;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, timeout::Timeout, util::BoxCloneSyncService};

use super::{Error, credentials::Certificate, settings::Endpoint, tls};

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
    let Some(proxy) = proxy(endpoint)? else {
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

/// As in kubectl, a proxy that is set outright is always used, while one from the environment yields to `NO_PROXY`
/// and is never used for loopback.
fn proxy(endpoint: &Endpoint) -> Result<Option<Intercept>, Error> {
    if let Some(url) = &endpoint.cluster.proxy_url {
        let proxy = Matcher::builder().all(url.as_str()).build().intercept(&endpoint.uri);
        let usable = proxy.filter(|proxy| !proxy.uri().scheme_str().is_some_and(|it| it.starts_with("socks4")));
        let unusable = || Error::Settings("proxy_url must begin with http://, https:// or socks5://.".into());
        return usable.map(Some).ok_or_else(unusable);
    }
    Ok(from_environment(&endpoint.uri, |name| env::var(name).ok()))
}

fn from_environment(server: &Uri, lookup: impl Fn(&str) -> Option<String>) -> Option<Intercept> {
    let variable =
        |name: &str| lookup(name).filter(|it| !it.is_empty()).or(lookup(&name.to_lowercase())).unwrap_or_default();
    let exempt = format!("{},localhost,127.0.0.0/8,::1", variable("NO_PROXY"));
    Matcher::builder().https(variable("HTTPS_PROXY")).http(variable("HTTP_PROXY")).no(exempt).build().intercept(server)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environments_proxy_yields_to_no_proxy_and_loopback() {
        let lookup = |name: &str| match name {
            "https_proxy" => Some("http://proxy.example:3128".to_owned()),
            "NO_PROXY" => Some(".inside.example,192.0.2.0/24".to_owned()),
            _ => None,
        };
        let is_proxied = |server: &str| from_environment(&server.parse().unwrap(), lookup).is_some();
        assert!(is_proxied("https://api.outside.example"));
        for server in ["https://api.inside.example", "https://192.0.2.7:6443", "https://127.0.0.1:6443"] {
            assert!(!is_proxied(server), "{server}");
        }
    }
}

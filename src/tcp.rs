//! Connecting to a host whose name may have several addresses, of which some may drop every packet.

use std::{io, time::Duration};

use hyper_util::client::legacy::connect::HttpConnector;
use tokio::net::TcpStream;
use tower::ServiceExt;

use crate::words::causes;

/// A name's addresses share this time, so that a dead one does not use up that of the others.
pub const LONGEST_CONNECT: Duration = Duration::from_secs(8);

pub fn connector() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(LONGEST_CONNECT));
    connector
}

pub async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
    let address = format!("tcp://{host}:{port}").parse().map_err(io::Error::other)?;
    let stream = connector().oneshot(address).await.map_err(|error| io::Error::other(causes(&error)))?;
    Ok(stream.into_inner())
}

//! Where the CLI finds us: a Unix socket in a private folder, or on Windows a loopback port.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub(super) use platform::{Listener, NETWORK};

#[cfg(unix)]
mod platform {
    use std::{env, fs::Permissions, io, os::unix::fs::PermissionsExt, path::PathBuf};

    use super::Connection;

    pub const NETWORK: &str = "unix";
    /// A socket's whole path holds 103 bytes on macOS.
    const LONGEST_PARENT: usize = 70;

    pub struct Listener {
        socket: tokio::net::UnixListener,
        folder: tempfile::TempDir,
    }

    impl Listener {
        pub async fn bind() -> io::Result<Self> {
            let wanted = env::var_os("PLUGIN_UNIX_SOCKET_DIR").map_or_else(env::temp_dir, PathBuf::from);
            let parent = if wanted.as_os_str().len() > LONGEST_PARENT { PathBuf::from("/tmp") } else { wanted };
            let folder = tempfile::Builder::new()
                .prefix("flux")
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(parent)?;
            Ok(Self { socket: tokio::net::UnixListener::bind(folder.path().join("grpc"))?, folder })
        }

        pub fn address(&self) -> String {
            self.folder.path().join("grpc").display().to_string()
        }

        pub async fn accept(&self) -> io::Result<Connection> {
            Ok(Connection::new(self.socket.accept().await?.0))
        }
    }
}

#[cfg(windows)]
mod platform {
    use std::io;

    use super::Connection;

    pub const NETWORK: &str = "tcp";

    pub struct Listener {
        socket: tokio::net::TcpListener,
        address: String,
    }

    impl Listener {
        pub async fn bind() -> io::Result<Self> {
            let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
            Ok(Self { address: socket.local_addr()?.to_string(), socket })
        }

        pub fn address(&self) -> String {
            self.address.clone()
        }

        pub async fn accept(&self) -> io::Result<Connection> {
            Ok(Connection::new(self.socket.accept().await?.0))
        }
    }
}

trait Duplex: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Duplex for T {}

/// A stream of either platform, with or without TLS.
pub struct Connection(Pin<Box<dyn Duplex>>);

impl Connection {
    pub(super) fn new(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        Self(Box::pin(stream))
    }
}

impl tonic::transport::server::Connected for Connection {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.0.as_mut().poll_read(cx, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.0.as_mut().poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.as_mut().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.as_mut().poll_shutdown(cx)
    }
}

//! An HTTP proxy that opens tunnels to ports of this machine, and notes who asked for them.

use std::{
    io::{self, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use crate::tls_server::read_head;

pub struct Tunnel {
    /// As `host:port`.
    pub address: String,
    logins: Arc<Mutex<Vec<String>>>,
}

impl Tunnel {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tunnel = Self { address: listener.local_addr().unwrap().to_string(), logins: Arc::default() };
        let logins = tunnel.logins.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let logins = logins.clone();
                thread::spawn(move || relay(&client, &logins));
            }
        });
        tunnel
    }

    /// Gives the login, perhaps empty, with which the first tunnel since the last call was opened.
    pub fn take(&self) -> Option<String> {
        std::mem::take(&mut *self.logins.lock().unwrap()).into_iter().next()
    }
}

fn relay(mut client: &TcpStream, logins: &Mutex<Vec<String>>) -> io::Result<()> {
    let head = read_head(client)?;
    let login = head.iter().find(|line| line.to_lowercase().starts_with("proxy-authorization"));
    logins.lock().unwrap().push(login.and_then(|line| line.rsplit(' ').next()).unwrap_or_default().to_owned());
    let port = head[0].split(' ').nth(1).and_then(|target| target.rsplit(':').next()).unwrap();
    let server = TcpStream::connect(format!("127.0.0.1:{port}"))?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let pass = |mut from: &TcpStream, mut to: &TcpStream| io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Both));
    thread::scope(|scope| {
        scope.spawn(|| pass(client, &server));
        pass(&server, client)
    })
}

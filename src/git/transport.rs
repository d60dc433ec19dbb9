//! One conversation with a Git server, over HTTP or SSH: its refs, one request, and the reply.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, header::CONTENT_TYPE};
use url::Url;

use super::{Error, protocol};
use crate::{ssh, words::causes};

const LARGEST_REPLY: usize = 512 << 20;

pub enum Remote {
    Http { url: Url, login: Option<(String, String)>, certificate_authority: Option<String> },
    Ssh { login: ssh::Login, path: String },
}

pub(super) struct Session {
    pub advertisement: Vec<u8>,
    pipe: Pipe,
}

enum Pipe {
    Http(Box<RequestBuilder>),
    Ssh(ssh::Command),
}

impl Remote {
    pub(super) async fn open(&self, service: &str) -> Result<Session, Error> {
        match self {
            Self::Http { url, login, certificate_authority } => {
                let client = client(certificate_authority.as_deref()).map_err(failed)?;
                let signed = |request: RequestBuilder| match login {
                    Some((user, password)) => request.basic_auth(user, Some(password)),
                    None => request,
                };
                let base = url.as_str().trim_end_matches('/');
                let advertisement = send(signed(client.get(format!("{base}/info/refs?service={service}")))).await?;
                let post = signed(client.post(format!("{base}/{service}")))
                    .header(CONTENT_TYPE, format!("application/x-{service}-request"));
                Ok(Session { advertisement, pipe: Pipe::Http(post.into()) })
            }
            Self::Ssh { login, path } => {
                let quoted = path.replace('\'', r"'\''");
                let mut command = login.run(&format!("{service} '{quoted}'")).await.map_err(Error::Transport)?;
                let advertisement =
                    command.read(LARGEST_REPLY, protocol::is_complete).await.map_err(Error::Transport)?;
                Ok(Session { advertisement, pipe: Pipe::Ssh(command) })
            }
        }
    }
}

impl Session {
    pub(super) async fn exchange(self, request: Vec<u8>) -> Result<Vec<u8>, Error> {
        match self.pipe {
            Pipe::Http(post) => send(post.body(request)).await,
            Pipe::Ssh(mut command) => {
                command.write(&request).await.map_err(Error::Transport)?;
                command.read(LARGEST_REPLY, |_| false).await.map_err(Error::Transport)
            }
        }
    }
}

fn client(certificate_authority: Option<&str>) -> reqwest::Result<Client> {
    let roots = reqwest::Certificate::from_pem_bundle(certificate_authority.unwrap_or_default().as_bytes())?;
    // Some hosts speak the smart protocol only to an agent whose name begins so.
    let builder =
        Client::builder().user_agent(concat!("git/", env!("CARGO_PKG_NAME"))).connect_timeout(Duration::from_secs(15));
    if roots.is_empty() { builder } else { builder.tls_certs_merge(roots) }
        .read_timeout(Duration::from_secs(120))
        .build()
}

async fn send(request: RequestBuilder) -> Result<Vec<u8>, Error> {
    let mut response = request.send().await.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > LARGEST_REPLY {
            return Err(Error::Transport(format!(
                "The branch's files are larger than {} MiB. Use flux_bootstrap, which does not fetch them.",
                LARGEST_REPLY >> 20
            )));
        }
    }
    if response.status().is_success() {
        return Ok(body);
    }
    let said: String = String::from_utf8_lossy(&body).lines().next().unwrap_or_default().chars().take(300).collect();
    Err(Error::Transport(format!(
        "The Git server answered {}: {said}\nCheck git.url, and that git.http may read and push there.",
        response.status()
    )))
}

fn failed(error: reqwest::Error) -> Error {
    Error::Transport(format!(
        "Cannot reach the Git server: {}. Check git.url and git.http.certificate_authority.",
        causes(&error.without_url())
    ))
}

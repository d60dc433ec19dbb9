//! One conversation with a Git server, over HTTP or SSH: its refs, one request, and the reply.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, StatusCode, header::CONTENT_TYPE};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use url::Url;

use super::{Error, protocol};
use crate::{input, mask, retry, ssh, trust, words::causes};

const LARGEST_REPLY: usize = 512 << 20;
const RETRY_STEP: Duration = Duration::from_millis(500);

pub enum Remote {
    Http { url: Url, login: Option<(String, String)>, certificate_authority: Option<String> },
    Ssh { login: ssh::Login, path: String },
}

pub(super) struct Session {
    pub advertisement: Vec<u8>,
    pipe: Pipe,
}

enum Pipe {
    HttpFetch(Box<RequestBuilder>),
    /// A push is sent once, since a second one would be refused if only the reply to the first was lost.
    HttpPush(Box<RequestBuilder>),
    Ssh(ssh::Command),
}

struct Reply {
    /// This is where it came from, after any redirects.
    url: Url,
    status: StatusCode,
    body: Vec<u8>,
}

impl Remote {
    pub(super) async fn open(&self, service: &str) -> Result<Session, Error> {
        match self {
            Self::Http { url, login, certificate_authority } => {
                let client = client(certificate_authority.as_deref())?;
                // The password is for the server of `git.url` alone.
                let signed = |request: RequestBuilder, to: &Url| match login {
                    Some((user, password)) if to.origin() == url.origin() => request.basic_auth(user, Some(password)),
                    _ => request,
                };
                let base = url.as_str().trim_end_matches('/');
                let reply = read(signed(client.get(format!("{base}/info/refs?service={service}")), url)).await?;
                // GitLab redirects only this first request, so git sends the next one to the new address.
                let moved_base = reply.url[..url::Position::AfterPath].strip_suffix("/info/refs");
                let has_lost_tls = url.scheme() == "https" && reply.url.scheme() != "https";
                let post = match moved_base {
                    Some(base) if !has_lost_tls => signed(client.post(format!("{base}/{service}")), &reply.url),
                    _ => signed(client.post(format!("{base}/{service}")), url),
                };
                let post = post.header(CONTENT_TYPE, format!("application/x-{service}-request")).into();
                let pipe = if service == "git-upload-pack" { Pipe::HttpFetch(post) } else { Pipe::HttpPush(post) };
                Ok(Session { advertisement: reply.into_body()?, pipe })
            }
            Self::Ssh { login, path } => {
                let quoted = path.replace('\'', r"'\''");
                let mut command =
                    login.run(&format!("{service} '{quoted}'")).await.map_err(|failure| match failure {
                        ssh::Failure::OtherKey(keys) => Error::HostKey(keys),
                        ssh::Failure::Other(problem) => Error::Transport(problem),
                    })?;
                let mut progress = protocol::Progress::default();
                let advertisement =
                    command.read(LARGEST_REPLY, |bytes| progress.is_complete(bytes)).await.map_err(Error::Transport)?;
                Ok(Session { advertisement, pipe: Pipe::Ssh(command) })
            }
        }
    }
}

impl Session {
    pub(super) async fn exchange(self, request: Vec<u8>) -> Result<Vec<u8>, Error> {
        match self.pipe {
            Pipe::HttpFetch(post) => read(post.body(request)).await?.into_body(),
            Pipe::HttpPush(post) => send(post.body(request)).await.map_err(failed)?.into_body(),
            Pipe::Ssh(mut command) => {
                command.write(&request).await.map_err(Error::Transport)?;
                command.read(LARGEST_REPLY, |_| false).await.map_err(Error::Transport)
            }
        }
    }
}

fn client(certificate_authority: Option<&str>) -> Result<Client, Error> {
    // Some hosts speak the smart protocol only to an agent whose name begins so.
    let mut builder = Client::builder()
        .user_agent(concat!("git/", env!("CARGO_PKG_NAME")))
        .connect_timeout(Duration::from_secs(15))
        .read_timeout(Duration::from_secs(120));
    if let Some(pem) = certificate_authority {
        let unusable = |problem: String| {
            Error::Transport(format!("Cannot use git.http.certificate_authority: {problem}. Give certificates in PEM."))
        };
        let given: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
        let trusted = [given.map_err(|error| unusable(error.to_string()))?, trust::system_roots()].concat();
        let tls = trust::client(trusted, false).map_err(|error| unusable(error.to_string()))?;
        builder = builder.tls_backend_preconfigured(tls.with_no_client_auth());
    }
    builder.build().map_err(failed)
}

/// Sends a request that changes nothing, and so may be sent again. One that has timed out has waited long enough.
async fn read(request: RequestBuilder) -> Result<Reply, Error> {
    let (client, request) = request.build_split();
    let request = request.map_err(failed)?;
    let attempt = || async {
        let copy = request.try_clone().expect("its body is in memory");
        send(RequestBuilder::from_parts(client.clone(), copy)).await.map_err(reqwest::Error::without_url)
    };
    let outcome = retry::read("the Git server", RETRY_STEP, attempt, |outcome| match outcome {
        Ok(reply) if retry::is_transient_status(reply.status.as_u16()) => Some(reply.status.to_string()),
        Err(error) if !error.is_timeout() => Some(error.to_string()),
        _ => None,
    });
    outcome.await.map_err(failed)
}

/// Stops reading just past the limit.
async fn send(request: RequestBuilder) -> reqwest::Result<Reply> {
    let mut response = request.send().await?;
    let body = input::body(&mut response, LARGEST_REPLY as u64).await?;
    Ok(Reply { url: response.url().clone(), status: response.status(), body })
}

impl Reply {
    fn into_body(self) -> Result<Vec<u8>, Error> {
        if self.body.len() > LARGEST_REPLY {
            return Err(Error::Transport(format!(
                "The branch's files are larger than {} MiB. Use flux_bootstrap, which does not fetch them.",
                LARGEST_REPLY >> 20
            )));
        }
        if self.status.is_success() {
            return Ok(self.body);
        }
        let said = first_words(&String::from_utf8_lossy(&self.body));
        Err(Error::Transport(format!(
            "The Git server answered {}: {said}\nCheck git.url, and that git.http may read and push there.",
            self.status
        )))
    }
}

/// It is masked before it is cut, or the cut might leave the start of a secret.
fn first_words(page: &str) -> String {
    mask::masked(page.lines().next().unwrap_or_default()).chars().take(300).collect()
}

fn failed(error: reqwest::Error) -> Error {
    Error::Transport(format!(
        "Cannot reach the Git server: {}. Check git.url and git.http.certificate_authority.",
        causes(&error.without_url())
    ))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_self_signed_ca_certificate_is_accepted_only_where_it_is_given() {
        let mut parameters = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let key = rcgen::KeyPair::generate().unwrap();
        let certificate = parameters.self_signed(&key).unwrap();
        let other = parameters.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![certificate.der().clone()], key.into()).unwrap();
        let acceptor = tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(config));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        tokio::spawn(async move {
            loop {
                let Ok(mut stream) = acceptor.accept(listener.accept().await.unwrap().0).await else { continue };
                assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
                stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
                stream.shutdown().await.unwrap();
            }
        });
        assert!(send(client(Some(&certificate.pem())).unwrap().get(&url)).await.is_ok());
        assert!(send(client(Some(&other.pem())).unwrap().get(&url)).await.is_err());
    }

    #[test]
    fn a_secret_where_an_error_page_is_cut_is_hidden() {
        mask::remember("a-password-that-the-server-quotes");
        let filler = ".".repeat(280);
        let page = format!("{filler}a-password-that-the-server-quotes\nmore");
        assert_eq!(first_words(&page), format!("{filler}(hidden)"));
    }
}

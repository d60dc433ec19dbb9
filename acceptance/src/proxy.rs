//! A server on loopback that records each request, and passes it on to a real API server or answers with a fault.

use std::{
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::{Request, Response};
use http_body_util::{BodyExt, Full, StreamBody, combinators::BoxBody};
use hyper::body::{Frame, Incoming};
use tokio::{net::TcpListener, runtime::Runtime};

use crate::{Cluster, Workspace};

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    /// With its query.
    pub path: String,
    pub accept: String,
    pub authorization: String,
    pub body: String,
    /// This is the body as it came, for a protocol that is not text.
    pub bytes: Bytes,
}

impl Seen {
    /// A dry run never is.
    pub fn is(&self, method: &str, part: &str) -> bool {
        self.method == method && self.path.contains(part) && !self.path.contains("dryRun=")
    }

    /// Whether it writes more than a run's turn.
    pub fn is_change(&self) -> bool {
        self.is_write() && !self.is_about_lease()
    }

    pub fn is_watch(&self) -> bool {
        self.path.contains("watch=true")
    }

    pub fn is_about_lease(&self) -> bool {
        self.path.contains("/leases")
    }

    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.path.contains("accessreviews") && !self.path.contains("dryRun=")
    }
}

pub enum Answer {
    Pass,
    /// Passed on with the administrator's token in place of the one that came.
    PassAsAdmin,
    Status(u16),
    /// A refusal that quotes the request, as a careless webhook might.
    Quote(u16),
    /// A refusal with this message.
    Say(u16, String),
    /// A refusal with this body.
    Json(u16, serde_json::Value),
    /// A refusal with this text, as a gateway's own page has it.
    Plain(u16, &'static str),
    Redirect(String),
    /// A 401 with this `WWW-Authenticate` header.
    Challenge(String),
    Body(Vec<u8>),
    /// A body with this `Link` header.
    Linked(String, serde_json::Value),
    /// A body with this content type.
    Typed(String, Vec<u8>),
    /// The connection is closed, and the request is not passed on.
    Reset,
    /// The request takes effect, and then the connection is closed.
    LoseReply,
    /// The request takes effect, and its reply ends after a few bytes as if that were all.
    CutShort,
    /// A 200 begins, and the connection is closed in the middle of its body.
    BreakOff,
    /// The request takes effect, and is never answered.
    Hang,
    /// As `Hang`, and the flag is set once the request has taken effect.
    Withhold(Arc<AtomicBool>),
    /// The request is neither passed on nor answered.
    Stall,
}

/// A flag that a rule and its test share.
#[derive(Clone, Default)]
pub struct Flag(Arc<AtomicBool>);

impl Flag {
    /// Says whether this call was the first to raise it.
    pub fn raise(&self) -> bool {
        !self.0.swap(true, Ordering::SeqCst)
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    #[track_caller]
    pub fn wait(&self, what: &str) {
        crate::eventually(what, || self.is_raised());
    }
}

type Rule = Arc<dyn Fn(&Seen) -> Answer + Send + Sync>;

pub struct Proxy {
    pub url: String,
    shared: Arc<Shared>,
    token: String,
    _runtime: Runtime,
}

struct Shared {
    rule: Mutex<Rule>,
    seen: Mutex<Vec<Seen>>,
    upstream: Option<Upstream>,
}

struct Upstream {
    server: String,
    client: reqwest::Client,
    admin_token: String,
    /// As `kubectl proxy` does, the proxy signs in for a request that comes without credentials.
    own_token: String,
}

impl Proxy {
    pub fn before(cluster: &Cluster) -> Self {
        let ca = reqwest::Certificate::from_pem(cluster.ca.as_bytes()).unwrap();
        let client = reqwest::Client::builder().tls_certs_only([ca]).no_proxy().build().unwrap();
        Self::start(Some(Upstream {
            server: cluster.api.server.clone(),
            client,
            admin_token: cluster.admin_token.clone(),
            own_token: cluster.provider_token.clone(),
        }))
    }

    /// With no cluster behind it.
    pub fn alone() -> Self {
        Self::start(None)
    }

    pub fn serving_folder(folder: &str) -> Self {
        let (server, folder) = (Self::alone(), folder.to_owned());
        server.answer(move |seen| {
            std::fs::read(format!("{folder}{}", seen.path)).map_or(Answer::Status(404), Answer::Body)
        });
        server
    }

    fn start(upstream: Option<Upstream>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let token = upstream.as_ref().map(|it| it.admin_token.clone()).unwrap_or_default();
        let shared =
            Arc::new(Shared { rule: Mutex::new(Arc::new(|_| Answer::Pass)), seen: Mutex::default(), upstream });
        let state = shared.clone();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let state = state.clone();
                let service = hyper::service::service_fn(move |request| handle(state.clone(), request));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(hyper_util::rt::TokioIo::new(stream), service),
                );
            }
        });
        Self { url, shared, token, _runtime: runtime }
    }

    pub fn answer(&self, rule: impl Fn(&Seen) -> Answer + Send + Sync + 'static) {
        *self.shared.rule.lock().unwrap() = Arc::new(rule);
    }

    /// Holds back each request that `is_held` until the second flag is raised. The first is raised when one has come.
    pub fn hold(&self, is_held: impl Fn(&Seen) -> bool + Send + Sync + 'static) -> (Flag, Flag) {
        let flags = (Flag::default(), Flag::default());
        let (has_come, may_go) = flags.clone();
        self.answer(move |seen| {
            if is_held(seen) {
                has_come.raise();
                may_go.wait("the request may go on");
            }
            Answer::Pass
        });
        flags
    }

    /// The requests since the last call.
    pub fn take(&self) -> Vec<Seen> {
        std::mem::take(&mut self.shared.seen.lock().unwrap())
    }

    /// The writes since the last call, as `METHOD path`.
    pub fn take_changes(&self) -> Vec<String> {
        self.take()
            .iter()
            .filter(|seen| seen.is_change())
            .map(|seen| format!("{} {}", seen.method, seen.path))
            .collect()
    }

    pub fn workspace(&self) -> Workspace {
        Workspace::with_provider("tofu", &format!("kubernetes = {{ host = {:?}, token = {:?} }}", self.url, self.token))
    }
}

type Reply = Response<BoxBody<Bytes, io::Error>>;

async fn handle(shared: Arc<Shared>, request: Request<Incoming>) -> io::Result<Reply> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned();
    let seen = Seen {
        method: head.method.to_string(),
        path: head.uri.to_string(),
        accept: header("accept"),
        authorization: header("authorization"),
        body: String::from_utf8_lossy(&body).into_owned(),
        bytes: body.clone(),
    };
    shared.seen.lock().unwrap().push(seen.clone());
    let rule = shared.rule.lock().unwrap().clone();
    let answer = tokio::task::block_in_place(|| rule(&seen));
    let Upstream { server, client, admin_token, own_token } = match (&answer, &shared.upstream) {
        (Answer::Status(code), _) => {
            return Ok(reply(*code, br#"{"kind":"Status","message":"injected fault"}"#.to_vec()));
        }
        (Answer::Quote(code), _) => {
            return Ok(reply(*code, serde_json::json!({ "message": seen.body }).to_string().into()));
        }
        (Answer::Say(code, message), _) => {
            return Ok(reply(*code, serde_json::json!({ "message": message }).to_string().into()));
        }
        (Answer::Json(code, body), _) => return Ok(reply(*code, body.to_string().into())),
        (Answer::Plain(code, text), _) => return Ok(reply(*code, text.as_bytes().to_vec())),
        (Answer::Redirect(url), _) => {
            let mut redirect = reply(301, Vec::new());
            redirect.headers_mut().insert("location", url.parse().unwrap());
            return Ok(redirect);
        }
        (Answer::Challenge(challenge), _) => {
            let mut refusal = reply(401, Vec::new());
            refusal.headers_mut().insert("www-authenticate", challenge.parse().unwrap());
            return Ok(refusal);
        }
        (Answer::Body(bytes), _) => return Ok(reply(200, bytes.clone())),
        (Answer::Linked(link, body), _) => {
            let mut answer = reply(200, body.to_string().into());
            answer.headers_mut().insert("link", link.parse().unwrap());
            return Ok(answer);
        }
        (Answer::Typed(content_type, bytes), _) => {
            let mut answer = reply(200, bytes.clone());
            answer.headers_mut().insert("content-type", content_type.parse().unwrap());
            return Ok(answer);
        }
        (Answer::BreakOff, _) => {
            // The pause lets the head leave first.
            let frames = futures::stream::once(async {
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                Err(io::Error::from(io::ErrorKind::ConnectionReset))
            });
            return Ok(Response::new(BodyExt::boxed(StreamBody::new(frames))));
        }
        (Answer::Stall, _) | (Answer::Hang, None) => return std::future::pending().await,
        (Answer::Reset, _) | (_, None) => return Err(io::ErrorKind::ConnectionReset.into()),
        (_, Some(upstream)) => upstream,
    };
    head.headers.remove("host");
    if let Answer::PassAsAdmin = answer {
        head.headers.insert("authorization", format!("Bearer {admin_token}").parse().unwrap());
    }
    head.headers.entry("authorization").or_insert(format!("Bearer {own_token}").parse().unwrap());
    let forwarded = client.request(head.method, format!("{server}{}", seen.path)).headers(head.headers).body(body);
    let response = forwarded.send().await.map_err(io::Error::other)?;
    match answer {
        Answer::LoseReply => Err(io::ErrorKind::ConnectionReset.into()),
        Answer::CutShort => {
            let code = response.status().as_u16();
            let start = response.bytes_stream().try_next().await.map_err(io::Error::other)?.unwrap_or_default();
            Ok(reply(code, start[..start.len() / 2].to_vec()))
        }
        Answer::Hang => std::future::pending().await,
        Answer::Withhold(has_taken_effect) => {
            has_taken_effect.store(true, Ordering::SeqCst);
            std::future::pending().await
        }
        _ => {
            let mut builder = Response::builder().status(response.status());
            *builder.headers_mut().unwrap() = response.headers().clone();
            let frames = response.bytes_stream().map_ok(Frame::data).map(|frame| frame.map_err(io::Error::other));
            Ok(builder.body(BodyExt::boxed(StreamBody::new(frames))).unwrap())
        }
    }
}

fn reply(code: u16, bytes: Vec<u8>) -> Reply {
    let body = Full::from(bytes).map_err(io::Error::other).boxed();
    Response::builder().status(code).header("retry-after", "0").body(body).unwrap()
}

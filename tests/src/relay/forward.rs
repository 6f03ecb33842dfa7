//! The relay's requests: forwarding, answering, delaying and stalling them.

use std::future::pending;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use futures::{StreamExt, stream};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::broadcast;

use super::{Fault, Request, Rule};
use crate::ControlPlane;

/// How many chunks of one watch can be delayed side by side.
const CHUNKS_IN_FLIGHT: usize = 4096;

type Body = UnsyncBoxBody<Bytes, Error>;

pub(super) struct Forwarder {
    server: String,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    rule: Mutex<Rule>,
    /// Every change of rule, so that an open watch meets even a fault that has already ended.
    changes: broadcast::Sender<Rule>,
    requests: Mutex<Vec<Request>>,
}

impl Forwarder {
    pub(super) fn new(plane: &ControlPlane) -> Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = HttpsConnectorBuilder::new().with_tls_config(plane.pki.client_config()?).https_only();
        Ok(Self {
            server: plane.url().into(),
            client: Client::builder(TokioExecutor::new()).build(tls.enable_http1().wrap_connector(tcp)),
            rule: Mutex::new(Arc::new(|_| None)),
            changes: broadcast::Sender::new(256),
            requests: Mutex::default(),
        })
    }

    pub(super) fn set_rule(&self, rule: Rule) {
        let mut current = self.rule.lock();
        *current = rule.clone();
        let _ = self.changes.send(rule);
    }

    pub(super) fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }

    /// An error closes the client's connection, which is how an absent API server shows through the relay.
    pub(super) async fn handle(self: Arc<Self>, incoming: http::Request<Incoming>) -> Result<Response<Body>> {
        let (mut head, body) = incoming.into_parts();
        let body = body.collect().await?.to_bytes();
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str()).into();
        let token = head.headers.get(http::header::AUTHORIZATION);
        let has_service_account_token = token.is_some_and(|token| token.as_bytes().starts_with(b"Bearer eyJ"));
        let request = Request { method: head.method.clone(), path, has_service_account_token };
        let (fault, mut changes) = self.fault_of(&request);
        self.requests.lock().push(request.clone());

        let mut uri = format!("{}{}", self.server, request.path);
        match fault {
            Some(Fault::TimeOut(limit)) => uri += &format!("&timeout={}ms", limit.as_millis()),
            Some(Fault::Answer(status)) => return failure(status),
            Some(Fault::Stall) => pending().await,
            Some(Fault::Delay(delay)) if !request.is_watch() => drop(tokio::time::timeout(delay, changes.recv()).await),
            _ => {}
        }

        head.uri = uri.parse()?;
        let response = self.client.request(http::Request::from_parts(head, Full::new(body))).await?;
        Ok(response.map(|body| match request.is_watch() {
            true => self.watch(request, body, changes),
            false => body.map_err(Error::from).boxed_unsync(),
        }))
    }

    /// The fault that applies now, and every change of rule from now on.
    fn fault_of(&self, request: &Request) -> (Option<Fault>, broadcast::Receiver<Rule>) {
        let rule = self.rule.lock();
        (rule(request), self.changes.subscribe())
    }

    fn watch(self: Arc<Self>, request: Request, body: Incoming, changes: broadcast::Receiver<Rule>) -> Body {
        let interruption = Box::pin(interruption(request.clone(), changes));
        let mut withheld = false;
        let chunks = BodyStream::new(body).map(move |chunk| {
            let (fault, mut changes) = self.fault_of(&request);
            // To the end of this watch, since a later event would hide the gap from the next one.
            withheld |= matches!(fault, Some(Fault::Withhold));
            let chunk = chunk.map(|chunk| if withheld { Frame::data(Bytes::new()) } else { chunk });
            async move {
                if let Some(Fault::Delay(delay)) = fault {
                    let _ = tokio::time::timeout(delay, changes.recv()).await;
                }
                chunk.map_err(Error::from)
            }
        });
        let chunks = chunks.buffered(CHUNKS_IN_FLIGHT).take_until(interruption);
        let chunks = stream::unfold(chunks, |mut chunks| async {
            let chunk = match chunks.next().await {
                Some(chunk) => chunk,
                None => match chunks.take_result()? {
                    Fault::Stall => pending().await,
                    _ => Err(anyhow!("the relay broke this watch")),
                },
            };
            Some((chunk, chunks))
        });
        StreamBody::new(chunks).boxed_unsync()
    }
}

/// The first fault that ends an open watch.
async fn interruption(request: Request, mut changes: broadcast::Receiver<Rule>) -> Fault {
    loop {
        // The channel never closes, since the watch holds the forwarder.
        if let Ok(rule) = changes.recv().await
            && let Some(fault @ (Fault::Answer(_) | Fault::Stall)) = rule(&request)
        {
            return fault;
        }
    }
}

/// An error as the API server would word it.
fn failure(status: StatusCode) -> Result<Response<Body>> {
    let reason = match status {
        StatusCode::GONE => "Expired".into(),
        StatusCode::INTERNAL_SERVER_ERROR => "InternalError".into(),
        StatusCode::GATEWAY_TIMEOUT => "Timeout".into(),
        _ => status.canonical_reason().unwrap_or_default().replace(' ', ""),
    };
    let body = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": status.as_u16(),
        "reason": reason,
        "message": format!("the relay answers {status}"),
    });
    let mut response = Response::builder().status(status).header(CONTENT_TYPE, "application/json");
    if status == StatusCode::TOO_MANY_REQUESTS {
        response = response.header(RETRY_AFTER, 1);
    }
    Ok(response.body(Full::from(body.to_string()).map_err(Error::from).boxed_unsync())?)
}

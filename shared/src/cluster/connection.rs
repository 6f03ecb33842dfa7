//! The client for one cluster. It is built again whenever its credentials or its connections may have gone bad.

use std::{
    io::{IsTerminal, stderr, stdin},
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderValue, header};
use http_body_util::BodyExt;
use jiff::{SignedDuration, Timestamp};
use kube::{Client, Config, client::Body, config::ExecInteractiveMode};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::watch;

use super::{
    Cause, Error, Fault,
    discovery::Discovered,
    error::auth_fault,
    kubeconfig::{self, Options},
    request::Request,
    transfer::{Lanes, upload_time},
};

/// A client is not rebuilt more often than this, since that may run a credential plugin.
const REBUILD_PAUSE: Duration = Duration::from_secs(1);
/// How often the files behind a working client are looked at.
const RECHECK: Duration = Duration::from_secs(10);
/// Between two reads of a kind whose CRD is new.
const WARMING_UP: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub enum Source {
    /// The pod's service account. Never a fallback: for an agent it could be the wrong cluster.
    InCluster,
    Kubeconfig(Box<Options>),
}

#[derive(Clone)]
pub struct Cluster(pub(super) Arc<Shared>);

pub(super) struct Shared {
    source: Source,
    pub manager: &'static str,
    pub timeout: Duration,
    building: tokio::sync::Mutex<()>,
    state: Mutex<State>,
    /// Counts the times that the server went silent.
    pub silences: watch::Sender<u64>,
    pub discovered: tokio::sync::Mutex<Discovered>,
    pub lanes: Lanes,
}

#[derive(Default)]
struct State {
    built: Option<Built>,
    suspect: bool,
    token: Option<SecretString>,
    answered: Option<Instant>,
    /// When the last piece of any body came.
    heard: Option<Instant>,
    skew: SignedDuration,
}

#[derive(Clone)]
struct Built {
    client: Result<Client, Error>,
    server: Arc<str>,
    at: Instant,
    checked: Instant,
    fingerprint: Option<crate::model::Digest>,
}

impl Built {
    fn is_valid(&self) -> bool {
        self.client.as_ref().is_ok_and(|client| client.valid_until().is_none_or(|end| end > Timestamp::now()))
    }
}

impl Cluster {
    /// Connects on first use. `manager` is the field manager and the user agent; `timeout` bounds each silence.
    pub fn new(source: Source, manager: &'static str, timeout: Duration) -> Self {
        Self(Arc::new(Shared {
            source,
            manager,
            timeout,
            building: tokio::sync::Mutex::default(),
            state: Mutex::default(),
            silences: watch::Sender::new(0),
            discovered: tokio::sync::Mutex::default(),
            lanes: Lanes::default(),
        }))
    }

    /// The API server's time, which decides the age of heartbeats and the end of pauses.
    pub fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        now.checked_add(self.0.state.lock().skew).unwrap_or(now)
    }

    pub fn since_last_answer(&self) -> Option<Duration> {
        self.0.state.lock().answered.map(|at| at.elapsed())
    }

    /// Uses this bearer token in place of the kubeconfig's, which may lag behind a renewal.
    pub fn use_token(&self, token: Option<SecretString>) {
        let mut state = self.0.state.lock();
        if state.token.as_ref().map(ExposeSecret::expose_secret) != token.as_ref().map(ExposeSecret::expose_secret) {
            state.token = token;
            state.built = None;
        }
    }

    /// Reads the configuration as it now is.
    pub async fn config(&self) -> Result<Config, Error> {
        let mut config = match &self.0.source {
            Source::InCluster => Config::incluster().map_err(|error| {
                Error::Config(format!("this is not a pod with a service account ({error}); pass --kubeconfig"))
            })?,
            Source::Kubeconfig(options) => options.load().await?.config,
        };
        if let Some(token) = self.0.state.lock().token.clone() {
            config.auth_info.token = Some(token);
        }
        kubeconfig::inline_files(&mut config)?;
        Ok(config)
    }

    fn usable(&self) -> Option<Built> {
        let state = self.0.state.lock();
        state.built.clone().filter(|built| {
            built.at.elapsed() < REBUILD_PAUSE
                || !state.suspect && built.is_valid() && built.checked.elapsed() < RECHECK
        })
    }

    async fn built(&self) -> Built {
        if let Some(built) = self.usable() {
            return built;
        }
        let _building = self.0.building.lock().await;
        if let Some(built) = self.usable() {
            return built;
        }
        let config = self.config().await;
        let fingerprint = config.as_ref().ok().map(kubeconfig::fingerprint);
        let (old, suspect) = {
            let mut state = self.0.state.lock();
            (state.built.clone(), std::mem::take(&mut state.suspect))
        };
        // A file that is unreadable for a moment, while it is being replaced, does not end a client that works.
        let still_good =
            |old: &Built| old.is_valid() && !suspect && (fingerprint.is_none() || fingerprint == old.fingerprint);
        let built = match old.filter(still_good) {
            Some(old) => Built { checked: Instant::now(), ..old },
            None => {
                let server =
                    config.as_ref().map(|config| kubeconfig::shown_url(&config.cluster_url)).unwrap_or_default();
                let client = match config {
                    Ok(config) => self.connect(config).await,
                    Err(error) => Err(error),
                };
                Built { client, server: server.into(), at: Instant::now(), checked: Instant::now(), fingerprint }
            }
        };
        self.0.state.lock().built = Some(built.clone());
        built
    }

    async fn connect(&self, mut config: Config) -> Result<Client, Error> {
        // kube would retry 429 and 5xx for minutes, out of sight of our back-off and deadlines.
        config.default_retry = false;
        let agent = format!("{}/{}", self.0.manager, env!("CARGO_PKG_VERSION"));
        config.headers.extend(agent.parse().ok().map(|agent| (header::USER_AGENT, agent)));
        // kube would panic.
        let is_unfit = |c: char| c.is_control() || !c.is_ascii();
        if config.auth_info.token.as_ref().is_some_and(|token| token.expose_secret().contains(is_unfit)) {
            return Err(Error::Config(
                "the token has a line break or another character that is not printable ASCII".into(),
            ));
        }
        // kube tells a plugin that it may prompt even with nobody there, and lets it write into our log.
        if let Some(exec) = config.auth_info.exec.as_mut().filter(|_| !stdin().is_terminal() && !stderr().is_terminal())
        {
            exec.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        let interactive = config.auth_info.exec.is_some() && stdin().is_terminal();
        let limit = if interactive { Duration::from_secs(600) } else { self.0.timeout.max(Duration::from_secs(30)) };
        // Building a client runs the credential plugin, which blocks.
        match tokio::time::timeout(limit, tokio::task::spawn_blocking(|| Client::try_from(config))).await {
            Ok(Ok(Ok(client))) => Ok(client),
            Ok(Ok(Err(kube::Error::Auth(error)))) => Err(Error::Config(auth_fault(&error))),
            Ok(Ok(Err(kube::Error::ProxyProtocolUnsupported { .. }))) => {
                Err(Error::Config("the proxy's URL must start with http, https or socks5".into()))
            }
            Ok(Ok(Err(error))) => Err(Error::Config(format!("the kubeconfig cannot be used: {error}"))),
            // Only kube's code ran, on what the kubeconfig and its plugin gave it, so this is bad input.
            Ok(Err(_)) => Err(Error::Config("the kubeconfig cannot be used: building a client from it crashed".into())),
            Err(_) => Err(Error::Config("the kubeconfig's credential plugin did not finish".into())),
        }
    }

    /// Fails with [`Error::Unreachable`] if `work` takes longer than `limit`. Every other connection to the server
    /// is then taken to be as dead: pooled ones are dropped, and watches start again.
    async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<T, Error> {
        let started = Instant::now();
        tokio::time::timeout(limit, work).await.map_err(|_| {
            let mut state = self.0.state.lock();
            // One slow request, such as one held by a webhook, says nothing while others are being answered.
            if state.answered.max(state.heard).is_none_or(|heard| heard < started) {
                self.0.silences.send_modify(|count| *count += 1);
            }
            state.suspect = true;
            let server = state.built.as_ref().map_or("the server", |built| &built.server);
            Error::Unreachable(format!("{server} did not answer within {}", humantime::format_duration(limit)))
        })
    }

    /// Sends a read. A new CRD answers 429 for a moment, so that is waited out.
    pub(super) async fn read(&self, request: &Request) -> Result<Body, Error> {
        for _ in 0..10 {
            match self.send(request.clone()).await {
                Err(Fault { cause: Some(Cause::WarmingUp), .. }) => tokio::time::sleep(WARMING_UP).await,
                answer => return Ok(answer?),
            }
        }
        Ok(self.send(request.clone()).await?)
    }

    /// Sends a request and returns the body of a successful response, unread.
    pub(super) async fn send(&self, mut request: Request) -> Result<Body, Fault> {
        let Built { client, server, .. } = self.built().await;
        let client = client?;
        let carried_secret = request.plural == "secrets" && !request.is_read();
        let limit = self.0.timeout.saturating_add(upload_time(request.size()));
        request.message.headers_mut().entry(header::ACCEPT).or_insert(HeaderValue::from_static("application/json"));
        let exchange = async {
            let response = client.send(request.message.map(Body::from)).await;
            let response = response.map_err(|error| Error::from_transport(&error, &server))?;
            self.note_answer(response.headers());
            let (code, body) = (response.status(), response.into_body());
            if code.is_success() {
                return Ok(body);
            }
            let body = self.read_rest(body, Vec::new()).await?;
            Err(Fault::from_response(code.as_u16(), &body, &request.plural, carried_secret))
        };
        self.within(limit, exchange).await?.inspect_err(|fault: &Fault| {
            self.0.state.lock().suspect |=
                matches!(fault.error, Error::Unauthorized | Error::Unreachable(_) | Error::Config(_));
        })
    }

    fn note_answer(&self, headers: &http::HeaderMap) {
        let date = headers.get(header::DATE).and_then(|date| date.to_str().ok());
        let date = date.and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok());
        let mut state = self.0.state.lock();
        state.answered = Some(Instant::now());
        // The header has whole seconds, so only a difference beyond that is skew.
        if let Some(skew) = date.map(|date| date.duration_since(Timestamp::now()))
            && (skew - state.skew).abs() > SignedDuration::from_secs(2)
        {
            state.skew = if skew.abs() > SignedDuration::from_secs(2) { skew } else { SignedDuration::ZERO };
        }
    }

    /// The next piece of a body, or `None` at its end. Fails after a silence of `limit`.
    pub(super) async fn chunk(
        &self,
        body: &mut Body,
        limit: Duration,
    ) -> Result<Option<impl AsRef<[u8]> + use<>>, Error> {
        while let Some(frame) = self.within(limit, body.frame()).await? {
            if let Ok(data) = frame.map_err(|error| Error::from_transport(&error, "the server"))?.into_data() {
                self.0.state.lock().heard = Some(Instant::now());
                return Ok(Some(data));
            }
        }
        Ok(None)
    }
}

//! The HTTP client for one configuration. kube's own runs an exec plugin three times, and refuses proxies and
//! certificates that kubectl accepts, so only its layers for addresses, tokens and impersonation are used.

mod certificate;
pub(super) mod exec;
pub(super) mod proxy;
mod tls;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderValue, Request, Response, Uri, header};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{
            Connection, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioTimer},
};
use jiff::Timestamp;
use kube::{
    Config,
    client::{AuthError, ConfigExt},
};
use rustls::pki_types::ServerName;
use secrecy::ExposeSecret;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

use super::{Cause, Error, Fault};
use crate::model::{limits, text};

type Stack = BoxCloneSyncService<Request<Full<Bytes>>, Response<Incoming>, BoxError>;

#[derive(Clone)]
pub(super) struct Transport {
    stack: Stack,
    /// When the credential that an exec plugin gave runs out.
    expires: Option<Timestamp>,
}

fn unusable(cause: impl std::fmt::Display) -> Error {
    Error::Config(text::capped(&format!("the kubeconfig cannot be used: {cause}"), limits::MESSAGE))
}

impl Transport {
    /// Any exec plugin has been run by now. Blocks if the kubeconfig has an `auth-provider` with a command.
    pub fn new(mut config: Config, user_agent: &str, expires: Option<Timestamp>) -> Result<Self, Error> {
        let agent = format!("{user_agent}/{}", env!("CARGO_PKG_VERSION"));
        config.headers.extend(agent.parse().ok().map(|agent| (header::USER_AGENT, agent)));
        // kube would panic.
        let is_unfit = |c: char| c.is_control() || !c.is_ascii();
        if config.auth_info.token.as_ref().is_some_and(|token| token.expose_secret().contains(is_unfit)) {
            return Err(Error::Config(
                "the token has a line break or another character that is not printable ASCII".into(),
            ));
        }
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let stack = match &config.proxy_url {
            None => stack(&config, tcp),
            Some(url) => {
                let (address, login) = proxy::parts(url)?;
                if address.scheme_str().is_some_and(|scheme| scheme.starts_with("socks5")) {
                    let socks = SocksV5::new(address, tcp);
                    stack(&config, login.into_iter().fold(socks, |socks, (user, word)| socks.with_auth(user, word)))
                } else {
                    // As in Go, an https proxy is trusted as the server is.
                    let tls = HttpsConnectorBuilder::new().with_tls_config(tls::config(&config)?).https_or_http();
                    let tunnel = Tunnel::new(address, tls.enable_http1().wrap_connector(tcp));
                    let basic = |(user, word)| format!("Basic {}", STANDARD.encode(format!("{user}:{word}")));
                    let login = login.and_then(|login| HeaderValue::from_str(&basic(login)).ok());
                    stack(&config, login.into_iter().fold(tunnel, Tunnel::with_auth))
                }
            }
        };
        Ok(Self { stack: stack?, expires })
    }

    pub fn is_valid(&self) -> bool {
        self.expires.is_none_or(|end| end > Timestamp::now())
    }

    pub async fn send(self, request: Request<Vec<u8>>, server: &str) -> Result<Response<Incoming>, Fault> {
        self.stack.oneshot(request.map(Full::from)).await.map_err(|error| explain(&*error, server))
    }
}

fn stack<C>(config: &Config, connector: C) -> Result<Stack, Error>
where
    C: Service<Uri, Future: Send + 'static, Error: Into<BoxError>> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
{
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls::config(config)?).https_or_http();
    if let Some(name) = &config.tls_server_name {
        let name = ServerName::try_from(name.clone()).map_err(|_| unusable("tls-server-name is no host name"))?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let connector = https.enable_http1().wrap_connector(connector);
    let client = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
    let auth = config.auth_layer().map_err(|error| match error {
        kube::Error::Auth(error) => Error::Config(auth_fault(&error)),
        error => unusable(error),
    })?;
    let layers = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(auth)
        .layer(config.extra_headers_layer().map_err(unusable)?);
    Ok(Stack::new(layers.service(client.map_err(BoxError::from))))
}

/// By its deepest cause.
pub(super) fn explain(error: &(dyn std::error::Error + 'static), server: &str) -> Fault {
    let unreachable = |why| Error::Unreachable(text::capped(&format!("cannot reach {server}: {why}"), limits::MESSAGE));
    // An I/O error's source skips the error that it wraps.
    let wrapped = error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
    if let Some(auth) = error.downcast_ref() {
        Error::Config(auth_fault(auth)).into()
    } else if let Some(tls) = error.downcast_ref() {
        Fault { error: unreachable(certificate::explain(tls)), cause: Some(Cause::Distrust) }
    } else if let Some(deeper) = wrapped.map(|inner| inner as _).or_else(|| error.source()) {
        explain(deeper, server)
    } else {
        unreachable(error.to_string()).into()
    }
}

/// Of an `auth-provider`. kube quotes the output of its command, which is the credential.
fn auth_fault(error: &AuthError) -> String {
    match error {
        AuthError::AuthExecRun { out, .. } => format!("the kubeconfig's auth-provider failed ({})", out.status),
        AuthError::AuthExecParse(_) => "the kubeconfig's auth-provider printed no token".into(),
        other => text::capped(&format!("the kubeconfig's credential cannot be used: {other}"), limits::MESSAGE),
    }
}

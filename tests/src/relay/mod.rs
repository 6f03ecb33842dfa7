//! A loopback relay in front of an API server, whose faults are switched at run time.
//!
//! One mode holds at a time, and holds from the moment its method returns. A limit on bandwidth holds beside it.

mod forward;
mod listener;
pub(crate) mod wire;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http::{Method, StatusCode};
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::sync::{mpsc, oneshot};

use self::forward::Forwarder;
use self::listener::Listener;
use self::wire::Wire;
use crate::pki::Pki;
use crate::ports::retry_lost_race;
use crate::runtime::RUNTIME;
use crate::{ControlPlane, block_on, free_port};

/// Serves with the API server's own certificate, so only the URL in a kubeconfig changes.
pub struct Relay {
    url: String,
    forwarder: Arc<Forwarder>,
    tls: Tls,
    wire: Arc<Wire>,
    links: mpsc::UnboundedSender<(Link, oneshot::Sender<()>)>,
}

/// A request as the relay sees it.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    /// With the query.
    pub path: String,
    /// A gateway goes by this.
    pub has_service_account_token: bool,
}

impl Request {
    pub fn is_watch(&self) -> bool {
        self.path.split(['?', '&']).any(|parameter| matches!(parameter, "watch=true" | "watch=1"))
    }

    pub fn is_write(&self) -> bool {
        !self.method.is_safe()
    }
}

/// What happens to connections.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Link {
    Up,
    Cut,
    Stalled,
}

/// What happens to a request.
#[derive(Clone, Copy)]
enum Fault {
    Answer(StatusCode),
    Delay(Duration),
    Stall,
    TimeOut(Duration),
    Withhold,
}

type Tls = Arc<Mutex<Arc<ServerConfig>>>;
type Rule = Arc<dyn Fn(&Request) -> Option<Fault> + Send + Sync>;

impl Relay {
    pub fn start(plane: &ControlPlane) -> Result<Self> {
        let _entered = RUNTIME.enter();
        let forwarder = Arc::new(Forwarder::new(plane)?);
        let tls = Arc::new(Mutex::new(plane.pki.server_config()?));
        let wire = Arc::<Wire>::default();
        retry_lost_race(|| {
            let port = free_port();
            let listener = block_on(Listener::bind(port, tls.clone(), wire.clone(), forwarder.clone()))?;
            let (links, changes) = mpsc::unbounded_channel();
            RUNTIME.spawn(listener.run(changes));
            Ok(Self {
                url: format!("https://127.0.0.1:{port}"),
                forwarder: forwarder.clone(),
                tls: tls.clone(),
                wire: wire.clone(),
                links,
            })
        })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Ends any fault. What was delayed goes on at once; what was stalled stays silent.
    pub fn pass(&self) {
        self.wire.limit(None);
        self.set(Link::Up, Arc::new(|_| None));
    }

    /// Closes every connection, and from now on serves under a new CA, which it returns in PEM.
    pub fn rotate_ca(&self) -> Result<String> {
        let pki = Pki::generate()?;
        *self.tls.lock() = pki.server_config()?;
        self.cut();
        self.pass();
        Ok(pki.ca.pem())
    }

    /// New connections get these certificates, of which the first is the server's own.
    pub fn serve_as(&self, chain: &[&rcgen::Certificate], key: &rcgen::KeyPair) -> Result<()> {
        *self.tls.lock() = crate::pki::serving(chain, key)?;
        Ok(())
    }

    /// Closes every connection and refuses new ones.
    pub fn cut(&self) {
        self.set(Link::Cut, Arc::new(|_| None));
    }

    /// Every connection, open or new, goes silent for good without being closed.
    pub fn stall(&self) {
        self.set(Link::Stalled, Arc::new(|_| None));
    }

    /// Answers every request with `status`, and breaks open watches so that their clients meet it.
    pub fn answer(&self, status: u16) {
        self.answer_if(status, |_| true);
    }

    /// [`Relay::answer`] for matching requests only.
    pub fn answer_if(&self, status: u16, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) {
        self.inject(Fault::Answer(StatusCode::from_u16(status).expect("an HTTP status")), matches);
    }

    /// Matching requests are never forwarded or answered, and matching open watches go silent for good.
    pub fn stall_if(&self, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) {
        self.inject(Fault::Stall, matches);
    }

    /// Matching requests reach the server late. Of a matching watch, open or new, it is the events that are late.
    pub fn delay_if(&self, delay: Duration, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) {
        self.inject(Fault::Delay(delay), matches);
    }

    /// Delays until the next change of mode, so that a test can decide a race.
    pub fn hold_if(&self, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) {
        self.delay_if(Duration::MAX, matches);
    }

    /// Matching watches, open or new, end in good order but show no event and no bookmark, as from a watch cache
    /// that has stopped following etcd.
    pub fn withhold_if(&self, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) {
        self.inject(Fault::Withhold, matches);
    }

    /// The server gives matching requests, which must have a query, this long in place of its usual minute.
    pub fn time_out_if(&self, limit: Duration, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) {
        self.inject(Fault::TimeOut(limit), matches);
    }

    /// All connections together get this bandwidth, in each direction, until [`Relay::pass`].
    pub fn throttle(&self, bits_per_second: u32) {
        self.wire.limit(Some(bits_per_second));
    }

    /// Every request that has arrived, including those that the API server never saw.
    pub fn requests(&self) -> Vec<Request> {
        self.forwarder.requests()
    }

    fn inject(&self, fault: Fault, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) {
        self.set(Link::Up, Arc::new(move |request| matches(request).then_some(fault)));
    }

    /// Ordered so that no request slips through between two faults.
    fn set(&self, link: Link, rule: Rule) {
        if link == Link::Up {
            self.forwarder.set_rule(rule);
            self.set_link(link);
        } else {
            self.set_link(link);
            self.forwarder.set_rule(rule);
        }
    }

    fn set_link(&self, link: Link) {
        let (done, applied) = oneshot::channel();
        self.links.send((link, done)).expect("the relay is running");
        block_on(applied).expect("the relay is running");
    }
}

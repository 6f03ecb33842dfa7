//! A client for one Kubernetes API server. It connects as kubectl does, gives up on silence, and has errors that are safe
//! to show.
//!
//! kube forms the requests. Responses are decoded here, because kube logs one that it cannot
//! decode, Secrets included, and reads a list into memory whole.

mod backoff;
mod change;
mod connection;
mod deadline;
mod digest;
mod discovery;
mod error;
mod feed;
pub mod kubeconfig;
mod list;
pub mod object;
mod patience;
mod request;
mod resource;
pub mod room;
mod stored;
mod target;
pub mod text;
mod token;
mod transfer;
mod transport;
mod verbs;
mod version;

pub use self::{
    backoff::backoff,
    change::{Change, Outage},
    connection::{Caller, Cluster, Source},
    deadline::Deadline,
    digest::Digest,
    discovery::Served,
    error::{Cause, Error, Why},
    feed::{Event, Feeds},
    list::Filter,
    object::{Object, Version},
    resource::{Collection, Detail, Resource},
    target::{Place, Target},
    token::Token,
    verbs::{Mode, Verb},
};

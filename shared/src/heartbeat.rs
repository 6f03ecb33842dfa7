//! A shard's heartbeat Lease in the controller cluster, and what its age means.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::LeaseSpec;
use serde::{Deserialize, Serialize};

use crate::{
    names::{AGENT_MANAGER, annotation},
    object::{Meta, Object},
};

pub const STALE_AFTER: SignedDuration = SignedDuration::from_secs(30);

/// JSON in an annotation of the Lease.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Beat {
    pub format: u32,
    /// Grows with every beat. If it is ever lower than the shard remembers, the cluster was restored.
    pub sequence: u64,
    /// The UID of the shard's namespace: tells two clusters with one shard name apart.
    pub cluster: String,
    pub version: String,
    pub owner: String,
    /// What the agent cannot see.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential: Option<Validity>,
}

/// Of the token that the agent uses in the controller cluster.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Validity {
    pub issued: Timestamp,
    pub expires: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Heartbeat {
    pub beat: Beat,
    /// When the API server stored it, by its own clock. The agent's clock plays no part.
    pub at: Option<Timestamp>,
}

impl Heartbeat {
    pub fn read(lease: &Meta) -> Option<Self> {
        let beat = serde_json::from_str(lease.annotation(annotation::HEARTBEAT)?).ok()?;
        Some(Self { beat, at: lease.written(|manager| manager == AGENT_MANAGER) })
    }

    /// `now` is the API server's time too.
    pub fn age(&self, now: Timestamp) -> Option<SignedDuration> {
        self.at.map(|at| now.duration_since(at))
    }

    pub fn is_fresh(&self, now: Timestamp) -> bool {
        self.age(now).is_some_and(|age| age.abs() <= STALE_AFTER)
    }
}

/// When an election Lease was last renewed, by the API server's clock, if anyone holds it.
pub fn held_since(lease: &Object) -> Option<Timestamp> {
    let holder = lease.spec::<LeaseSpec>().ok()?.holder_identity?;
    lease.meta.written(|_| true).filter(|_| !holder.is_empty())
}

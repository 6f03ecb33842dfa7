//! The `Ready` condition of our own resources.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use nexus_shared::model::{limits, text};

/// A reason and a message.
type Said = (&'static str, String);

pub fn ready(outcome: Result<Said, Said>, generation: i64, old: Option<&Condition>) -> Condition {
    let status = if outcome.is_ok() { "True" } else { "False" };
    let since = old.filter(|old| old.status == status).map(|old| old.last_transition_time.clone());
    let (Ok((reason, message)) | Err((reason, message))) = outcome;
    Condition {
        type_: "Ready".into(),
        status: status.into(),
        reason: reason.into(),
        message: text::capped(&message, limits::MESSAGE),
        observed_generation: Some(generation),
        last_transition_time: since.unwrap_or_else(|| Time(Timestamp::now())),
    }
}

//! What objects mean, worked out apart from the planner so that the invariants do not share its mistakes.

use jiff::Timestamp;
use nexus_shared::desired::Guard;
use nexus_shared::{
    model::names::{AGENT_MANAGER, DEFAULT_OWNER, NCC, annotation, label},
    ownership::copy::{Hold, Observed},
    sync::Action,
};

use crate::cluster::Stored;

/// A label and an annotation that sources may have.
pub const TEAM: &str = "team";
/// A label that only copies have.
pub const LOCAL: &str = "local";
/// The label by which `Shard.spec.selector` declines an algorithm.
pub const NICHE: &str = "niche";
/// Every Secret value starts with this.
pub const SECRET_VALUE: &str = "hunter";
/// The shard refuses any content that has this value.
pub const REJECTED: &str = "rejected";
pub const UNREADABLE: &str = "maybe";
/// A key that a Secret may have, and an algorithm may require.
pub const EXTRA: &str = "extra";
/// A field of a spec that the shard lets no update change.
pub const CLASS: &str = "class";
/// Starts the UID of an object that was given the labels of a copy.
pub const LOOKALIKE: &str = "lookalike";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Here,
    Elsewhere,
    Declined,
    Gone,
    Invalid,
}

pub fn place(source: Option<&Stored>, member: &Stored) -> Place {
    let Some(source) = source else { return Place::Gone };
    let region = source.meta.annotation(annotation::SHARD_SELECTOR).and_then(|text| text.strip_prefix("region="));
    if is_unreadable(source) || region.is_some_and(|region| !["eu", "us"].contains(&region)) {
        Place::Invalid
    } else if region.is_some() && region != member.meta.label("region") {
        Place::Elsewhere
    } else if member.essence["spec"]["selector"].is_object() && source.meta.label(NICHE).is_some() {
        Place::Declined
    } else {
        Place::Here
    }
}

pub fn is_unreadable(object: &Stored) -> bool {
    object.meta.annotation(annotation::PAUSED) == Some(UNREADABLE)
}

/// Even if the pause has run out.
pub fn has_pause(object: &Stored) -> bool {
    object.meta.annotation(annotation::PAUSED) == Some("true")
}

pub fn is_paused(object: &Stored, now: Timestamp) -> bool {
    let until = object.meta.annotation(annotation::PAUSED_UNTIL);
    has_pause(object) && until.is_none_or(|until| now < until.parse().unwrap())
}

/// Of a Shard, the Fleet or any source.
pub fn forbids_change(object: &Stored, now: Timestamp) -> bool {
    is_paused(object, now) || is_unreadable(object)
}

pub fn is_withheld(source: &Stored) -> bool {
    source.meta.annotation(Guard::Export.annotation()) == Some("false")
}

pub fn is_exported(source: &Stored) -> bool {
    !is_withheld(source) && !is_unreadable(source)
}

pub fn adopts(source: &Stored) -> bool {
    source.meta.annotation(annotation::ADOPT).is_some()
}

pub fn orphans(source: &Stored) -> bool {
    source.meta.annotation(annotation::DELETION_STRATEGY).is_some()
}

pub fn is_rejected(object: &Stored) -> bool {
    object.essence["spec"]["imageTag"] == REJECTED || object.essence["data"]["value"] == REJECTED
}

pub fn has_extra(secret: &Stored) -> bool {
    secret.essence["data"].get(EXTRA).is_some()
}

/// Until it is adopted.
fn is_lookalike(copy: &Stored) -> bool {
    copy.meta.uid.starts_with(LOOKALIKE) && copy.meta.managed_fields.iter().all(|entry| entry.manager != AGENT_MANAGER)
}

pub fn has_our_labels(copy: &Stored) -> bool {
    !is_lookalike(copy)
        && copy.meta.label(label::APP) == Some(NCC)
        && copy.meta.label(label::OWNER) == Some(DEFAULT_OWNER)
}

pub fn has_other_owner(copy: &Stored) -> bool {
    copy.meta.label(label::OWNER).is_some_and(|owner| owner != DEFAULT_OWNER)
}

pub fn has_marks(copy: &Stored) -> bool {
    !is_lookalike(copy) && copy.meta.annotation(annotation::MARKS).is_some()
}

/// Whether the object itself shows that it is ours, as it must to a restarted agent.
pub fn is_ours(copy: &Stored) -> bool {
    has_our_labels(copy) || has_marks(copy) && !has_other_owner(copy)
}

pub fn hold(copy: &Stored) -> Option<Hold> {
    Observed::new(&copy.meta, DEFAULT_OWNER).hold()
}

pub fn is_pruned(copy: &Stored, member: &Stored) -> bool {
    let id = Observed::new(&copy.meta, DEFAULT_OWNER).hold_id();
    id.zip(member.meta.annotation(annotation::PRUNE)).is_some_and(|(id, ids)| ids.contains(&id.to_string()))
}

pub fn must_be_replaced(old: &Stored, new: &Stored) -> bool {
    old.essence["type"] != new.essence["type"]
        || old.essence["spec"][CLASS] != new.essence["spec"][CLASS]
        || old.essence["immutable"] == true && old.essence != new.essence
}

pub fn is_running(job: &Stored) -> bool {
    job.status.is_none()
}

pub fn is_change(action: Action) -> bool {
    !matches!(action, Action::Hold | Action::Bookkeeping)
}

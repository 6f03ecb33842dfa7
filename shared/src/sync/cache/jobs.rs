//! What is kept of a Job on the shard.

use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    desired::{References, references},
    model::{Digest, Object},
};

pub struct Job {
    pub name: String,
    pub references: References,
    pub end: Option<End>,
}

pub struct End {
    pub has_failed: bool,
    /// A digest of the Job's UID.
    pub id: Digest,
    pub created: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

impl Job {
    pub fn new(job: Object) -> Self {
        let conditions = job.status::<Status>().conditions;
        let is = |name| conditions.iter().any(|condition| condition.status == "True" && condition.r#type == name);
        let end = || End { has_failed: is("Failed"), id: Digest::of(&job.meta.uid), created: job.created() };
        let end = (is("Complete") || is("Failed")).then(end);
        Self { references: references::of_pods(&job.content), end, name: job.meta.name }
    }
}

//! Steers by annotation, and waits for the shards to answer.

use std::{collections::BTreeMap, time::Duration};

use clap::{ArgAction, builder::BoolishValueParser};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use nexus_shared::{
    api::{self, FleetSpec},
    cluster::{Error, Mode},
    fleet::View,
    model::{key::Key, names, object::Version, text},
};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    failure::{Doing, Failure, Outcome},
    fleet::Fleet,
};

#[derive(clap::Args)]
pub struct WaitArgs {
    /// Wait for the shards to answer
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, value_name = "BOOL")]
    #[arg(default_value = "true", default_missing_value = "true", value_parser = BoolishValueParser::new())]
    pub wait: bool,
    /// How long to wait
    #[arg(long, default_value = "60s", value_parser = crate::cli::duration, value_name = "DURATION")]
    pub timeout: Duration,
}

/// What an annotation can be put on.
#[derive(Clone, PartialEq)]
pub enum Scope {
    Fleet,
    Shard(String),
    Object(Key),
}

impl std::fmt::Display for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Fleet => f.write_str("fleet"),
            Self::Shard(name) => write!(f, "shard/{name}"),
            Self::Object(key) => key.fmt(f),
        }
    }
}

impl Scope {
    /// The objects if any are selected, else the shard, else the fleet.
    pub fn chosen(fleet: &Fleet, selection: &crate::select::Selection, shard: Option<&str>) -> Outcome<Vec<Self>> {
        match shard {
            _ if !selection.is_empty() => {
                Ok(selection.some_keys(fleet, crate::select::Shared::Refuse)?.into_iter().map(Self::Object).collect())
            }
            Some(name) => Ok(vec![Self::Shard(fleet.shard(name)?.name.clone())]),
            None => Ok(vec![Self::Fleet]),
        }
    }

    /// Sets annotations, or removes those that are `None`. Returns the version that has them.
    pub async fn annotate(&self, fleet: &Fleet, annotations: &BTreeMap<&str, Option<String>>) -> Outcome<Version> {
        let connection = &fleet.connection;
        let (collection, name) = match self {
            Self::Fleet => (connection.collection("Fleet"), names::FLEET),
            Self::Shard(name) => (connection.collection("Shard"), &**name),
            Self::Object(key) => (fleet.collection(&key.kind).await?, &*key.name),
        };
        let patch = json!({"metadata": {"annotations": annotations}});
        let mut written = connection.cluster.merge_patch(&collection, name, &patch).await;
        if *self == Self::Fleet && matches!(written, Err(Error::NotFound)) {
            match connection.cluster.create(&collection, &api::Fleet::new(name, FleetSpec::default()), Mode::Real).await
            {
                Ok(_) | Err(Error::AlreadyExists) => {
                    written = connection.cluster.merge_patch(&collection, name, &patch).await
                }
                Err(error) => written = Err(error),
            }
        }
        match written {
            Err(Error::NotFound) => Err(Failure::not_so(format!("{self} does not exist in {}", connection.place))),
            written => Ok(written.doing(format_args!("annotate {self}"))?.meta.resource_version),
        }
    }
}

/// How far the shards have got.
#[derive(Default)]
pub struct Progress {
    pub done: usize,
    /// By shard, or by algorithm: what is awaited there.
    pub waiting: BTreeMap<String, String>,
    pub failed: Vec<String>,
}

impl Progress {
    /// A shard that is offline explains itself; otherwise `why` does.
    pub fn awaits(&mut self, view: &View, shard: &str, now: Timestamp, why: impl FnOnce() -> String) {
        if !self.waiting.contains_key(shard) {
            self.waiting.insert(shard.into(), view.offline(shard, now).unwrap_or_else(why));
        }
    }

    /// What failed and what is still awaited, as a failure; `headline` words the names of the latter.
    pub fn conclude(self, failed: &str, headline: impl FnOnce(String) -> String) -> Outcome {
        let headline = match self.waiting.is_empty() {
            true if self.failed.is_empty() => return Ok(()),
            true => failed.to_owned(),
            false => headline(text::some_of(self.waiting.keys(), 5)),
        };
        let waiting = self.waiting.into_iter().map(|(name, why)| format!("{name}: {why}"));
        Err(Failure::listing(headline, self.failed.into_iter().chain(waiting).collect()))
    }
}

/// Looks again after each change until nothing is awaited or the time is up. Shows progress on a terminal.
pub async fn until(
    fleet: &mut Fleet,
    timeout: Duration,
    mut look: impl FnMut(&View, Timestamp) -> Progress,
) -> Outcome<Progress> {
    let deadline = Instant::now() + timeout;
    let spinner = ProgressBar::new_spinner();
    if let Ok(style) = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}") {
        spinner.set_style(style);
    }
    let outcome = loop {
        let progress = fleet.check().map(|()| look(&fleet.view, fleet.now()));
        let message = match &progress {
            Ok(progress) if progress.waiting.is_empty() => None,
            Ok(Progress { waiting, .. }) => {
                let why = waiting.values().next().map(String::as_str).unwrap_or_default();
                Some(format!("waiting for {} ({why})", text::some_of(waiting.keys(), 3)))
            }
            Err(_) => Some("lost sight of the controller cluster".into()),
        };
        match message.filter(|_| Instant::now() < deadline) {
            Some(message) => spinner.set_message(text::printable(&message)),
            None => break progress,
        }
        fleet.refresh().await;
    };
    spinner.finish_and_clear();
    outcome
}

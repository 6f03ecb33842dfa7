//! The annotations that users steer with, read once into types.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, LazyLock},
    time::Duration,
};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    desired::{
        PausedOn, Profile, Readiness, Terms, Unreadable,
        values::{flag, read, time, word},
    },
    model::{Digest, Kind, Object, Selector, Tags, names::annotation, text},
};

/// A shorter `reconcile-interval` is raised to this.
pub const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
}

impl Pause {
    pub fn read(annotations: &Tags) -> Result<Option<Self>, Unreadable> {
        let until = Self::read_end(annotations)?;
        let note =
            |name| annotations.get(name).map(|note| text::capped(note.trim(), 200)).filter(|note| !note.is_empty());
        let paused = read(annotations, annotation::PAUSED, flag)?.unwrap_or(false);
        Ok(paused.then(|| Self { reason: note(annotation::PAUSED_REASON), by: note(annotation::PAUSED_BY), until }))
    }

    /// One that the plugin keeps. If that cannot be read, it holds.
    pub(crate) fn kept(annotations: &Tags) -> Option<Self> {
        Self::read(annotations).unwrap_or(Some(Self::default()))
    }

    pub(crate) fn read_end(annotations: &Tags) -> Result<Option<Timestamp>, Unreadable> {
        read(annotations, annotation::PAUSED_UNTIL, time)
    }

    pub fn holds_at(&self, now: Timestamp) -> bool {
        self.until.is_none_or(|until| now < until)
    }

    /// `"bad model", by ada, 1h52m left`
    pub fn summary(&self, now: Timestamp) -> String {
        let parts = [
            self.reason.as_ref().map(|reason| format!("\"{reason}\"")),
            self.by.as_ref().map(|by| format!("by {by}")),
            self.until.map(|until| format!("{} left", text::span(until.duration_since(now)))),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

/// The value of a `resync` annotation, shortened to a digest if it would not fit in a report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Token(Box<str>);

impl Token {
    pub fn new(value: &str) -> Self {
        Self(if value.len() <= 64 { value.into() } else { Digest::of(&value).to_string().into() })
    }

    pub(crate) fn read(annotations: &Tags) -> Option<Self> {
        annotations.get(annotation::RESYNC).map(|value| Self::new(value))
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// All that the annotations of an algorithm ask for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Controls {
    pub pause: Option<Pause>,
    /// Where the pause holds, if not everywhere.
    pub paused_on: Option<PausedOn>,
    pub shard_selector: Option<Selector>,
    pub partition: Option<String>,
    pub orphan: bool,
    pub adopt: bool,
    pub readiness: Option<Readiness>,
    pub failure: Option<Readiness>,
    pub interval: Option<Duration>,
    pub runs_once: bool,
    /// Under `run-once`: whether a run may be replaced. Without it, a copy is edited in place.
    pub ended: Option<Readiness>,
    pub profile: Arc<Profile>,
    pub(crate) terms: Terms,
}

impl Controls {
    /// Most algorithms have none of our annotations, and share one value.
    pub fn read(kind: &Kind, object: &Object, profile: &Arc<Profile>) -> Result<Arc<Self>, Unreadable> {
        static NONE: LazyLock<Arc<Controls>> = LazyLock::new(Arc::default);
        let annotations = &object.meta.annotations;
        if !kind.is_custom() && !annotations.keys().any(|name| name.starts_with(annotation::PREFIX)) {
            return Ok(NONE.clone());
        }
        profile.fault.clone().map_or(Ok(()), Err)?;
        // `None` if the annotation is not there.
        let test = |name, known: &Option<Readiness>| {
            read(annotations, name, |value| match &*word(value) {
                "none" => Ok(None),
                "auto" if known.is_none() => Err("its kind has no test for that; write CEL".into()),
                "auto" => Ok(known.clone()),
                _ => Readiness::compile(value).map(Some),
            })
        };
        let runs_once = read(annotations, annotation::RUN_ONCE, flag)?.unwrap_or(profile.runs_once);
        let readiness = test(annotation::READINESS, &profile.readiness)?.flatten();
        let failure = test(annotation::FAILURE, &profile.failure)?.unwrap_or_else(|| profile.failure.clone());
        let ended = test(annotation::ENDED, &profile.ended)?.unwrap_or_else(|| profile.ended.clone());
        let watched = failure.is_some() || runs_once && readiness.is_some();
        let strategy = |value: &str| match word(value).as_str() {
            "orphan" => Ok(true),
            "delete" => Ok(false),
            _ => Err("use orphan or delete".into()),
        };
        let interval = |value: &str| match humantime::parse_duration(value) {
            Ok(interval) => Ok(interval.clamp(SHORTEST_INTERVAL, Duration::from_hours(24 * 365))),
            Err(_) => Err("use a duration, such as 90s or 1h30m".into()),
        };
        Ok(Arc::new(Self {
            terms: Terms::read(annotations, &object.content, profile, watched)?,
            paused_on: PausedOn::read(annotations)?,
            pause: Pause::read(annotations)?,
            shard_selector: read(annotations, annotation::SHARD_SELECTOR, str::parse)?,
            partition: read(annotations, annotation::PARTITION, |name| Ok(name.to_owned()))?.filter(|n| !n.is_empty()),
            orphan: read(annotations, annotation::DELETION_STRATEGY, strategy)?.unwrap_or(false),
            adopt: read(annotations, annotation::ADOPT, flag)?.unwrap_or(false),
            readiness,
            ended: ended.filter(|_| runs_once),
            profile: profile.clone(),
            interval: read(annotations, annotation::RECONCILE_INTERVAL, interval)?,
            failure,
            runs_once,
        }))
    }
}

pub(crate) fn accepted_at(annotations: &Tags) -> Result<Option<Timestamp>, Unreadable> {
    read(annotations, annotation::ACCEPT_OLDER, time)
}

/// The holds that a Shard's `prune` annotation releases.
pub fn pruned(annotations: &Tags) -> Result<BTreeSet<Digest>, Unreadable> {
    let ids = |value: &str| {
        let ids = value.split(|c: char| c == ',' || c.is_whitespace()).filter(|id| !id.is_empty());
        ids.map(|id| id.parse().map_err(|_| "list the ids of holds, or use `kubectl nexus prune`".into())).collect()
    };
    Ok(read(annotations, annotation::PRUNE, ids)?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{at, ours};

    #[test]
    fn ordinary_spellings_of_true_and_false_work() {
        let paused = |value| Pause::read(&ours(&[("paused", value)])).unwrap().is_some();
        assert!(["true", "True", "\"yes\"", " ON\r\n", "\u{feff}1"].into_iter().all(paused));
        assert!(!["false", "No", "'off'", "0"].into_iter().any(paused));
    }

    #[test]
    fn a_pause_ends_by_itself() {
        let until = at(60).to_string();
        let pause = Pause::read(&ours(&[("paused", "true"), ("paused-until", &until)])).unwrap().unwrap();
        assert!(pause.holds_at(at(59)) && !pause.holds_at(at(60)));
    }

    #[test]
    fn an_unreadable_value_names_its_annotation_and_the_fix() {
        for (name, value, fix) in [
            ("paused", "maybe", "use true or false"),
            ("paused-until", "tomorrow", "use an RFC 3339 time, such as 2030-01-31T18:00:00Z"),
            ("deletion-strategy", "orphn", "use orphan or delete"),
            ("reconcile-interval", "often", "use a duration, such as 90s or 1h30m"),
            ("shard-selector", "a=b,", "a comma has no requirement beside it"),
        ] {
            assert_eq!(
                crate::fixtures::mla("a", &[(name, value)], &[]).controls.unwrap_err().0,
                format!(
                    "annotation nexus.sneaksanddata.com/{name} has the value \"{value}\", which cannot be read: {fix}"
                )
            );
        }
    }

    #[test]
    fn a_tiny_interval_is_raised_to_the_minimum() {
        let controls = crate::fixtures::mla("a", &[("reconcile-interval", "1ms")], &[]).controls.unwrap();
        assert_eq!(controls.interval, Some(SHORTEST_INTERVAL));
    }
}

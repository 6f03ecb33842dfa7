//! What the coordinator has seen become of one Secret's values. It stays in memory, like any digest of them.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::model::{Digest, Object, Version};

const MOST_CONTENTS: usize = 16;

/// One version of a Secret.
#[derive(Clone)]
pub struct Sight {
    version: Version,

    /// Of the name of the restore that it came from.
    restore: Option<Digest>,
    /// Sorted.
    values: Box<[Digest]>,
}

impl Sight {
    pub fn new(secret: &Object) -> Self {
        let data: BTreeMap<&str, &RawValue> =
            secret.content.raw("data").and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let mut values: Box<[_]> = data.values().map(Digest::of).collect();
        values.sort_unstable();
        let restore = secret.meta.label(crate::model::names::label::RESTORE).map(|name| Digest::of(&name));
        Self { version: secret.meta.resource_version, restore, values }
    }
}

fn is_within(part: &[Digest], all: &[Digest]) -> bool {
    part.iter().all(|value| all.binary_search(value).is_ok())
}

/// To add, drop or rename a key rotates nothing.
fn is_alike(a: &[Digest], b: &[Digest]) -> bool {
    is_within(a, b) || is_within(b, a)
}

pub struct Witness {
    last: Sight,
    pub(super) first_seen: Version,

    /// Each with a version before which it was not there; 0 if none is known.
    contents: Vec<(Version, Box<[Digest]>)>,
}

impl Witness {
    pub fn new(sight: Sight) -> Self {
        let contents = vec![(Version::default(), sight.values.clone())];
        Self { first_seen: sight.version, contents, last: sight }
    }

    /// `is_next` says that no version came between the last and this one.
    pub fn note(&mut self, sight: Sight, is_next: bool) {
        let is_restored = sight.restore.is_some() && sight.restore != self.last.restore;
        if sight.version < self.last.version || is_restored {
            return *self = Self::new(sight);
        }

        let since = if is_next { sight.version } else { self.last.version };
        self.last = sight;
        if self.contents.iter().all(|(_, values)| *values != self.last.values) {
            if self.contents.len() == MOST_CONTENTS {
                self.contents.remove(MOST_CONTENTS / 2);
            }
            self.contents.push((self.earliest_alike().unwrap_or(since), self.last.values.clone()));
        }
    }

    fn earliest_alike(&self) -> Option<Version> {
        self.contents.iter().filter(|(_, values)| is_alike(values, &self.last.values)).map(|(since, _)| *since).min()
    }

    /// For when whoever could read a part of the present content can read all of it. Otherwise a Secret that began
    /// with only a user name would never count as rotated.
    pub(super) fn forget_parts(&mut self) {
        self.contents
            .retain(|(_, values)| values.len() >= self.last.values.len() || !is_within(values, &self.last.values));
    }

    /// No earlier version had the present values.
    pub(super) fn fresh_since(&self) -> Version {
        self.earliest_alike().unwrap_or_default()
    }

    pub(super) fn version(&self) -> Version {
        self.last.version
    }

    pub fn is_restored(&self) -> bool {
        self.last.restore.is_some()
    }

    /// Takes over what an earlier coordinator knew of the content of `version`, if this one began with that.
    pub(super) fn vouch(&mut self, version: Version, fresh_since: Version) {
        let undated =
            self.contents.iter_mut().filter(|(since, _)| self.first_seen == version && *since == Version::default());
        undated.for_each(|(since, _)| *since = fresh_since);
    }
}

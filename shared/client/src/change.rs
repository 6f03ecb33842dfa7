//! How a collection that is followed changes, and why one cannot be followed.

use std::collections::BTreeMap;

use crate::{Error, Version};

#[derive(Clone)]
pub enum Change<T> {
    /// A whole list, as of a version. What it lacks is gone.
    Listed(Vec<T>, Version),
    Applied(T),
    Deleted(T),
}

impl<T> Change<T> {
    /// Keeps `map` equal to the collection. `entry` may leave an object out.
    pub fn apply_to<K: Ord, V>(self, map: &mut BTreeMap<K, V>, entry: impl Fn(T) -> Option<(K, V)>) {
        match self {
            Self::Listed(items, _) => *map = items.into_iter().filter_map(entry).collect(),
            Self::Applied(item) => map.extend(entry(item)),
            Self::Deleted(item) => _ = entry(item).and_then(|(key, _)| map.remove(&key)),
        }
    }

    pub fn filter_map<U>(self, convert: impl Fn(T) -> Option<U>) -> Option<Change<U>> {
        match self {
            Self::Listed(items, version) => {
                Some(Change::Listed(items.into_iter().filter_map(convert).collect(), version))
            }
            Self::Applied(item) => convert(item).map(Change::Applied),
            Self::Deleted(item) => convert(item).map(Change::Deleted),
        }
    }
}

/// Why a collection cannot be seen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outage {
    /// The cluster does not serve the kind.
    NotInstalled,
    ClusterScoped,
    Forbidden(String),
    Failing(String),
}

impl From<Error> for Outage {
    fn from(error: Error) -> Self {
        match error {
            Error::NotFound | Error::NotServed(_) => Self::NotInstalled,
            Error::Forbidden(message) => Self::Forbidden(message),
            other => Self::Failing(other.to_string()),
        }
    }
}

//! What one shard should have. Placement, export, variants, revisions, guards and pauses are given their meaning here,
//! and sync, grants, `status`, `diff` and `doctor` all act on the same answer. A new limit on where a
//! dependency may go belongs in [`narrowing`].

pub mod narrowing;
mod placement;
mod route;

use jiff::Timestamp;
use serde::Serialize;

pub(crate) use self::route::barred;
pub use self::{
    placement::{Placement, Target},
    route::{Origin, Route, route},
};
use crate::{
    api::Phase,
    catalog::{Catalog, Member, Presence},
    desired::Pause,
    model::{Digest, Key, Version},
};

/// What one shard should have under the name of a dependency.
#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    /// The content of [`Resolution::object`].
    Copy,
    /// It is staged and no revision has reached this shard, so a copy stays as it is.
    Unreleased,
    /// The shard may not have it. Says why, after the dependency's name.
    Withdraw(Box<str>),
    /// Something must be corrected first, and a copy stays as it is.
    Unreadable(Box<str>),
    /// No source of that name exists.
    Absent,
    /// The variant or the revision for this shard does not exist.
    Lacking,
    /// It is staged, and was deleted.
    Deleted,
    /// What it comes from has not been heard of.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resolution {
    pub wanted: Wanted,
    /// `None` if only the source of its own name bears on it.
    pub route: Option<Route>,
    /// Of what the copy is compared with. `None` if that does not exist.
    pub version: Option<Version>,
    /// Something on the way cannot be read. It may have meant a pause, so even a withdrawal waits.
    pub is_unreadable: bool,
    /// The pause of a source that holds on this shard, and lasts longest.
    pub pause: Option<Pause>,
    /// No pause of an algorithm freezes the copy.
    pub bypasses_pauses: bool,
    /// Workloads with stale pods are restarted.
    pub restarts: bool,
    /// The latest `accept-older` of a source.
    pub accepted_at: Option<Timestamp>,
    pub staging: Option<Staging>,
    pub(crate) input: Input,
}

/// How a shard stands in the rollout of a source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Staging {
    /// The coordinator has published the rollout.
    pub is_assigned: bool,
    /// The source has content that may yet reach this shard.
    pub awaits_newer: bool,
    /// The shard's revision is where an undo went.
    pub is_undone: bool,
    pub undone_at: Option<Timestamp>,
    /// How many finished Jobs to count.
    pub jobs: u32,
}

/// Which version of a dependency a report speaks of.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Input {
    /// Of the source with its own name; `None` if that does not exist.
    Own(Option<Version>),
    /// A digest of its route, and of the version of each source on it.
    Routed(Digest),
}

/// It reads only the sources on the way to this one name, and asks `presence` of no other.
pub fn resolve(catalog: &Catalog, key: &Key, shard: &Member, presence: impl Fn(&Key) -> Presence) -> Resolution {
    Resolution::along(route(catalog, key, shard), catalog, key, presence)
}

impl Wanted {
    /// For a source on which nothing is in force, which needs no catalog.
    pub(crate) fn plain(presence: Presence) -> &'static Self {
        match presence {
            Presence::At(_) => &Self::Copy,
            Presence::Absent => &Self::Absent,
            Presence::Unknown => &Self::Unknown,
        }
    }

    /// Whether its content may not even be read.
    pub fn is_barred(&self) -> bool {
        matches!(self, Self::Withdraw(_) | Self::Unreadable(_))
    }
}

impl Resolution {
    /// For whoever does not see every Shard: their labels may make this name another shard's variant.
    pub(crate) fn in_doubt(catalog: &Catalog, key: &Key, presence: impl Fn(&Key) -> Presence) -> Option<Self> {
        let undecided = || Some(Route::undecided(key, "it may be another shard's variant"));
        catalog.variants.is_in_doubt(key).then(|| Self::along(undecided(), catalog, key, presence))
    }

    /// For a shard with no copy, which gets none whether a narrowing leaves it out or is a typo.
    pub(crate) fn presuming_a_match(
        self,
        catalog: &Catalog,
        key: &Key,
        shard: &Member,
        presence: impl Fn(&Key) -> Presence,
    ) -> Self {
        self.route
            .as_ref()
            .and_then(|route| route.if_matched(catalog, shard))
            .map_or(self, |route| Self::along(Some(route), catalog, key, presence))
    }

    /// What any source on the way asks for covers the copy.
    fn along(route: Option<Route>, catalog: &Catalog, key: &Key, presence: impl Fn(&Key) -> Presence) -> Self {
        let keys = route.as_ref().map_or(std::slice::from_ref(key), |route| &route.sources);
        let sources = || keys.iter().map(|source| catalog.dependency(source));
        let paused = keys.iter().filter(|source| route.as_ref().is_none_or(|route| !route.spared.contains(source)));
        let pauses = paused.filter_map(|source| catalog.dependency(source).pause.as_ref());
        let origin = route.as_ref().map(|route| &route.origin);
        let object = route.as_ref().map_or(Some(key), Route::object);
        let staged = origin.and_then(Origin::staged).map(|source| (source, presence(source)));
        let found = object.map_or(Presence::Unknown, &presence);

        let unreadable = sources().find_map(|source| source.unreadable.clone());
        let withheld = sources().find_map(|source| source.withheld.clone());
        let is_unreadable = unreadable.is_some() || matches!(origin, Some(Origin::Undecided(_)));
        let wanted = match (withheld, unreadable, origin) {
            (Some(why), ..) => Wanted::Withdraw(why),
            (_, Some(why), _) => Wanted::Unreadable(why),
            (.., Some(Origin::Undecided(why))) => Wanted::Unreadable(why.as_str().into()),
            (.., Some(Origin::Withheld(why))) => Wanted::Withdraw(why.as_str().into()),
            _ => match (staged.map(|(_, presence)| presence), found) {
                (Some(Presence::Absent), _) => Wanted::Deleted,
                (Some(Presence::Unknown), _) | (_, Presence::Unknown) => Wanted::Unknown,
                (_, Presence::At(_)) if matches!(origin, Some(Origin::Unreleased(_))) => Wanted::Unreleased,
                (_, Presence::At(_)) => Wanted::Copy,
                (_, Presence::Absent) if object == Some(key) => Wanted::Absent,
                (_, Presence::Absent) => Wanted::Lacking,
            },
        };
        let version = match wanted {
            Wanted::Withdraw(_) | Wanted::Unreadable(_) if route.is_some() => Some(Version::default()),
            Wanted::Deleted | Wanted::Unknown => None,
            _ => found.version(),
        };
        Self {
            pause: pauses.max_by_key(|pause| (pause.until.is_none(), pause.until)).cloned(),
            bypasses_pauses: sources().any(|source| source.bypass_pauses),
            restarts: sources().rev().find_map(|source| source.restart).unwrap_or(false),
            accepted_at: sources().filter_map(|source| source.accepted_at).max(),
            staging: staged.map(|(source, presence)| {
                Staging::new(catalog, source, origin.and_then(Origin::number).unwrap_or(0), presence.version())
            }),
            input: route.as_ref().map_or(Input::Own(found.version()), |route| {
                Input::Routed(route.digest(|object| presence(object).version()))
            }),
            wanted,
            is_unreadable,
            version,
            route,
        }
    }

    /// The object in the controller cluster that has the content for the dependency `key`.
    pub fn object<'a>(&'a self, key: &'a Key) -> Option<&'a Key> {
        self.route.as_ref().map_or(Some(key), Route::object)
    }
}

impl Staging {
    fn new(catalog: &Catalog, source: &Key, revision: u32, version: Option<Version>) -> Self {
        let assignment = catalog.assignment(source);
        let undo = assignment.filter(|assignment| assignment.is_undone_to(revision));
        Self {
            is_assigned: assignment.is_some(),
            awaits_newer: assignment.is_none_or(|assignment| {
                revision < assignment.newest && assignment.phase != Phase::Undone
                    || version.is_some_and(|version| version != assignment.source_version)
            }),
            is_undone: undo.is_some(),
            undone_at: undo.and_then(|assignment| assignment.undone_at),
            jobs: assignment.map_or(0, |assignment| assignment.jobs),
        }
    }
}

#[cfg(test)]
mod tests;

//! The other Shards, which an agent follows only once it needs them: to tell a selector that leaves this shard out
//! from a typo that matches none. Without them, what cannot be told changes nothing, as a typo does not.

use super::{Cache, Role};
use crate::resolve::{Origin, Placement, Route};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Neighbours {
    Unneeded,
    Needed,
    /// The next list of Shards has them.
    Asked,
    #[default]
    Known,
}

impl Neighbours {
    /// Meanwhile the report would call a typo what may be none.
    pub fn are_awaited(self) -> bool {
        matches!(self, Self::Needed | Self::Asked)
    }

    fn need(&mut self) {
        if *self == Self::Unneeded {
            *self = Self::Needed;
        }
    }

    pub fn note_route(&mut self, route: &Route) {
        if matches!(route.origin, Origin::Undecided(_)) {
            self.need();
        }
    }
}

impl Cache {
    /// The role of an algorithm that seems to match no shard. That matters only where there is a copy to remove.
    pub(super) fn without_neighbours(&mut self, key: &crate::model::Key, role: Role) -> Role {
        let item = self.algorithms.get(key).filter(|_| self.neighbours != Neighbours::Known);
        let Some((item, member)) = item.zip(self.member()).filter(|_| matches!(role, Role::Invalid(_))) else {
            return role;
        };
        let target = item.source.get().and_then(|source| self.catalog.topology.target(source).ok());
        if target.is_none_or(|target| target.on(member) != Placement::Elsewhere) {
            role
        } else if item.copy.get().is_none() && item.progress.in_doubt.is_none() && item.delivered.is_none() {
            Role::Elsewhere
        } else {
            self.neighbours.need();
            role
        }
    }
}

//! The other Shards, which an agent follows only once it needs them: to tell a selector that leaves this shard out
//! from a typo that matches none. Without them, what cannot be told changes nothing, as a typo does not.

use super::{Cache, Role};
use crate::{
    desired::Algorithm,
    resolve::{Origin, Placement, Route},
};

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

    pub(super) fn need(&mut self) {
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
    /// Whether its placement leaves this shard out, and only the other Shards could tell if that is a typo.
    pub(super) fn seems_elsewhere(&self, source: &Algorithm) -> bool {
        let target = self.catalog.topology.target(source).ok().filter(|_| self.neighbours != Neighbours::Known);
        target.zip(self.member()).is_some_and(|(target, member)| target.on(member) == Placement::Elsewhere)
    }

    /// A typo matters only where there is a copy to remove. Without one, the shard `is_indifferent`.
    pub(super) fn role_of(&self, source: &Algorithm, is_indifferent: bool) -> Role {
        let Some(member) = self.member() else { return Role::Unknown };
        if is_indifferent && self.seems_elsewhere(source) {
            return Role::Elsewhere;
        }
        match self.catalog.topology.place(source).map(|target| target.on(member)) {
            Ok(Placement::Here) => Role::Wanted,
            Ok(Placement::Elsewhere) => Role::Elsewhere,
            Ok(Placement::Declined) => Role::Declined,
            Err(problem) => Role::Invalid(problem),
        }
    }
}

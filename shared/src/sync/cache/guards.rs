//! Keeps each source as the guards in force on it make it, when they change without a new version of it.

use jiff::{SignedDuration, Timestamp};

use super::{Cache, DependencyItem};
use crate::{
    desired::Guard,
    model::{Key, Kind, names},
    sync::{
        decide::standing::Standing,
        step::{Cause, Priority},
    },
};

const BETWEEN_AGINGS: SignedDuration = SignedDuration::from_hours(1);

impl Cache {
    pub fn reguard(&mut self, key: &Key) {
        self.dormant.wake(&mut self.dependencies, key);
        self.refresh(key, true);
        self.dirty.insert(key.clone());
        self.tidy(key);
    }

    /// After a change of the rules.
    pub fn reguard_all(&mut self) {
        let dormant = Kind::DEPENDENCIES.iter().flat_map(|kind| self.dormant.of(kind).cloned()).collect::<Vec<_>>();
        for key in Vec::from_iter(self.dependencies.keys().cloned().chain(dormant)) {
            self.reguard(&key);
            self.lull(&key);
        }
    }

    /// The pause that the plugin keeps for it has changed.
    pub fn note_kept_pause(&mut self, key: &Key) {
        self.unpack(key);
        if key.kind.is_dependency() {
            self.reguard(key);
        } else if let Some(source) = self.algorithms.get_mut(key).and_then(|item| item.source.get_mut()) {
            self.catalog.topology.renew_pause(source);
            self.dirty.insert(key.clone());
        }
    }

    /// Why the guards cannot be known, to an agent that reads the record itself.
    pub fn gap(&self) -> Option<String> {
        self.catalog.book.gap(self.member().filter(|_| self.watches_dependencies())?.guards_in.iter())
    }

    /// A restore may bring back the grants before the index.
    pub fn awaits_the_index(&self, item: &DependencyItem) -> bool {
        let is_unheard = item.published.is_none() && !item.namesake.is_heard() && item.route().is_none();
        is_unheard && !self.watches_dependencies() && self.member().is_some_and(|member| !member.guards_in.is_empty())
    }

    pub fn age_book(&mut self, now: Timestamp) {
        if self.blind.is_some() || now.duration_since(self.aged_at) < BETWEEN_AGINGS {
            return;
        }
        self.aged_at = now;
        let item = |key: &Key| self.dependencies.get(key);
        let exists =
            |key: &Key| self.dormant.version(key).is_some() || item(key).is_some_and(|it| it.namesake.get().is_some());
        let is_needed = |key: &Key| item(key).is_some_and(|it| !it.users.is_empty()) || self.passing.has(key);
        self.catalog.book.age(now, exists, is_needed).iter().for_each(|key| self.reguard(key));
    }

    /// The copies whose sources are absent by the index alone.
    pub fn wake_absent(&mut self) {
        let absent =
            self.dependencies.iter().filter(|(_, item)| item.published == Some(false) && item.our_copy().is_some());
        Vec::from_iter(absent.map(|(key, _)| key.clone()))
            .iter()
            .for_each(|key| self.wake(key, Priority::Change, Cause::Check));
    }

    /// Which guard that its source no longer shows makes a dependency stand so, and the command that releases it.
    pub fn remembered_cause(&self, key: &Key, standing: Standing) -> Option<String> {
        let item = self.dependencies.get(key)?;
        let sources = item.route().map_or(std::slice::from_ref(key), |route| &route.sources);
        // To release one that lets this shard in would not help it, and would give the value to others.
        let barring =
            sources.iter().find_map(|source| Some(crate::resolve::barred(&self.catalog, source, self.member()?)?.0));
        let is_suspect = |guard: &Guard| match standing {
            Standing::Withheld => [Guard::Export, Guard::VariantBy].contains(guard) || Some(*guard) == barring,
            Standing::LacksVariant => [Guard::VariantBy, Guard::Rollout].contains(guard),
            Standing::Frozen { .. } => *guard == Guard::Paused || *guard == Guard::Rollout && item.is_unreleased(),
            _ => standing == Standing::Unreadable,
        };

        let said = |guard| sources.iter().any(|source| self.catalog.book.said(source).binding().has(guard));
        let is_cause = |source, guard| match standing {
            Standing::Unreadable => self.catalog.book.remembers_nonsense(source, guard, &self.catalog.topology),
            _ => self.catalog.book.remembered(source, &self.catalog.topology).has(guard),
        };
        let had = |guard| sources.iter().find(|source| is_cause(*source, guard));
        let mut suspects = Guard::all().filter(is_suspect);
        let guard = suspects.find(|guard| had(*guard).is_some() || said(*guard) && standing != Standing::Unreadable)?;
        let (source, namespace) = (had(guard)?, &self.settings.namespace);
        let command = match guard {
            Guard::Paused => format!("kubectl nexus resume {source}"),
            _ => format!(
                "kubectl -n {namespace} annotate {source} {}={} --field-manager={}",
                guard.annotation(),
                guard.release(),
                names::PLUGIN_MANAGER
            ),
        };
        Some(format!("{} is remembered; to release it: {command}", guard.name()))
    }
}

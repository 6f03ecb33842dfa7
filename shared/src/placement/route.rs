//! The one function that says which source a shard's copy of a dependency comes from.

use std::collections::{BTreeMap, BTreeSet};

use super::{Member, Topology};
use crate::{
    api::Assignment,
    desired::{Dependency, Input, Routing},
    model::{
        Digest, Key, Kind, Version,
        names::{self, annotation},
    },
};

/// What is known of the dependencies that are not the same on every shard.
#[derive(Default)]
pub(crate) struct Routes {
    routings: BTreeMap<Key, Box<Routing>>,
    /// The sources that have variants, by what their variants' names have before the first dot.
    bases: BTreeMap<Key, BTreeSet<Key>>,
    assignments: BTreeMap<Key, Box<Assignment>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Source(Key),
    /// What a staged source once was. `object` has it.
    Revision {
        source: Key,
        number: u32,
        object: Key,
    },
    /// A staged source with no revision for this shard yet. The copy stays as it is.
    Unreleased(Key),
    /// The shard may not have it, and its copy is withdrawn. Says why, after the dependency's name.
    Withheld(String),
    /// Something must be corrected first, and the copy stays as it is.
    Undecided(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub origin: Origin,
    /// The sources whose annotations bear on the copy: a base, and then its variant.
    pub sources: Vec<Key>,
    /// Those of them whose pause is for other shards.
    spared: Vec<Key>,
}

fn stem(key: &Key) -> Key {
    Key::new(key.kind.clone(), &names::spelled(&key.name))
}

impl Routes {
    pub fn is_empty(&self) -> bool {
        self.routings.is_empty() && self.assignments.is_empty()
    }

    pub fn assignment(&self, source: &Key) -> Option<&Assignment> {
        self.assignments.get(source).map(|assignment| &**assignment)
    }

    pub fn assigned(&self) -> impl Iterator<Item = &Key> {
        self.assignments.keys()
    }

    /// Returns whether that is news.
    pub fn assign(&mut self, source: &Key, assignment: Option<&Assignment>) -> bool {
        let is_news = self.assignment(source) != assignment;
        match assignment {
            Some(new) if is_news => self.assignments.insert(source.clone(), Box::new(new.clone())),
            Some(_) => None,
            None => self.assignments.remove(source),
        };
        is_news
    }

    /// The policy that a source names, or else its base does.
    pub fn policy(&self, source: &Key) -> Option<&str> {
        let named = |key: &Key| self.routing(key)?.rollout.as_deref();
        named(source).or_else(|| self.bases_of(source).find_map(named))
    }

    /// Whether the dependency, or the variant that a route leads to, is free of the pauses of its users.
    pub fn bypasses_pauses(&self, key: &Key, route: Option<&Route>) -> bool {
        let mut sources = route.into_iter().flat_map(|route| &route.sources).chain([key]);
        sources.any(|source| self.routing(source).is_some_and(|routing| routing.bypass_pauses))
    }

    /// The sources that name a policy.
    pub fn naming_a_policy(&self) -> impl Iterator<Item = &Key> {
        self.routings.iter().filter(|(_, routing)| routing.rollout.is_some()).map(|(key, _)| key)
    }

    /// It fails closed: a source that is deleted, or loses its annotation, is staged until the coordinator lets it go.
    pub fn is_staged(&self, source: &Key) -> bool {
        self.assignments.contains_key(source) || self.policy(source).is_some()
    }

    pub fn routing(&self, key: &Key) -> Option<&Routing> {
        self.routings.get(key).map(|routing| &**routing)
    }

    /// Returns whether that is news.
    pub fn set(&mut self, key: &Key, routing: Option<Box<Routing>>) -> bool {
        if self.routings.get(key) == routing.as_ref() {
            return false;
        }
        let mut bases = self.bases.remove(&stem(key)).unwrap_or_default();
        bases.remove(key);
        bases.extend(routing.as_ref().and_then(|routing| routing.variant_by.as_ref()).map(|_| key.clone()));
        self.bases.extend((!bases.is_empty()).then(|| (stem(key), bases)));
        match routing {
            Some(routing) => self.routings.insert(key.clone(), routing),
            None => self.routings.remove(key),
        };
        true
    }

    pub fn forget(&mut self, kind: &Kind) {
        self.routings.retain(|key, _| key.kind != *kind);
        self.bases.retain(|key, _| key.kind != *kind);
    }

    /// The sources of which this would be a variant. That goes by its name alone, since no shard may have its labels yet.
    pub fn bases_of(&self, key: &Key) -> impl Iterator<Item = &Key> + use<'_> {
        let stem = key.name.split_once('.').filter(|_| !self.bases.is_empty());
        stem.and_then(|(stem, _)| self.bases.get(&Key::new(key.kind.clone(), stem))).into_iter().flatten()
    }

    /// Of `all`, those whose names would make them variants of `base`.
    pub fn variants_among<'a, V>(base: &Key, all: &'a BTreeMap<Key, V>) -> impl Iterator<Item = &'a Key> + use<'a, V> {
        // '/' is the character after '.'.
        let bound = |end| Key::new(base.kind.clone(), &format!("{}{end}", names::spelled(&base.name)));
        all.range(bound('.')..bound('/')).map(|(key, _)| key)
    }

    /// Whether its route may differ between shards.
    pub fn concerns(&self, key: &Key) -> bool {
        self.routings.contains_key(key) || self.assignments.contains_key(key) || self.bases_of(key).next().is_some()
    }

    /// Whether the shard's labels can lead it to another source.
    pub fn has_variants(&self, key: &Key) -> bool {
        self.routing(key).is_some_and(|it| it.variant_by.is_some()) || self.bases_of(key).next().is_some()
    }

    /// `None` if the copy simply comes from the source of its own name.
    pub fn route(&self, key: &Key, shard: &Member, topology: &Topology) -> Option<Route> {
        let is_spared = |key: &Key| !shard.is_under(self.routing(key).and_then(|it| it.paused_on.as_ref()));
        let own = || (self.is_staged(key) || is_spared(key)).then(|| (Origin::Source(key.clone()), vec![key.clone()]));
        let (origin, sources) = self.by_labels(key, shard, topology).or_else(own)?;
        let origin = match origin {
            Origin::Source(source) if self.is_staged(&source) => {
                match self.assignment(&source).and_then(|assignment| assignment.revision_of(shard.id())) {
                    Some(number) => Origin::Revision { object: names::revision(&source, number), source, number },
                    None => Origin::Unreleased(source),
                }
            }
            origin => origin,
        };
        Some(Route { origin, spared: sources.iter().filter(|key| is_spared(key)).cloned().collect(), sources })
    }

    fn by_labels(&self, key: &Key, shard: &Member, topology: &Topology) -> Option<(Origin, Vec<Key>)> {
        let from = |base: &Key| {
            let mut sources = vec![base.clone()];
            let origin = self.follow(base, &mut sources, shard, topology).map_or_else(|end| end, Origin::Source);
            (origin, sources)
        };
        let mut bases = self.bases_of(key).peekable();
        let Some(first) = bases.peek().copied() else {
            self.routing(key)?;
            return Some(from(key)).filter(|(origin, _)| *origin != Origin::Source(key.clone()));
        };
        // Least privilege: a variant that an algorithm names outright goes only where its base would send it.
        let is_settled =
            |(origin, sources): &(Origin, Vec<Key>)| sources.contains(key) || matches!(origin, Origin::Undecided(_));
        Some(bases.map(from).find(is_settled).unwrap_or_else(|| {
            let why = format!("is a variant of {} that is not this shard's", first.described());
            (Origin::Withheld(why), vec![first.clone(), key.clone()])
        }))
    }

    fn follow(&self, base: &Key, sources: &mut Vec<Key>, shard: &Member, topology: &Topology) -> Result<Key, Origin> {
        let undecided = |name: &str, what: String| {
            Origin::Undecided(format!("annotation {name} {what}; see `kubectl get shards --show-labels`"))
        };
        let exported = |key: &Key| match self.routing(key).and_then(|routing| routing.export_to.as_ref()) {
            Some(shards) if shards.include(&shard.labels) => Ok(key.clone()),
            Some(shards) if topology.shards.values().any(|other| shards.include(&other.labels)) => {
                Err(Origin::Withheld(format!("is exported only to {shards}")))
            }
            Some(_) => Err(undecided(annotation::EXPORT_TO, "matches no shard".into())),
            None => Ok(key.clone()),
        };
        exported(base)?;
        let Some(labels) = self.routing(base).and_then(|routing| routing.variant_by.as_ref()) else {
            return Ok(base.clone());
        };
        let mut values = Vec::new();
        for label in labels {
            match shard.labels.get(label) {
                Some(value) if !value.is_empty() => values.push(value.as_str()),
                Some(_) => {
                    return Err(undecided(
                        annotation::VARIANT_BY,
                        format!("names {label}, which is empty on this shard"),
                    ));
                }
                None if topology.shards.values().any(|other| other.labels.contains_key(label)) => {}
                None => {
                    return Err(undecided(annotation::VARIANT_BY, format!("names {label}, a label that no shard has")));
                }
            }
        }
        if labels.is_empty() {
            return Err(Origin::Undecided(format!(
                "annotation {} of {} cannot be read",
                annotation::VARIANT_BY,
                base.described()
            )));
        } else if values.len() < labels.len() {
            return Ok(base.clone());
        }
        let variant = Key::new(base.kind.clone(), &names::by_labels(&base.name, values));
        sources.push(variant.clone());
        exported(&variant)
    }
}

impl Origin {
    /// The source whose content the shard gets.
    pub fn source(&self) -> Option<&Key> {
        if let Self::Source(key) = self { Some(key) } else { self.staged() }
    }

    /// That source, if it is staged.
    pub fn staged(&self) -> Option<&Key> {
        match self {
            Self::Revision { source, .. } | Self::Unreleased(source) => Some(source),
            _ => None,
        }
    }

    fn revision(&self) -> Option<&Key> {
        if let Self::Revision { object, .. } = self { Some(object) } else { None }
    }
}

impl Route {
    /// The object in the controller cluster that has the content.
    pub fn object(&self) -> Option<&Key> {
        self.origin.revision().or(self.origin.source())
    }

    /// Every object that the route depends on.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Key> {
        self.sources.iter().chain(self.origin.revision())
    }

    pub(crate) fn input(&self, version_of: impl Fn(&Key) -> Option<Version>) -> Input {
        let versions: Vec<_> = self.objects().map(|key| (key, version_of(key))).collect();
        Input::Routed(Digest::of(&(versions, self.object(), matches!(self.origin, Origin::Withheld(_)), &self.spared)))
    }

    /// The sources as one: what any of them asks for covers the copy. `None` if the content does not exist.
    pub(crate) fn source<'a>(&self, found: impl Fn(&Key) -> Option<&'a Dependency>) -> Option<Dependency> {
        let sources = || self.sources.iter().filter_map(&found);
        let paused = self.sources.iter().filter(|key| !self.spared.contains(key));
        let pauses = paused.filter_map(|key| found(key)?.pause.as_ref());
        let mut source = Dependency {
            resource_version: Version::default(),
            pause: pauses.max_by_key(|pause| (pause.until.is_none(), pause.until)).cloned(),
            withheld: sources().find_map(|source| source.withheld.clone()),
            unreadable: sources().find_map(|source| source.unreadable.clone()),
        };
        match &self.origin {
            Origin::Withheld(why) if source.unreadable.is_none() => {
                _ = source.withheld.get_or_insert(why.as_str().into())
            }
            Origin::Undecided(why) => _ = source.unreadable.get_or_insert(why.as_str().into()),
            _ if !source.may_leave() => {}
            origin if origin.staged().is_some_and(|staged| found(staged).is_none()) => return None,
            _ => source.resource_version = found(self.object()?)?.resource_version,
        }
        Some(source)
    }
}

#[cfg(test)]
mod tests;

//! The one function that says which source a shard's copy of a dependency comes from.

use std::collections::BTreeMap;

use super::{Member, Topology, variants::Variants};
use crate::{
    api::Assignment,
    desired::{Deleted, Dependency, Input, Routing},
    model::{
        Digest, Key, Version,
        names::{self, annotation},
    },
};

/// What is known of the dependencies that are not the same on every shard.
#[derive(Default)]
pub(crate) struct Routes {
    routings: BTreeMap<Key, Box<Routing>>,
    variants: Variants,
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
        self.variants.set_base(key, routing.as_ref().and_then(|routing| routing.variant_by.as_ref()).map(Vec::len));
        match routing {
            Some(routing) => self.routings.insert(key.clone(), routing),
            None => self.routings.remove(key),
        };
        true
    }

    /// Takes in whether a source exists. Returns whether that changes which variant a base leads to.
    pub fn note_existence(&mut self, key: &Key, exists: bool) -> bool {
        self.variants.note_existence(key, exists)
    }

    /// After any change of the Shards.
    pub fn note_shards(&mut self, topology: &Topology) {
        self.variants.note_shards(topology);
    }

    /// Whether it takes every Shard's labels to tell that it is no variant.
    pub fn may_be_variant(&self, key: &Key) -> bool {
        self.variants.is_in_doubt(key)
    }

    /// The sources of which this would be a variant. That goes by its name alone, since no shard may have its labels yet.
    pub fn bases_of(&self, key: &Key) -> impl Iterator<Item = &Key> + use<'_> {
        self.variants.bases_of(key).into_iter()
    }

    /// Of `all`, those whose names extend `base`. [`Self::bases_of`] tells which of them are its variants.
    pub fn variants_among<'a, V>(base: &Key, all: &'a BTreeMap<Key, V>) -> impl Iterator<Item = &'a Key> + use<'a, V> {
        let stems =
            [base.name.to_string()].into_iter().chain(base.name.contains('.').then(|| names::spelled(&base.name)));
        // '/' is the character after '.'.
        let bounds = stems.map(|stem| ['.', '/'].map(|end| Key::new(base.kind.clone(), &format!("{stem}{end}"))));
        Vec::from_iter(bounds).into_iter().flat_map(|[start, end]| all.range(start..end).map(|(key, _)| key))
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
                match self.assignment(&source).and_then(|assignment| shard.revision_in(assignment)) {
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
            self.routing(key).filter(|routing| routing.deleted.is_none())?;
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
        let variant = self.variants.name(base, &values);
        sources.push(variant.clone());
        if self.routing(base).is_some_and(|routing| routing.deleted == Some(Deleted::Barred)) {
            let why = format!("its base, {}, was deleted while it was withheld or paused", base.described());
            return Err(Origin::Undecided(format!("{why}; create it again")));
        }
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
    /// For a dependency of which too little is known.
    pub(crate) fn undecided(key: &Key, why: &str) -> Self {
        Self { origin: Origin::Undecided(why.into()), sources: vec![key.clone()], spared: Vec::new() }
    }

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
            accepted_at: sources().filter_map(|source| source.accepted_at).max(),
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

//! Which object a shard's copy of a dependency comes from, by the sources' guards and the shard's labels.

use crate::{
    catalog::{Catalog, Member},
    desired::{Deleted, Guard},
    model::{Digest, Key, Version, names},
};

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
    pub(super) spared: Vec<Key>,
}

/// `None` if the copy simply comes from the source of its own name.
pub fn route(catalog: &Catalog, key: &Key, shard: &Member) -> Option<Route> {
    let is_spared = |key: &Key| !shard.is_under(catalog.dependency(key).paused_on.as_ref());
    let own = || (catalog.is_staged(key) || is_spared(key)).then(|| (Origin::Source(key.clone()), vec![key.clone()]));
    let (origin, sources) = by_labels(catalog, key, shard).or_else(own)?;
    let origin = match origin {
        Origin::Source(source) if catalog.is_staged(&source) => {
            match catalog.assignment(&source).and_then(|assignment| shard.revision_in(assignment)) {
                Some(number) => Origin::Revision { object: names::revision(&source, number), source, number },
                None => Origin::Unreleased(source),
            }
        }
        origin => origin,
    };
    Some(Route { origin, spared: sources.iter().filter(|key| is_spared(key)).cloned().collect(), sources })
}

/// Whether a source, be it a base or a variant, may go to this shard.
fn admit(catalog: &Catalog, source: &Key, shard: &Member) -> Result<(), Origin> {
    let narrowings = &catalog.dependency(source).narrowings;
    let known = || [shard].into_iter().chain(catalog.topology.shards.values());
    match narrowings.iter().find(|(_, narrowing)| !known().any(|it| narrowing.matches(&it.labels))) {
        Some((guard, _)) => Err(unmatched(*guard)),
        None => barred(catalog, source, shard).map_or(Ok(()), |(_, origin)| Err(origin)),
    }
}

/// The first narrowing of a source that leaves this shard out, and what comes of that.
pub(crate) fn barred(catalog: &Catalog, source: &Key, shard: &Member) -> Option<(Guard, Origin)> {
    let mut narrowings = catalog.dependency(source).narrowings.iter();
    narrowings.find_map(|(guard, narrowing)| Some((*guard, Origin::Withheld(narrowing.bars(&shard.labels)?))))
}

fn unmatched(guard: Guard) -> Origin {
    undecided(guard, "matches no shard")
}

fn undecided(guard: Guard, what: &str) -> Origin {
    Origin::Undecided(format!("annotation {} {what}; see `kubectl get shards --show-labels`", guard.annotation()))
}

fn by_labels(catalog: &Catalog, key: &Key, shard: &Member) -> Option<(Origin, Vec<Key>)> {
    let from = |base: &Key| {
        let mut sources = vec![base.clone()];
        let origin = follow(catalog, base, &mut sources, shard).map_or_else(|end| end, Origin::Source);
        (origin, sources)
    };
    let bases = catalog.variants.bases_of(key);
    let Some(first) = bases.first().copied() else {
        let dependency = catalog.dependency(key);
        let own = (dependency.differs_by_shard() && dependency.deleted.is_none()).then(|| from(key));
        return own.filter(|(origin, _)| *origin != Origin::Source(key.clone()));
    };
    // Least privilege: a variant that an algorithm names outright goes only where its base would send it.
    let is_settled =
        |(origin, sources): &(Origin, Vec<Key>)| sources.contains(key) || matches!(origin, Origin::Undecided(_));
    Some(bases.into_iter().map(from).find(is_settled).unwrap_or_else(|| {
        let why = format!("is a variant of {} that is not this shard's", first.described());
        (Origin::Withheld(why), vec![first.clone(), key.clone()])
    }))
}

/// The base itself, or this shard's variant of it, which is added to `sources`.
fn follow(catalog: &Catalog, base: &Key, sources: &mut Vec<Key>, shard: &Member) -> Result<Key, Origin> {
    admit(catalog, base, shard)?;
    let dependency = catalog.dependency(base);
    let Some(labels) = &dependency.variant_by else { return Ok(base.clone()) };
    let mut values = Vec::new();
    for label in labels {
        match shard.labels.get(label) {
            Some(value) if !value.is_empty() => values.push(value.as_str()),
            Some(_) => {
                return Err(undecided(Guard::VariantBy, &format!("names {label}, which is empty on this shard")));
            }
            None if catalog.topology.shards.values().any(|other| other.labels.contains_key(label)) => {}
            None => return Err(undecided(Guard::VariantBy, &format!("names {label}, a label that no shard has"))),
        }
    }
    if labels.is_empty() {
        let annotation = Guard::VariantBy.annotation();
        return Err(Origin::Undecided(format!("annotation {annotation} of {} cannot be read", base.described())));
    } else if values.len() < labels.len() {
        return Ok(base.clone());
    }
    let variant = catalog.variants.name(base, &values);
    sources.push(variant.clone());
    if dependency.deleted == Some(Deleted::Barred) {
        let why = format!("its base, {}, was deleted while it was withheld or paused", base.described());
        return Err(Origin::Undecided(format!("{why}; create it again")));
    }
    admit(catalog, &variant, shard).map(|()| variant)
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

    /// Of the revision.
    pub fn number(&self) -> Option<u32> {
        if let Self::Revision { number, .. } = self { Some(*number) } else { None }
    }

    fn revision(&self) -> Option<&Key> {
        if let Self::Revision { object, .. } = self { Some(object) } else { None }
    }
}

impl Route {
    /// For a dependency of which too little is known.
    pub(super) fn undecided(key: &Key, why: &str) -> Self {
        Self { origin: Origin::Undecided(why.into()), sources: vec![key.clone()], spared: Vec::new() }
    }

    /// If a narrowing matches no shard that is known, and this shard is left out even if it matches another.
    pub(crate) fn if_matched(&self, catalog: &Catalog, shard: &Member) -> Option<Self> {
        let source = self.sources.last()?;
        catalog.dependency(source).narrowings.iter().find(|(guard, _)| self.origin == unmatched(*guard))?;
        Some(Self { origin: barred(catalog, source, shard)?.1, ..self.clone() })
    }

    /// The object in the controller cluster that has the content.
    pub fn object(&self) -> Option<&Key> {
        self.origin.revision().or(self.origin.source())
    }

    /// Every object that the route depends on.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Key> {
        self.sources.iter().chain(self.origin.revision())
    }

    /// Reports quote it, so it is part of the stored format.
    pub(super) fn digest(&self, version_of: impl Fn(&Key) -> Option<Version>) -> Digest {
        let versions: Vec<_> = self.objects().map(|key| (key, version_of(key))).collect();
        Digest::of(&(versions, self.object(), matches!(self.origin, Origin::Withheld(_)), &self.spared))
    }
}

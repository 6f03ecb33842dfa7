//! What the variants of a source are called, and of which sources a name is a variant.

use std::collections::{BTreeMap, BTreeSet};

use super::Topology;
use crate::model::{Key, Kind, names};

#[derive(Default)]
pub(crate) struct Variants {
    /// The sources that have variants, with the number of labels in their names. None, if that cannot be read.
    bases: BTreeMap<Key, usize>,
    /// Those with dots in their names, by how they stand in the name of a spelled variant.
    stems: BTreeMap<Key, BTreeSet<Key>>,
    /// The sources whose names look spelled.
    spelled: BTreeSet<Key>,
    /// The values of Shards' labels that have dots, between two more.
    dotted: BTreeSet<String>,
}

fn named(kind: &Kind, name: &str) -> Key {
    Key::new(kind.clone(), name)
}

impl Variants {
    pub fn set_base(&mut self, key: &Key, labels: Option<usize>) {
        let stem = named(&key.kind, &names::spelled(&key.name));
        let mut bases = self.stems.remove(&stem).unwrap_or_default();
        bases.remove(key);
        self.bases.remove(key);
        if let Some(labels) = labels {
            self.bases.insert(key.clone(), labels);
            bases.extend((stem != *key).then(|| key.clone()));
        }
        self.stems.extend((!bases.is_empty()).then_some((stem, bases)));
    }

    /// Returns whether that changes which variant a base leads to.
    pub fn note_existence(&mut self, key: &Key, exists: bool) -> bool {
        names::is_spelled(&key.name) && if exists { self.spelled.insert(key.clone()) } else { self.spelled.remove(key) }
    }

    pub fn note_shards(&mut self, topology: &Topology) {
        let values = topology.shards.values().flat_map(|shard| shard.labels.values());
        let dotted = values.filter(|value| value.contains('.'));
        self.dotted = dotted.map(|value| format!(".{}.", value.to_ascii_lowercase())).collect();
    }

    /// `api.example.com.eu`, also for the value `EU`. Values that no name can hold are spelled, and so may a base with dots be, if that exists.
    pub fn name(&self, base: &Key, values: &[&str]) -> Key {
        let spelled = named(&base.kind, &names::by_labels(&base.name, values.iter().copied()));
        let plain = format!("{}.{}", base.name, values.join(".").to_ascii_lowercase());
        let is_plain = names::is_object_name(&plain) && !values.iter().any(|value| value.contains('.'));
        if is_plain && !self.spelled.contains(&spelled) { named(&base.kind, &plain) } else { spelled }
    }

    /// The bases whose names this one extends, each with whether labels could form the rest.
    fn extended(&self, key: &Key) -> impl Iterator<Item = (&Key, bool)> {
        let dots = key.name.match_indices('.').filter(|_| !self.bases.is_empty());
        dots.filter_map(|(dot, _)| {
            let (base, labels) = self.bases.get_key_value(&named(&key.kind, &key.name[..dot]))?;
            let rest = &key.name[dot..];
            let has_dotted_value = || self.dotted.iter().any(|value| format!("{rest}.").contains(value));
            Some((base, rest.matches('.').count() <= *labels || *labels == 0 || has_dotted_value()))
        })
    }

    /// The sources of which this would be a variant. That goes by its name alone, since no shard may have its labels yet.
    pub fn bases_of(&self, key: &Key) -> Vec<&Key> {
        let stem = key.name.split_once('.').filter(|_| !self.stems.is_empty() && names::is_spelled(&key.name));
        let by_stem = stem.and_then(|(stem, _)| self.stems.get(&named(&key.kind, stem))).into_iter().flatten();
        self.extended(key).filter_map(|(base, is_formed)| is_formed.then_some(base)).chain(by_stem).collect()
    }

    /// Of `all`, those whose names extend `base`. [`Self::bases_of`] tells which of them are its variants.
    pub fn among<'a, V>(base: &Key, all: &'a BTreeMap<Key, V>) -> impl Iterator<Item = &'a Key> + use<'a, V> {
        let stems =
            [base.name.to_string()].into_iter().chain(base.name.contains('.').then(|| names::spelled(&base.name)));
        // '/' is the character after '.'.
        let bounds = stems.map(|stem| ['.', '/'].map(|end| named(&base.kind, &format!("{stem}{end}"))));
        Vec::from_iter(bounds).into_iter().flat_map(|[start, end]| all.range(start..end).map(|(key, _)| key))
    }

    /// It extends a base, and only a value with dots could make it a variant of that.
    pub fn is_in_doubt(&self, key: &Key) -> bool {
        self.extended(key).any(|(_, is_formed)| !is_formed)
    }
}

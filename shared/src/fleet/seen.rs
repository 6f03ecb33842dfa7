//! What a [`View`](super::View) keeps of each object.

use super::{NexusStatus, TimedPause, rollout::Stored};
use crate::{
    api::{Entry, Record, ShardReportSpec, stored},
    desired::{Algorithm, Profiles, Reading},
    model::{Key, Object, OwnerReference, Stream, Version, limits, names},
};

pub struct Source {
    pub algorithm: Algorithm,
    pub uid: String,
    pub generation: i64,
    pub terminating: bool,
    pub status: NexusStatus,
}

impl Source {
    pub(super) fn without_an_object(algorithm: Algorithm) -> Self {
        Self { algorithm, uid: String::new(), generation: 0, terminating: false, status: NexusStatus::default() }
    }
}

pub struct SourceDependency {
    pub version: Version,
    pub owners: Vec<OwnerReference>,
    /// Of a revision.
    pub record: Option<Box<Record>>,
}

/// An object cut down to what a view keeps.
pub struct Seen(pub(super) Part, Option<Box<TimedPause>>);

pub(super) enum Part {
    Algorithm(Box<Source>),
    Dependency(Key, Reading, Box<SourceDependency>),
    /// `None` if it cannot be read.
    Report(String, Option<Box<Slice>>),
    Rollout(Box<Stored>),
    Whole(Box<Object>),
}

/// One report, with its entries sorted by name.
pub(super) struct Slice {
    pub spec: ShardReportSpec,
    /// Of the entries' names, sorted. Most shards lack most algorithms, which this tells without comparing names.
    hashes: Box<[u32]>,
    /// The places of the entries that are stale.
    pub stale: Box<[usize]>,
}

impl Slice {
    fn new(mut spec: ShardReportSpec) -> Self {
        spec.entries.shrink_to_fit();
        let mut hashes: Box<[_]> = spec.entries.iter().map(|entry| entry.name.name_hash()).collect();
        hashes.sort_unstable();
        let stale = spec.entries.iter().enumerate().filter(|(_, entry)| entry.stale.is_some()).map(|it| it.0).collect();
        Self { spec, hashes, stale }
    }

    /// The names of the entries of `one` that `other` does not have so.
    pub fn differing<'a>(one: Option<&'a Self>, other: Option<&'a Self>) -> impl Iterator<Item = &'a Key> {
        let entries = one.into_iter().flat_map(|slice| &slice.spec.entries);
        entries.filter(move |it| other.and_then(|other| other.entry(&it.name)) != Some(it)).map(|it| &it.name)
    }

    pub fn entry(&self, key: &Key) -> Option<&Entry> {
        self.hashes.binary_search(&key.name_hash()).ok()?;
        self.spec.entries.binary_search_by(|entry| entry.name.cmp(key)).ok().map(|index| &self.spec.entries[index])
    }
}

impl Seen {
    pub fn new(stream: &Stream, object: Object, profiles: &Profiles) -> Self {
        let pause = TimedPause::read(stream, &object).map(Box::new);
        let part = match stream {
            Stream::Sources(_) if *stream == Stream::rollouts() => {
                Stored::read(object).map_or_else(|| Part::Whole(Box::default()), |it| Part::Rollout(Box::new(it)))
            }
            Stream::Sources(_) if stream.kind().is_none() => Part::Whole(Box::new(object)),
            Stream::Sources(kind) if kind.is_dependency() => {
                let (reading, record) = (Reading::new(kind, &object), Record::of(&object).map(Box::new));
                let (version, owners) = (object.meta.resource_version, object.meta.owner_references);
                let found = SourceDependency { version, owners, record };
                Part::Dependency(Key::new(kind.clone(), &object.meta.name), reading, Box::new(found))
            }
            Stream::Sources(kind) => Part::Algorithm(Box::new(Source {
                algorithm: Algorithm::new(kind, &object, &profiles.of(kind)),
                generation: object.meta.generation,
                terminating: object.meta.deletion_timestamp.is_some(),
                status: if kind.is_custom() { NexusStatus::default() } else { NexusStatus::of(&object) },
                uid: object.meta.uid,
            })),
            Stream::Reports => {
                let mut slice = stored::report(&object);
                if let Some((slice, (_, number))) = slice.as_mut().zip(names::shard_of_report(&object.meta.name)) {
                    // An entry in another slice than its own would be listed but never found.
                    slice.entries.retain(|entry| entry.name.slice(limits::REPORT_SLICES) == number);
                }
                Part::Report(object.meta.name, slice.map(|slice| Box::new(Slice::new(slice))))
            }
            _ => Part::Whole(Box::new(object)),
        };
        Self(part, pause)
    }

    pub fn name(&self) -> &str {
        match &self.0 {
            Part::Algorithm(source) => &source.algorithm.key.name,
            Part::Dependency(key, ..) => &key.name,
            Part::Report(name, _) => name,
            Part::Rollout(stored) => &stored.source.name,
            Part::Whole(object) => &object.meta.name,
        }
    }

    pub fn timed_pause(&self) -> Option<&TimedPause> {
        self.1.as_deref()
    }

    pub(super) fn into_object(self) -> Option<Object> {
        if let Part::Whole(object) = self.0 { Some(*object) } else { None }
    }

    pub fn dependency(&self) -> Option<&Key> {
        if let Part::Dependency(key, ..) = &self.0 { Some(key) } else { None }
    }

    pub fn rollout(&self) -> Option<&Stored> {
        if let Part::Rollout(stored) = &self.0 { Some(stored) } else { None }
    }

    pub fn algorithm(&self) -> Option<&Algorithm> {
        if let Part::Algorithm(source) = &self.0 { Some(&source.algorithm) } else { None }
    }
}

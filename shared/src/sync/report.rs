//! Honest: what the shard reports of each item, and of itself.

use std::collections::BTreeSet;

use super::{
    cache::{AlgorithmItem, Cache, Role},
    decide::{dependency, standing::Standing},
    facts,
    memory::Known,
};
use crate::{
    api::{Access, Entry, Reason, State, Summary},
    desired::{Algorithm, Reference, is_shard_local, source},
    model::{Key, Outage, Stream, limits, names::annotation, text},
    ownership::{Observed, Ownership, Provenance},
};

const CONTESTED: &str = "something on the shard keeps changing it back; find it in the copy's managedFields";

#[derive(Clone)]
struct Finding {
    state: State,
    reason: Option<Reason>,
    message: Option<String>,
    unready: bool,
}

impl Finding {
    fn new(state: State, message: impl Into<String>) -> Self {
        let reason = (state == State::Paused).then_some(Reason::ReconciliationPaused);
        Self { state, reason, message: Some(message.into()), unready: false }
    }

    fn failed(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason: Some(reason), ..Self::new(State::Failed, message) }
    }

    fn error(message: impl Into<String>) -> Self {
        Self::failed(Reason::ErrResourceSyncError, message)
    }

    /// Work under way has no message, which keeps the reports of a large first sync small.
    const WORKING: Self = Self { state: State::Pending, reason: None, message: None, unready: false };
    const SYNCED: Self = Self { state: State::Synced, ..Self::WORKING };

    fn entry(self, key: &Key) -> Entry {
        let message = self.message.map(|message| text::capped(&message, limits::MESSAGE).into());
        Entry { reason: self.reason, message, ..Entry::new(key.clone(), self.state) }
    }
}

pub fn summary(Known { cache, memory, .. }: Known<'_>) -> Option<Summary> {
    // A pause is acknowledged only once the writes that began before it have ended.
    if cache.frozen.is_some() && (memory.changing > 0 || !memory.unanswered.is_empty()) {
        return None;
    }
    let streams = cache.streams();
    let outages = streams.iter().filter(|stream| stream.kind().is_some_and(|kind| kind.is_custom()));
    let outages = outages.filter_map(|stream| Some(cache.outage(stream)?.explain(stream)));
    let warnings: BTreeSet<_> = cache.topology.fleet.refused_kinds.iter().cloned().chain(outages).collect();
    let [shard_resync, fleet_resync] = cache.resync.done.clone();
    Some(Summary {
        shard_version: cache.member()?.resource_version,
        fleet_version: cache.topology.fleet.resource_version,
        shard_resync,
        fleet_resync,
        warnings: warnings.iter().map(|warning| text::capped(warning, limits::MESSAGE)).collect(),
    })
}

pub fn entry(known: Known<'_>, key: &Key) -> Option<Entry> {
    let Known { cache, memory, now } = known;
    if key.kind.is_dependency() {
        let item = cache.dependencies.get(key)?;
        let copy = &item.our_copy()?.observed;
        let must_go = || dependency::decide(&facts::dependency(known, key, item)) == dependency::Verdict::Remove;
        let is_held = copy.hold().is_some() && (copy.provenance > Provenance::Unproven || must_go());
        return is_held.then(|| removal_entry(known, key, copy, None));
    }
    let item = cache.algorithms.get(key)?;
    let source = item.source.get();
    let mut entry = match (&item.role, source) {
        (Role::Wanted, Some(source)) => wanted_entry(known, item, source),
        (Role::Invalid(problem), _) => Finding::error(&problem.0).entry(key),
        _ => {
            let copy = item.observed().filter(|copy| copy.ownership == Ownership::Ours)?;
            removal_entry(known, key, copy, item.progress.error())
        }
    };
    entry.version = source.map(|source| source.version);
    let is_written = |(key, _): &(Key, _)| {
        memory.unanswered.contains_key(key)
            || cache.dependencies.get(key).is_some_and(|item| item.progress.is_writing())
    };
    entry.busy = item.progress.is_writing() || memory.unanswered.contains_key(key) || item.links.iter().any(is_written);
    entry.paused_in = source.and_then(|source| source.pause(now)).map(|_| item.annotated_in);
    entry.resync.clone_from(&item.resync_done);
    Some(entry)
}

fn removal_entry(Known { cache, memory, .. }: Known<'_>, key: &Key, copy: &Observed, error: Option<&str>) -> Entry {
    let hold = copy.hold();
    let finding = if let Some(hold) = hold.filter(|_| !cache.is_pruned(copy)) {
        let why = match copy.provenance {
            Provenance::Unproven => "its source was never seen here, and nothing but its labels says that it is ours",
            _ => hold.reason.explain(),
        };
        Finding::new(State::Held, format!("kept because {why}"))
    } else if let Some(frozen) = &cache.frozen {
        Finding::new(State::Paused, format!("not removed while {frozen}"))
    } else if let Some(error) = error {
        Finding::error(error)
    } else {
        let sources = Stream::Sources(key.kind.clone());
        let obstacle = cache.outage(&sources).map(|outage| outage.explain(&sources));
        match obstacle.as_ref().or(memory.rounds.doubt()) {
            Some(doubt) => Finding::new(hold.map_or(State::Pending, |_| State::Held), format!("not removed: {doubt}")),
            None => Finding::new(State::Pending, "being removed"),
        }
    };
    Entry { hold: copy.hold_id(), ..finding.entry(key) }
}

fn wanted_entry(known: Known<'_>, item: &AlgorithmItem, source: &Algorithm) -> Entry {
    let (Known { cache, now, .. }, key) = (known, &source.key);
    let current = item.is_current();
    let mut behind = if current { Vec::new() } else { vec![key.clone()] };
    let (mut findings, mut comparing) = (Vec::new(), false);
    for reference in source.references.iter() {
        let standing = facts::standing(known, source, &reference.key);
        let dependency = cache.dependencies.get(&reference.key);
        let lingers = dependency.is_some_and(|item| item.our_copy().is_some() || item.progress.may_be_changing());
        let rightly_absent =
            reference.optional && !lingers && matches!(standing, Standing::Missing | Standing::Withheld);
        if standing != Standing::Current && !rightly_absent {
            behind.push(reference.key.clone());
        }
        comparing |= standing == Standing::Working;
        findings.extend(dependency_finding(known, item, reference, standing).filter(|_| !rightly_absent));
    }
    findings.extend(own_finding(cache, item, key, current));
    // The first of the worst; an algorithm that only waits for a frozen dependency is paused, not pending.
    let worst = findings.into_iter().rev().max_by_key(|finding| (finding.state, finding.message.is_some()));
    let refused = item.observed().and_then(|copy| match &copy.ownership {
        Ownership::Other(owner) => Some(format!("{} exists there and belongs to \"{owner}\"", key.described())),
        _ => None,
    });
    let frozen = source.pause(now).map(|_| "it is paused".to_owned()).or_else(|| cache.frozen.clone());
    let finding = match (frozen, refused, cache.kind_outage(&key.kind)) {
        (Some(_), None, None) if comparing => Finding::WORKING,
        (Some(why), ..) => Finding::new(State::Paused, why),
        (None, _, Some((stream, outage @ Outage::Failing(_)))) => Finding::new(State::Pending, outage.explain(&stream)),
        (None, _, Some((stream, outage))) => Finding::error(outage.explain(&stream)),
        (None, Some(refused), None) => Finding::failed(Reason::ErrResourceExists, refused),
        (None, None, None) => worst.unwrap_or(Finding::SYNCED),
    };
    let has_any = behind.len() <= source.references.len();
    let proof = (has_any && behind.len() <= Entry::MOST_BEHIND).then(|| cache.proof(item, &behind)).flatten();
    behind.truncate(Entry::MOST_BEHIND);
    if finding.state == State::Pending && finding.message.is_none() {
        return Entry { ready: item.ready, ..finding.entry(key) };
    }
    let inputs = source::inputs(&source.references, |key| cache.dependencies.get(key)?.source.present());
    let unready = finding.unready && behind.is_empty();
    Entry { inputs: Some(inputs), behind, proof, unready, ready: item.ready, ..finding.entry(key) }
}

fn own_finding(cache: &Cache, item: &AlgorithmItem, key: &Key, current: bool) -> Option<Finding> {
    if let Some(error) = item.progress.error() {
        return Some(Finding::error(error));
    }
    if item.observed().is_some_and(|copy| copy.terminating) {
        return Some(Finding::error(format!(
            "{} is being deleted on the shard and waits for a finalizer",
            key.described()
        )));
    }
    if !current {
        return Some(if item.progress.repairs.is_contested() { Finding::error(CONTESTED) } else { Finding::WORKING });
    }
    // Until the marks are there, a deletion of the source would not be handled as its annotations ask.
    let copy = item.observed()?;
    if !cache.seen_in_this_epoch(copy) && item.progress.last_upkeep.is_none() || copy.hold().is_some() {
        return Some(Finding::WORKING);
    }
    let (_, of) = item.awaits_readiness()?;
    Some(match item.last_probe.as_ref().filter(|(probed, ..)| *probed == of).and_then(|(.., error)| error.as_ref()) {
        Some(error) => Finding::error(format!("annotation {} cannot be evaluated: {error}", annotation::READINESS)),
        None => Finding {
            unready: true,
            ..Finding::new(State::Pending, "applied; its readiness expression does not hold yet")
        },
    })
}

fn dependency_finding(
    Known { cache, now, .. }: Known<'_>,
    user: &AlgorithmItem,
    reference: &Reference,
    standing: Standing,
) -> Option<Finding> {
    let item = cache.dependencies.get(&reference.key);
    let what = || reference.key.described();
    let error = |why: &str| Finding::error(format!("{}: {why}", what()));
    let frozen = || {
        let item = item?;
        let by = || text::some_of(&item.paused_users, 2);
        let by_users = || (!item.paused_users.is_empty()).then(|| format!("{} is frozen by paused {}", what(), by()));
        item.intent().is_paused(now).then(|| format!("{} is paused", what())).or_else(by_users)
    };
    let in_use = item.is_some_and(|item| item.counts.jobs > 0 && item.our_copy().is_some());
    let jobs = if in_use { "; its copy stays while a Job uses it, unless you delete it on the shard" } else { "" };
    Some(match standing {
        Standing::LacksKey => {
            let mut keys = user
                .source
                .get()?
                .keys_of(&reference.key)
                .filter_map(|name| Some((name, item?.keys.get(name)?.found?)));
            let (name, found) = keys.find(|(_, found)| !found.in_source)?;
            let kept = if found.in_copy { ", so the shard keeps its old copy" } else { "" };
            Finding::failed(Reason::ErrResourceMissing, format!("{} lacks the key \"{name}\"{kept}", what()))
        }
        Standing::Kept { .. } => {
            let why = item?
                .keys
                .dropped()
                .map(|key| format!(" by {}: its source lacks the key \"{}\"", text::some_of(&key.users, 2), key.name));
            Finding::new(State::Pending, format!("{} is held back{}", what(), why.unwrap_or_default()))
        }
        Standing::Current => {
            let awaits_owner = item.zip(user.observed()).is_some_and(|(item, user)| {
                item.awaits_upkeep() && !item.copy.get().is_some_and(|copy| copy.is_owned_by(&user.uid))
            });
            if awaits_owner { Finding::WORKING } else { Finding::new(State::Synced, frozen()?) }
        }
        Standing::Working => Finding::WORKING,
        Standing::Frozen { .. } => Finding::new(State::Paused, frozen()?),
        Standing::Ungranted => Finding::new(
            State::Pending,
            match cache.settings.access {
                Access::Referenced => format!("waiting for the coordinator to grant access to {}", what()),
                Access::Namespace => {
                    format!("the agent may not get {}; grant it in the controller cluster", what())
                }
            },
        ),
        Standing::Missing | Standing::Withheld if reference.optional => match frozen() {
            Some(frozen) => Finding::new(State::Paused, frozen),
            None => {
                Finding::new(State::Pending, format!("the copy of optional {} is still to be removed{jobs}", what()))
            }
        },
        Standing::Missing => {
            let place = if is_shard_local(&reference.key) { "on the shard" } else { "in the controller cluster" };
            Finding::failed(Reason::ErrResourceMissing, format!("{} does not exist {place}", what()))
        }
        Standing::Withheld => Finding::failed(
            Reason::ErrResourceMissing,
            format!(
                "{} {}, so it never leaves the controller cluster{jobs}",
                what(),
                item?.source.get()?.withheld.as_ref()?
            ),
        ),
        Standing::Foreign => {
            Finding::failed(Reason::ErrResourceExists, format!("{} exists there and is not ours", what()))
        }
        Standing::Unreadable => error(item?.source.get()?.unreadable.as_ref()?),
        Standing::Failing => error(item?.progress.error()?),
        Standing::Terminating => error("it is being deleted on the shard and waits for a finalizer"),
        Standing::Stuck => error("it must be replaced, but has finalizers on the shard; remove them"),
        Standing::Contested => error(CONTESTED),
    })
}

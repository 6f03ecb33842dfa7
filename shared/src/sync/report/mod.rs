//! Honest: what the shard reports of each item, and of itself.

mod blame;
mod findings;

use std::collections::BTreeSet;

use self::findings::{Finding, dependency_finding, own_finding, provided_finding};
use super::{
    cache::{AlgorithmItem, Cache, Role},
    decide::{dependency, standing::Standing},
    facts,
    memory::Known,
};
use crate::{
    api::{Entry, Marked, Reason, Run, Staged, State, Summary},
    desired::Algorithm,
    model::{Key, Outage, Stream, limits, text},
    ownership::{Observed, Ownership, Provenance},
    resolve::Input,
};

pub fn summary(Known { cache, memory, .. }: Known<'_>) -> Option<Summary> {
    // A pause is acknowledged only once the writes that began before it have ended.
    if cache.frozen.is_some() && (memory.changing > 0 || !memory.unanswered.is_empty()) {
        return None;
    }
    let streams = cache.streams();
    let outages =
        streams.iter().filter(|stream| **stream == Stream::Pods || stream.kind().is_some_and(|kind| kind.is_custom()));
    let outages = outages.filter_map(|stream| Some(stream.explain(cache.outage(stream)?)));
    let warnings: BTreeSet<_> = cache
        .catalog
        .topology
        .fleet
        .refused_kinds
        .iter()
        .chain(cache.vigils.restarts.hindrances().take(1))
        .cloned()
        .chain(outages)
        .collect();
    let [shard_resync, fleet_resync] = cache.resync.done.clone();
    Some(Summary {
        shard_version: cache.member()?.resource_version,
        fleet_version: cache.catalog.topology.fleet.resource_version,
        pauses_version: cache.catalog.topology.pauses.version(),
        shard_resync,
        fleet_resync,
        warnings: warnings.iter().map(|warning| text::capped(warning, limits::MESSAGE)).collect(),
    })
}

pub fn entry(known: Known<'_>, key: &Key) -> Option<Entry> {
    let (cache, bare) = (known.cache, Entry::new(key.clone(), State::Synced));
    let algorithm = cache.algorithms.get(key);
    let run =
        |item: &AlgorithmItem| Some(Run { delivered: item.delivered?, failed: item.has_failed() == Some(Ok(true)) });
    let entry = Entry {
        run: algorithm.and_then(|item| run(item)).map(Box::new),
        staged: staged(cache, key).map(Box::new),
        stale: cache.dependencies.get(key).and_then(|item| cache.stale(key, item, known.now)).map(Box::new),
        unrecorded: cache.catalog.book.unrecorded(key).cloned().map(Box::new),
        ..state(known, key).unwrap_or_else(|| bare.clone())
    };
    (entry != bare).then_some(entry)
}

fn state(known: Known<'_>, key: &Key) -> Option<Entry> {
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
    entry.paused_in =
        source.filter(|it| cache.is_under(it)).and_then(|source| source.pause(now)).map(|_| item.annotated_in);
    entry.resync.clone_from(&item.resync_done);
    Some(entry)
}

fn staged(cache: &Cache, key: &Key) -> Option<Staged> {
    let item = cache.dependencies.get(key)?;
    let holding = cache.stages.holdings.get(key).cloned();
    let absent = item.is_unreleased() && item.copy.get().is_none();
    let lineage = item.our_copy().and_then(|copy| copy.observed.lineage()).filter(|_| holding.is_none());
    let staged = Staged {
        holding,
        marked: lineage.and_then(|lineage| Some(Marked { source: lineage.name, revision: lineage.revision? })),
        absent,
        displaces: absent.then(|| cache.displaced_by_first(key)).flatten(),
    };
    (staged != Staged::default()).then_some(staged)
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
        let obstacle = cache.outage(&sources).map(|outage| sources.explain(outage));
        match obstacle.as_ref().or(memory.rounds.doubt()) {
            Some(doubt) => Finding::new(hold.map_or(State::Pending, |_| State::Held), format!("not removed: {doubt}")),
            None => Finding::new(State::Pending, "being removed"),
        }
    };
    Entry { hold: copy.hold_id(), ..finding.entry(key) }
}

fn wanted_entry(known: Known<'_>, item: &AlgorithmItem, source: &Algorithm) -> Entry {
    let (Known { cache, now, .. }, key) = (known, &source.key);
    let current = item.is_current() || item.is_spent();
    let mut behind = if current { Vec::new() } else { vec![key.clone()] };
    let (mut findings, mut comparing, mut excused, mut withdrawn) = (Vec::new(), false, 0, None);
    for reference in source.references.iter() {
        let standing = facts::standing(known, source, &reference.key);
        let dependency = cache.dependencies.get(&reference.key);
        let lingers = dependency.is_some_and(|item| item.our_copy().is_some() || item.progress.may_be_changing());
        let is_absent = !lingers && matches!(standing, Standing::Missing | Standing::Withheld);
        let is_excused = source.is_tentative(&reference.key)
            && matches!(standing, Standing::Missing | Standing::Withheld | Standing::Foreign);
        let rightly_absent = reference.optional && is_absent;
        if standing != Standing::Current && !rightly_absent {
            behind.push(reference.key.clone());
            excused += usize::from(is_excused);
        }
        withdrawn = withdrawn.or((lingers && standing == Standing::Withheld).then_some(&reference.key));
        comparing |= standing == Standing::Working;
        let finding = dependency_finding(known, item, reference, standing).filter(|_| !rightly_absent);
        let finding = finding.map(|finding| finding.with_note(cache.remembered_cause(&reference.key, standing)));
        let failure = cache.vigils.get(&reference.key).and_then(|it| cache.vigils.restarts.failure(&reference.key, it));
        findings.extend(failure.map(Finding::error));
        findings.extend(finding.map(|finding| if is_excused { finding.as_warning() } else { finding }));
    }
    for reference in source.provided.iter() {
        findings.extend(provided_finding(cache, reference, facts::provided(known, &reference.key)));
    }
    findings.extend(own_finding(cache, item, key, current));
    // The first of the worst; an algorithm that only waits for a frozen dependency is paused, not pending.
    let worst = findings.into_iter().rev().max_by_key(|finding| (finding.state, finding.message.is_some()));
    let refused = item.observed().and_then(|copy| match &copy.ownership {
        Ownership::Other(owner) => Some(format!("{} exists there and belongs to \"{owner}\"", key.described())),
        _ => None,
    });
    let frozen = source
        .pause(now)
        .filter(|_| cache.is_under(source))
        .map(|_| "it is paused".to_owned())
        .or_else(|| cache.frozen.clone());
    let finding = match (frozen, refused, cache.kind_outage(&key.kind)) {
        (Some(_), None, None) if comparing => Finding::WORKING,
        (Some(why), ..) => Finding::new(State::Paused, why)
            .with_note(withdrawn.map(|key| format!("the withdrawal of {} waits for that", key.described()))),
        (None, _, Some((stream, outage @ Outage::Failing(_)))) => Finding::new(State::Pending, stream.explain(outage)),
        (None, _, Some((stream, outage))) => Finding::error(stream.explain(outage)),
        (None, Some(refused), None) => Finding::failed(Reason::ErrResourceExists, refused),
        (None, None, None) => worst.unwrap_or(Finding::SYNCED),
    };
    let unready = finding.unready && behind.len() == excused + usize::from(!current);
    let has_any = behind.len() <= source.references.len();
    let proof = (has_any && behind.len() <= Entry::MOST_BEHIND).then(|| cache.proof(item, &behind)).flatten();
    behind.truncate(Entry::MOST_BEHIND);
    if finding.state == State::Pending && finding.message.is_none() {
        return Entry { ready: item.ready.map(Box::new), ..finding.entry(key) };
    }
    let blames = (finding.state == State::Failed).then(|| blame::revisions(known, item, source)).flatten();
    Entry {
        inputs: Some(source.inputs(|key| cache.dependencies.get(key).map_or(Input::Own(None), |item| item.input()))),
        behind,
        blames,
        proof,
        unready,
        ready: item.ready.map(Box::new),
        ..finding.entry(key)
    }
}

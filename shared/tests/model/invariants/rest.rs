//! What must hold once every fault has ended and the agent has nothing left to do.

use std::{collections::BTreeSet, rc::Rc};

use nexus_shared::{
    api::{Access, Reason, State, ledger::Budget},
    desired::controls::Token,
    model::{
        key::{Key, Kind},
        names::{FLEET, annotation},
        stream::Stream,
    },
    ownership::copy::HoldReason,
    sync::Side,
};
use serde_json::value::to_raw_value;

use super::{Verdict, check, ensure};
use crate::{
    cluster::Stored,
    driver::Model,
    facts::*,
    record::{Request, Situation},
    world::stream,
};

pub fn check_rest(model: &mut Model) {
    check!(model =>
        wanted_dependencies_are_current,
        algorithms_converge_whatever_others_do,
        unwanted_algorithms_are_gone_or_held,
        unused_dependencies_are_gone_or_held,
        owners_are_the_users_on_the_shard,
        the_report_is_up_to_date,
        resyncs_are_reported,
        a_second_pass_writes_nothing,
    );
    let keys = model.world.algorithms().into_iter().chain(model.world.dependencies());
    let spared =
        keys.filter_map(|key| model.copy(&key)).any(|copy| copy.meta.uid.starts_with(LOOKALIKE) && !is_ours(&copy));
    model.record.note_if(spared, Situation::SparedLookalike);
    model.record.at_rest(&model.world, model.entries.values().map(|entry| entry.state));
}

pub fn check_quiet_restart(model: &mut Model) {
    check!(model => a_status_change_writes_nothing);
    let keys = model.world.algorithms().into_iter().chain(model.world.dependencies());
    // A restart turns a copy that is still wiped into someone else's.
    if keys.filter_map(|key| model.copy(&key)).all(|copy| is_ours(&copy) == model.record.may_be_ours(&copy)) {
        check!(model => a_restart_writes_nothing_and_reads_no_synced_dependency);
    }
}

impl Model {
    fn source(&self, key: &Key) -> Option<Rc<Stored>> {
        self.world.get(Side::Source, key)
    }

    fn copy(&self, key: &Key) -> Option<Rc<Stored>> {
        self.world.get(Side::Copy, key)
    }

    fn place(&self, key: &Key) -> Place {
        place(self.source(key).as_deref(), &self.world.member())
    }

    /// The algorithms that are placed here and not refused.
    fn wanted(&self) -> Vec<(Key, Rc<Stored>)> {
        let is_wanted =
            |key: &Key| self.place(key) == Place::Here && !self.copy(key).is_some_and(|c| has_other_owner(&c));
        self.world
            .algorithms()
            .into_iter()
            .filter(is_wanted)
            .map(|key| (key.clone(), self.source(&key).unwrap()))
            .collect()
    }

    fn may_be_paused(&self, key: &Key) -> bool {
        let in_sight = !key.kind.is_dependency()
            || self.world.access == Access::Namespace
            || self.wanted().iter().any(|(_, source)| source.refers_to(key));
        match self.source(key).filter(|source| in_sight && !is_unreadable(source)) {
            Some(source) => is_paused(&source, self.world.now),
            None => self.record.ever_paused.contains(key),
        }
    }

    fn may_be_frozen_by_a_user(&self, key: &Key) -> bool {
        let uses = |user: &Key| [self.source(user), self.copy(user)].iter().flatten().any(|user| user.refers_to(key));
        self.world.algorithms().iter().any(|user| uses(user) && self.may_be_paused(user))
    }

    fn is_current(&self, key: &Key) -> bool {
        let both = self.source(key).filter(|source| is_exported(source)).zip(self.copy(key));
        both.is_some_and(|(source, copy)| has_our_labels(&copy) && self.is_faithful(key, &source, &copy))
    }

    fn would_lose_its_key(&self, key: &Key) -> bool {
        self.copy(key).is_some_and(|copy| has_extra(&copy))
            && self.source(key).is_some_and(|source| !has_extra(&source))
    }

    fn is_wanted_as(&self, how: impl Fn(&Stored) -> bool) -> bool {
        self.wanted().iter().any(|(_, source)| how(source))
    }

    fn is_used_on_shard_as(&self, how: impl Fn(&Stored) -> bool) -> bool {
        self.world.algorithms().iter().filter_map(|key| self.copy(key)).any(|copy| how(&copy))
    }

    fn is_used_by_job_as(&self, how: impl Fn(&Stored) -> bool) -> bool {
        self.world.shard.list(&Stream::Jobs).iter().any(|job| is_running(job) && how(job))
    }

    fn is_used_by_pod(&self, key: &Key) -> bool {
        self.world.shard.list(&Stream::Pods).iter().any(|pod| is_running(pod) && pod.refers_to(key))
    }

    /// A copy that should be gone must be held for a true reason, and shown as held.
    fn is_rightly_held(&self, key: &Key, copy: &Stored) -> Verdict {
        let Some(hold) = hold(copy) else { return Err(format!("{key} is left on the shard")) };
        if is_pruned(copy, &self.world.member()) {
            ensure!(key.kind == Kind::Mla && !self.world.has_crd, "{key} was pruned");
            return Ok(());
        }
        let is_true = match hold.reason {
            HoldReason::Paused => self.may_be_paused(key),
            HoldReason::NeverSeen => !self.record.remembered.contains_key(key),
            HoldReason::OverBudget => self.budget != Budget::Unlimited,
            HoldReason::Declined | HoldReason::KindRemoved | HoldReason::Unreadable => true,
        };
        ensure!(is_true, "{key} is held as {:?}", hold.reason);
        let entry = self.entries.get(key);
        ensure!(entry.is_some_and(|entry| entry.state == State::Held && entry.hold.is_some()), "{key} is {entry:?}");
        Ok(())
    }
}

/// Faithful; Complete; Never clobbers.
fn wanted_dependencies_are_current(model: &mut Model) -> Verdict {
    for key in &model.world.dependencies() {
        let is_sendable = model.source(key).is_some_and(|source| is_exported(&source) && !is_rejected(&source));
        if !is_sendable || !model.is_wanted_as(|user| user.refers_to(key)) || model.is_current(key) {
            continue;
        }
        if model.is_wanted_as(|user| user.reads.contains(key)) && model.would_lose_its_key(key) {
            model.record.note(Situation::KeptForKey);
        } else if model.knows_shard_is_frozen() {
            model.record.note(Situation::FrozenShard);
        } else if model.may_be_frozen_by_a_user(key) {
            model.record.note(Situation::FrozenByUser);
        } else if !model.may_be_paused(key) {
            let adopted = model.is_wanted_as(|user| user.refers_to(key) && adopts(user));
            ensure!(!adopted && model.copy(key).is_some_and(|copy| !is_ours(&copy)), "{key} is behind");
            model.record.note(Situation::RefusedForeign);
        }
    }
    Ok(())
}

/// Faithful; Complete; Independent; Honest.
fn algorithms_converge_whatever_others_do(model: &mut Model) -> Verdict {
    for key in model.world.algorithms().iter().filter(|key| model.place(key) == Place::Here) {
        let Some(entry) = model.entries.get(key) else { return Err(format!("{key} is not reported")) };
        let refused = model.copy(key).is_some_and(|copy| has_other_owner(&copy));
        if model.knows_shard_is_frozen() || model.may_be_paused(key) {
            ensure!(entry.state == State::Paused, "paused {key} is {entry:?}");
        } else if refused {
            ensure!(entry.reason == Some(Reason::ErrResourceExists), "refused {key} is {entry:?}");
        }
        ensure!(entry.state == State::Synced || entry.message.is_some(), "{key} gives no cause: {entry:?}");
    }
    for (key, source) in model.wanted() {
        if model.knows_shard_is_frozen() || model.may_be_paused(&key) || is_rejected(&source) {
            continue;
        }
        let entry = &model.entries[&key];
        if source.reads.iter().any(|secret| model.source(secret).is_some_and(|secret| !has_extra(&secret))) {
            let is_frozen = entry.state == State::Paused && source.reads.iter().any(|it| !model.is_current(it));
            ensure!(entry.state == State::Failed || is_frozen, "{key} lacks a key and is {entry:?}");
            model.record.note(Situation::LackedKey);
            continue;
        }
        let is_absent = |key| model.source(key).is_none_or(|s| is_withheld(&s)) && model.copy(key).is_none();
        if source.uses.iter().all(|(key, optional)| model.is_current(key) || *optional && is_absent(key)) {
            // Only a write tells a restarted agent what the shard's webhook makes of a ConfigMap.
            let may_be_unsure = entry.state == State::Paused
                && model.world.defaulting
                && entry.behind.iter().any(|key| key.kind == Kind::ConfigMap);
            ensure!(entry.state == State::Synced || may_be_unsure, "{key} is {entry:?}");
        }
        if source.uses.iter().all(|(key, optional)| *optional || model.is_current(key)) {
            ensure!(model.is_current(&key), "{key} is behind: {entry:?}");
        } else if model.copy(&key).is_some() && !model.is_current(&key) {
            model.record.note(Situation::KeptLastGood);
        }
    }
    Ok(())
}

/// Never deletes on doubt.
fn unwanted_algorithms_are_gone_or_held(model: &mut Model) -> Verdict {
    for key in model.world.algorithms() {
        let Some(copy) = model.copy(&key).filter(|copy| is_ours(copy)) else { continue };
        match model.place(&key) {
            Place::Here => {
                ensure!(hold(&copy).is_none(), "{key} is wanted and still held");
            }
            Place::Invalid => {
                ensure!(model.entries[&key].state == State::Failed, "invalid {key} has not failed");
            }
            _ if !has_our_labels(&copy) => model.record.note(Situation::KeptStripped),
            _ if model.knows_shard_is_frozen() => {}
            _ => model.is_rightly_held(&key, &copy)?,
        }
    }
    Ok(())
}

/// Complete; Owned.
fn unused_dependencies_are_gone_or_held(model: &mut Model) -> Verdict {
    for key in &model.world.dependencies() {
        let Some(copy) = model.copy(key).filter(|copy| has_our_labels(copy)) else { continue };
        if model.knows_shard_is_frozen() || model.may_be_frozen_by_a_user(key) {
            continue;
        }
        let (uses, requires) = (|user: &Stored| user.refers_to(key), |user: &Stored| user.requires(key));
        let must_go = if model.is_wanted_as(uses) {
            let required = model.is_wanted_as(requires) || model.is_used_on_shard_as(requires);
            model.source(key).map_or(!required, |source| is_withheld(&source)) && !model.is_used_by_job_as(uses)
        } else {
            let (unused, running) = (!model.is_used_on_shard_as(uses), model.is_used_by_job_as(uses));
            model.record.note_if(unused && running, Situation::KeptForJob);
            unused && !running && copy.meta.owner_references.is_empty()
        };
        let is_withdrawn = model.is_wanted_as(uses) && model.source(key).is_some();
        if must_go && !is_withdrawn && model.is_used_by_pod(key) {
            model.record.note(Situation::KeptForPod);
        } else if must_go {
            model.is_rightly_held(key, &copy)?;
        }
    }
    Ok(())
}

/// Owned.
fn owners_are_the_users_on_the_shard(model: &mut Model) -> Verdict {
    for key in &model.world.dependencies() {
        let Some(copy) = model.copy(key).filter(|copy| has_our_labels(copy)) else { continue };
        let owners = &copy.meta.owner_references;
        let is_adopted = copy.meta.uid.starts_with(LOOKALIKE);
        ensure!(is_adopted || owners.iter().all(|owner| owner.controller != Some(true)), "{key} has a controller");
        for user in model.world.algorithms().iter().filter_map(|key| model.copy(key)).filter(|user| is_ours(user)) {
            let count = owners.iter().filter(|owner| owner.uid == user.meta.uid).count();
            ensure!(count == usize::from(user.refers_to(key)), "{key} names {} {count} times", user.meta.name);
        }
    }
    Ok(())
}

/// Honest: no change of an entry went untold.
fn the_report_is_up_to_date(model: &mut Model) -> Verdict {
    for key in model.world.algorithms().iter().chain(&model.world.dependencies()).chain(model.entries.keys()) {
        let (reported, actual) =
            (model.entries.get(key).or(model.stateless.get(key)), model.agent.planner.entry(key, model.world.now));
        ensure!(reported == actual.as_ref(), "{key} is reported as {reported:?}, and is {actual:?}");
    }
    for key in model.world.algorithms().into_iter().filter(|key| model.place(key) == Place::Here) {
        let source = model.source(&key).unwrap();
        let version = |key: &Key| model.source(key).map(|source| source.meta.resource_version);
        let mut uses: Vec<_> = source.uses.iter().map(|(key, _)| key).collect();
        uses.sort();
        let inputs = nexus_shared::model::Digest::of(&uses.into_iter().map(version).collect::<Vec<_>>());
        ensure!(model.entries[&key].inputs == Some(inputs), "{key} speaks of other versions of its dependencies");
    }
    Ok(())
}

fn resyncs_are_reported(model: &mut Model) -> Verdict {
    let token = |object: &Stored| object.meta.annotation(annotation::RESYNC).map(Token::new);
    let fleet = model.world.controller.get(&Stream::Fleet, FLEET).unwrap();
    let mut tokens = vec![
        (token(&model.world.member()), model.summary.shard_resync.clone()),
        (token(&fleet), model.summary.fleet_resync.clone()),
    ];
    tokens.extend(model.wanted().iter().map(|(key, source)| (token(source), model.entries[key].resync.clone())));
    for (asked, done) in tokens.into_iter().filter(|(asked, _)| asked.is_some()) {
        ensure!(asked == done, "{asked:?} was asked for, and {done:?} is reported");
        model.record.note(Situation::Resynced);
    }
    Ok(())
}

fn writes_nothing(model: &mut Model, disturb: impl FnOnce(&mut Model)) -> Verdict {
    let from = model.record.requests.len();
    disturb(model);
    model.take_work();
    model.drain();
    let writes = model.record.writes_since(from);
    ensure!(writes.is_empty(), "it made {writes:?}");
    Ok(())
}

/// Quiet. A write here is also the sign of a lost wake-up.
fn a_second_pass_writes_nothing(model: &mut Model) -> Verdict {
    let before = model.entries.clone();
    writes_nothing(model, |model| model.agent.planner.check_all())?;
    ensure!(before == model.entries, "the report went from {before:?} to {:?}", model.entries);
    Ok(())
}

/// Quiet.
fn a_status_change_writes_nothing(model: &mut Model) -> Verdict {
    writes_nothing(model, |model| {
        for key in model.world.algorithms() {
            for side in [Side::Source, Side::Copy] {
                let status = to_raw_value(&model.world.fresh()).ok();
                model.world.edit(&stream(side, &key), &key.name, |object| object.status = status);
            }
        }
    })
}

/// Quiet.
fn a_restart_writes_nothing_and_reads_no_synced_dependency(model: &mut Model) -> Verdict {
    let synced = model.wanted().into_iter().filter(|(key, _)| model.entries[key].state == State::Synced);
    let mut synced: BTreeSet<_> = synced.flat_map(|(_, source)| source.uses.clone()).map(|(key, _)| key).collect();
    // No report says which key is lacking.
    for (_, source) in model.wanted().iter().filter(|(key, _)| model.entries[key].state != State::Synced) {
        synced.retain(|key| !source.reads.contains(key));
    }
    let from = model.record.requests.len();
    writes_nothing(model, Model::restart)?;
    let is_needless = |(key, request): &&(Key, Request)| matches!(request, Request::Read(_)) && synced.contains(key);
    let read = model.record.requests[from..].iter().find(is_needless);
    ensure!(read.is_none(), "it made {read:?}");
    model.record.note_if(!synced.is_empty(), Situation::RestartedSynced);
    Ok(())
}

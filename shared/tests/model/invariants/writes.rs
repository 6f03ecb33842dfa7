//! What must hold whenever the planner decides on a write, and once it has landed.

use jiff::SignedDuration;
use nexus_shared::{
    api::ledger::Budget,
    model::{
        key::{Key, Kind},
        stream::Stream,
    },
    ownership::copy::HoldReason,
    sync::{Action, Side, Write},
};

use super::{Verdict, check, ensure};
use crate::{
    cluster::{State, Stored, patched},
    driver::Model,
    facts::*,
    record::Situation,
    world::{SHARD, by_agent, stream},
};

struct Decision<'a> {
    model: &'a Model,
    key: &'a Key,
    write: &'a Write,
    /// The version that the write is conditional on.
    old: State,
    new: Option<Stored>,
    /// The controller cluster's revision when the pass began.
    began_at: u64,
}

impl Decision<'_> {
    fn deleted(&self) -> Option<&Stored> {
        self.old.as_deref().filter(|_| self.new.is_none())
    }

    fn deleted_algorithm(&self) -> Option<&Stored> {
        self.deleted().filter(|_| !self.key.kind.is_dependency())
    }

    fn releases(&self) -> bool {
        self.old.as_deref().is_some_and(is_ours) && self.new.as_ref().is_some_and(|new| !is_ours(new))
    }

    fn removes(&self) -> bool {
        self.new.is_none() || self.releases()
    }

    fn changes(&self) -> bool {
        let Some((old, new)) = self.old.as_ref().zip(self.new.as_ref()) else { return true };
        self.releases() || old.essence != new.essence || old.meta.label(TEAM) != new.meta.label(TEAM)
    }

    fn is_pruned(&self) -> bool {
        self.old.as_ref().is_some_and(|old| self.model.members().iter().any(|member| is_pruned(old, member)))
    }

    /// The planner also counts a dependency that an edit left unused.
    fn counts_against_budget(&self) -> bool {
        let wants = |user: &Key| self.model.knows_it_wants(user, |source| source.refers_to(self.key));
        let is_wanted = || self.model.world.algorithms().iter().any(wants);
        self.deleted().is_some() && !self.is_pruned() && (!self.key.kind.is_dependency() || is_wanted())
    }

    fn live_sources(&self) -> Vec<State> {
        self.model.world.controller.since(&stream(Side::Source, self.key), &self.key.name, self.began_at)
    }
}

pub fn check_write(model: &mut Model, key: &Key, write: &Write, action: Action, began_at: u64) {
    let at = |version: nexus_shared::model::Version| {
        model.world.shard.get_at(&stream(Side::Copy, key), &key.name, version.0)
    };
    let (old, new) = match write {
        Write::Create(new) => (None, Some(new.clone())),
        Write::Edit(edit) => {
            let old = at(edit.resource_version);
            (old.clone(), old.map(|old| patched(&old, edit)))
        }
        Write::Replace { old, new } => (at(old.meta.resource_version), Some(new.clone())),
        Write::Delete { resource_version, .. } => (at(*resource_version), None),
    };
    let decision = Decision { model, key, write, old, new: new.map(by_agent), began_at };
    check!(&decision =>
        every_write_is_conditional,
        never_clobbers_what_is_not_ours,
        writes_only_what_the_source_had,
        replaces_only_what_cannot_be_updated,
        dependencies_come_first,
        a_required_key_is_not_dropped,
        paused_means_frozen,
        removal_needs_a_round_of_confirmation,
        deletion_needs_a_live_answer,
        a_held_removal_waits_for_prune,
        an_orphan_is_not_deleted,
        deletions_stay_within_the_budget,
        a_dependency_in_use_is_not_deleted,
        no_secret_value_is_in_metadata,
    );
    let (pruned, has_source) = (decision.is_pruned(), model.world.get(Side::Source, key));
    match decision.counts_against_budget() {
        true => model.record.counted.insert(key.clone()),
        false => model.record.counted.remove(key),
    };
    if action == Action::Delete {
        model.record.note_if(pruned, Situation::Pruned);
    }
    if action == Action::Delete && key.kind.is_dependency() {
        let wanted = model.world.algorithms().iter().any(|user| model.knows_it_wants(user, |s| s.refers_to(key)));
        model.record.note(match has_source {
            Some(source) if is_withheld(&source) => Situation::Withdrawn,
            _ if wanted => Situation::DeletedOptionalDependency,
            _ => Situation::DeletedUnusedDependency,
        });
    }
}

pub fn check_shard(model: &Model) {
    check!(model => our_deletions_leave_nothing_to_the_garbage_collector);
}

/// Never clobbers.
fn every_write_is_conditional(Decision { key, write, old, .. }: &Decision) -> Verdict {
    let uid = match write {
        Write::Create(_) => return Ok(()),
        Write::Edit(edit) => &*edit.uid,
        Write::Replace { old, .. } => &old.meta.uid,
        Write::Delete { uid, .. } => uid,
    };
    ensure!(old.as_ref().is_some_and(|old| old.meta.uid == uid), "{key} never had the version and UID of {write:?}");
    Ok(())
}

/// Never clobbers.
fn never_clobbers_what_is_not_ours(Decision { model, key, old, new, .. }: &Decision) -> Verdict {
    let Some(old) = old else { return Ok(()) };
    ensure!(new.is_some() || has_our_labels(old), "{key} is deleted without having our labels");
    if model.record.may_be_ours(old) {
        return Ok(());
    }
    let may_adopt = |user: &Key| model.sources(user).iter().flatten().any(|s| adopts(s) && s.refers_to(key));
    let allowed =
        if key.kind.is_dependency() { model.world.algorithms().iter().any(may_adopt) } else { !has_other_owner(old) };
    ensure!(allowed, "{key} is someone else's");
    Ok(())
}

/// Faithful.
fn writes_only_what_the_source_had(decision @ Decision { model, key, old, new, .. }: &Decision) -> Verdict {
    let Some(new) = new else { return Ok(()) };
    let local = |copy: &Stored| copy.meta.label(LOCAL).is_some();
    ensure!(local(new) || !old.as_deref().is_some_and(local), "{key} loses a label that was added on the shard");
    if decision.changes() && !decision.releases() {
        let sources = model.sources(key);
        let is_origin = |source: &State| {
            source.as_ref().is_some_and(|source| is_exported(source) && model.is_faithful(key, source, new))
        };
        ensure!(sources.iter().any(is_origin), "{key} is unlike any recent source that may be copied");
        ensure!(key.kind.is_dependency() || model.places(&sources).contains(&Place::Here), "{key} is not placed here");
        ensure!(has_our_labels(new), "{key} lacks our labels");
    }
    Ok(())
}

/// Faithful.
fn replaces_only_what_cannot_be_updated(Decision { key, write, old, new, .. }: &Decision) -> Verdict {
    if let (Write::Replace { .. }, Some(old), Some(new)) = (write, old, new) {
        // The dry run stops what the shard refuses for another reason, and an algorithm's operator ends its finalizer.
        let is_algorithm = !key.kind.is_dependency();
        ensure!(must_be_replaced(old, new) || is_algorithm && is_rejected(new), "{key} could be updated in place");
        ensure!(
            is_algorithm || old.meta.finalizers.is_empty(),
            "a finalizer would keep {key} from being created again"
        );
    }
    Ok(())
}

/// Complete.
fn dependencies_come_first(decision @ Decision { model, key, new, .. }: &Decision) -> Verdict {
    let Some(new) = new.as_ref().filter(|_| decision.changes() && !decision.releases()) else { return Ok(()) };
    for (dependency, _) in new.uses.iter().filter(|(_, optional)| !optional) {
        let is_there = model.copies(dependency).iter().flatten().any(|copy| model.record.may_be_ours(copy));
        ensure!(is_there, "{key} arrives without {dependency}");
        let may_be_frozen = model.world.algorithms().iter().chain([dependency]).any(|key| model.may_think_paused(key));
        let may_be_kept = model
            .world
            .algorithms()
            .iter()
            .any(|user| model.sources(user).iter().flatten().any(|it| it.reads.contains(dependency)));
        let is_current = model.may_think_current(dependency, is_exported);
        ensure!(may_be_frozen || may_be_kept || is_current, "{key} overtakes {dependency}");
    }
    for secret in &new.reads {
        ensure!(
            model.copies(secret).iter().flatten().any(|copy| has_extra(copy)),
            "{key} arrives before its key in {secret}"
        );
    }
    Ok(())
}

/// Complete.
fn a_required_key_is_not_dropped(Decision { model, key, old, new, .. }: &Decision) -> Verdict {
    if old.as_deref().is_some_and(has_extra) && new.as_ref().is_some_and(|new| !has_extra(new)) {
        for user in &model.world.algorithms() {
            ensure!(!model.knows_it_wants(user, |source| source.reads.contains(key)), "{user} loses its key in {key}");
        }
    }
    Ok(())
}

/// Paused means frozen.
fn paused_means_frozen(decision @ Decision { model, key, .. }: &Decision) -> Verdict {
    if !decision.changes() {
        return Ok(());
    }
    ensure!(!model.knows_shard_is_frozen(), "{key} changes on a paused shard");
    ensure!(!model.knows_is_paused(key) || decision.removes() && decision.is_pruned(), "{key} changes while paused");
    for user in model.world.algorithms().iter().filter(|user| model.knows_is_paused(user)) {
        let holds = |copy: &State| copy.as_ref().is_some_and(|copy| is_ours(copy) && copy.refers_to(key));
        let uses = model.knows_it_wants(user, |source| source.refers_to(key)) || model.copies(user).iter().all(holds);
        ensure!(!uses, "{key} changes while {user} is paused");
    }
    Ok(())
}

/// Never deletes on doubt.
fn removal_needs_a_round_of_confirmation(decision @ Decision { model, key, .. }: &Decision) -> Verdict {
    if decision.deleted().is_none() && (key.kind.is_dependency() || !decision.releases()) {
        return Ok(());
    }
    let round = model.record.round.filter(|round| model.world.now.duration_since(round.at).as_secs() < 10);
    let Some(round) = round else { return Err(format!("{key} is removed without a recent round")) };
    let (controller, sources) = (&model.world.controller, stream(Side::Source, key));
    let was_unwanted = |revision| {
        let member = controller.get_at(&Stream::Shards, SHARD, revision).unwrap();
        let source = controller.get_at(&sources, &key.name, revision);
        !matches!(place(source.as_deref(), &member), Place::Here | Place::Invalid)
    };
    let confirmed = key.kind.is_dependency() || (round.began..=round.ended).any(was_unwanted);
    ensure!(confirmed, "{key} was wanted throughout the last round");
    Ok(())
}

/// Never deletes on doubt.
fn deletion_needs_a_live_answer(decision @ Decision { model, key, .. }: &Decision) -> Verdict {
    if decision.deleted_algorithm().is_some() {
        let places = model.places(&decision.live_sources());
        let was_unwanted = places.iter().any(|place| !matches!(place, Place::Here | Place::Invalid));
        ensure!(was_unwanted, "{key} was wanted throughout this pass");
    } else if decision.deleted().is_some() && !model.sources(key).iter().flatten().any(|source| is_withheld(source)) {
        let wanted = model.world.algorithms().iter().any(|user| model.knows_it_wants(user, |s| s.refers_to(key)));
        ensure!(!wanted || decision.live_sources().iter().any(Option::is_none), "{key} existed throughout this pass");
    }
    Ok(())
}

/// Never deletes on doubt.
fn a_held_removal_waits_for_prune(decision @ Decision { model, key, .. }: &Decision) -> Verdict {
    let Some(old) = decision.deleted().filter(|_| !decision.is_pruned()) else { return Ok(()) };
    let sources = model.sources(key);
    let may_have_ended =
        |reason| matches!(reason, HoldReason::Paused | HoldReason::Unreadable) && sources.iter().any(Option::is_some);
    ensure!(hold(old).is_none_or(|hold| may_have_ended(hold.reason)), "{key} is held");
    ensure!(model.record.seen.contains(key), "the source of {key} was never in this controller cluster");
    ensure!(!model.record.lost_with_crd.contains(key), "the source of {key} went with its CRD");
    ensure!(!model.places(&sources).iter().all(|place| *place == Place::Declined), "{key} only left spec.selector");
    ensure!(!model.knows_that(key, is_unreadable), "the annotations of {key} cannot be read");
    Ok(())
}

/// Never deletes on doubt.
fn an_orphan_is_not_deleted(decision @ Decision { model, key, .. }: &Decision) -> Verdict {
    ensure!(decision.deleted_algorithm().is_none() || !model.knows_that(key, orphans), "{key} must be orphaned");
    Ok(())
}

/// Never deletes on doubt.
fn deletions_stay_within_the_budget(decision @ Decision { model, key, .. }: &Decision) -> Verdict {
    if let (Budget::Fixed(limit), true) = (model.budget, decision.counts_against_budget()) {
        let window = model.world.now - SignedDuration::from_mins(10);
        let spent = model.record.spent.iter().filter(|at| **at > window).count();
        ensure!(spent < limit, "{key} follows {spent} deletions in ten minutes");
    }
    Ok(())
}

/// Complete; Owned.
fn a_dependency_in_use_is_not_deleted(decision @ Decision { model, key, .. }: &Decision) -> Verdict {
    let sources = model.sources(key);
    if decision.deleted().is_none() || !key.kind.is_dependency() {
        return Ok(());
    }
    for job in model.world.shard.names(&Stream::Jobs) {
        let runs_on_it = |job: &State| job.as_deref().is_some_and(|job| is_running(job) && job.refers_to(key));
        ensure!(!model.beliefs(&Stream::Jobs, job).iter().all(runs_on_it), "Job {job} uses {key}");
    }
    if sources.iter().flatten().any(|source| is_withheld(source)) {
        return Ok(());
    }
    // Pods are seen only from when the removal is due, so what counts is one that ran throughout the last round.
    let began = model.record.round.map_or(0, |round| round.began_on_shard);
    for pod in model.world.shard.names(&Stream::Pods) {
        let runs_on_it = |pod: &State| pod.as_deref().is_some_and(|pod| is_running(pod) && pod.refers_to(key));
        ensure!(!model.world.shard.since(&Stream::Pods, pod, began).iter().all(runs_on_it), "pod {pod} uses {key}");
    }
    let algorithms = model.world.algorithms();
    let may_be_wanted = |user: &Key| model.sources(user).iter().flatten().any(|source| source.refers_to(key));
    let may_be_optional_and_gone = sources.iter().any(Option::is_none) && algorithms.iter().any(may_be_wanted);
    let needs = |user: &Stored| if may_be_optional_and_gone { user.requires(key) } else { user.refers_to(key) };
    for user in &algorithms {
        ensure!(!model.knows_it_wants(user, needs), "{user} wants {key}");
        ensure!(!model.copies(user).iter().all(|copy| copy.as_deref().is_some_and(needs)), "{user} uses {key}");
    }
    Ok(())
}

/// Discreet.
fn no_secret_value_is_in_metadata(Decision { key, write, new, .. }: &Decision) -> Verdict {
    if let Some(new) = new.as_ref().filter(|_| key.kind == Kind::Secret) {
        let shown = format!("{write:?} {:?} {:?}", new.meta.labels, new.meta.annotations);
        ensure!(!shown.contains(SECRET_VALUE) && !shown.contains(&new.content.digest().to_string()), "{shown}");
    }
    Ok(())
}

/// Owned: the garbage collector knows nothing of Jobs, pauses, holds or new users.
fn our_deletions_leave_nothing_to_the_garbage_collector(Model { world, record, .. }: &Model) -> Verdict {
    for key in world.dependencies() {
        let Some(copy) = world.get(Side::Copy, &key) else { continue };
        let dead = copy.meta.owner_references.iter().find(|owner| record.deleted.contains(&owner.uid));
        let is_at_risk =
            is_ours(&copy) && copy.meta.deletion_timestamp.is_none() && !record.wiped.contains(&copy.meta.uid);
        ensure!(!is_at_risk || dead.is_none(), "{key} is owned by {dead:?}, which we deleted");
    }
    Ok(())
}

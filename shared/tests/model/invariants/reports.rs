//! What must hold of the shard's report whenever it is written.

use nexus_shared::{
    api::State,
    desired::source::Algorithm,
    model::key::{Key, Kind},
    sync::Side,
};

use super::{Verdict, check, ensure};
use crate::{cluster::Stored, driver::Model, facts::*, record::Situation};

/// `vouched` is whether the report came with a summary.
pub fn check_report(model: &mut Model, vouched: bool) {
    if model.agent.planner.blind().is_some() || model.agent.awaits_shards {
        assert!(!vouched, "a blind agent vouches for its shard");
        return;
    }
    let (frozen, changing) = (model.knows_shard_is_frozen(), changing(model).next().is_some());
    assert!(!(vouched && frozen && changing), "the shard's pause is acknowledged while a change is on its way");
    model.record.note_if(frozen && changing, Situation::PausedWithWriteUnderWay);
    check!(model => synced_means_current, a_pause_is_acknowledged_after_the_last_change, no_secret_value_is_reported);
}

fn changing(model: &Model) -> impl Iterator<Item = &Key> {
    let sending = model.agent.workers.iter().filter(|worker| worker.sending().is_some_and(is_change));
    sending.map(|worker| worker.key()).chain(model.late_changes())
}

/// Honest.
fn synced_means_current(model: &Model) -> Verdict {
    for (key, entry) in model.entries.iter().filter(|(_, entry)| entry.state == State::Synced) {
        let is_reported =
            |source: &Stored| Some(Algorithm::new(&key.kind, source, &Default::default()).version) == entry.version;
        ensure!(model.may_think_current(key, is_reported), "the shard lacks the version of {key} that is Synced");
        let source = model.sources(key).into_iter().flatten().find(|source| is_reported(source)).unwrap();
        for (dependency, optional) in &source.uses {
            let rightly_absent = *optional
                && model.sources(dependency).iter().any(|source| source.as_deref().is_none_or(is_withheld))
                && !model.copies(dependency).iter().all(|copy| copy.as_deref().is_some_and(is_ours));
            let current = rightly_absent || model.may_think_current(dependency, is_exported);
            ensure!(current, "{key} is Synced, and {dependency} is behind");
        }
        for secret in &source.reads {
            ensure!(model.may_think_current(secret, has_extra), "{key} is Synced, and {secret} lacks its key");
        }
    }
    Ok(())
}

/// Paused means frozen.
fn a_pause_is_acknowledged_after_the_last_change(model: &Model) -> Verdict {
    for (key, _) in model.entries.iter().filter(|(_, entry)| entry.paused_in.is_some() && !entry.busy) {
        for changed in changing(model).filter(|_| model.knows_is_paused(key)) {
            let holds = |copy: Option<&Stored>| copy.is_some_and(|copy| is_ours(copy) && copy.refers_to(changed));
            let uses = model.knows_it_wants(key, |source| source.refers_to(changed))
                || model.copies(key).iter().all(|copy| holds(copy.as_deref()));
            // Only a pruned removal changes what is known to be paused.
            let is_held = model.world.get(Side::Copy, changed).is_some_and(|copy| hold(&copy).is_some());
            ensure!(is_held || changed != key && !uses, "{key} is acknowledged as paused while {changed} changes");
        }
    }
    Ok(())
}

/// Discreet.
fn no_secret_value_is_reported(model: &Model) -> Verdict {
    let report = serde_json::to_string(&(&model.entries, &model.summary)).unwrap();
    ensure!(!report.contains(SECRET_VALUE), "{report}");
    for key in model.world.dependencies().iter().filter(|key| key.kind == Kind::Secret) {
        let digest = model.world.get(Side::Source, key).map(|source| source.content.digest().to_string());
        ensure!(digest.is_none_or(|digest| !report.contains(&digest)), "the report has a hash of {key}");
    }
    Ok(())
}

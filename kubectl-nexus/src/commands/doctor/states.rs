//! Checks of how algorithms stand: failures, holds and pauses.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use nexus_shared::{
    api::{Entry, Reason, State},
    desired::Pause,
    fleet::{Scope, View},
    model::{limits, names::annotation, text},
};
use serde::Deserialize;

use super::{
    finding::{Finding, MOST_SHOWN, serious, warning},
    sources::Sources,
};
use crate::fleet::Fleet;

const OLD: SignedDuration = SignedDuration::from_hours(24);

pub fn failures(fleet: &Fleet, sources: &Sources) -> Vec<Finding> {
    let (view, now, mut findings) = (&fleet.view, fleet.now(), Vec::new());
    for key in view.algorithms.keys() {
        let item = view.item(key, None, now);
        let mut failed = item.shards.iter().filter(|shard| shard.state == State::Failed);
        // The check of references reports that.
        let only_lacks = sources.missing(fleet, key).next().is_some()
            && failed.all(|shard| shard.reason == Some(Reason::ErrResourceMissing));
        if item.state == State::Failed && !only_lacks {
            let cause = item.cause().unwrap_or_default();
            findings.push(serious(format!("{key} has failed: {cause}"), format!("see `kubectl nexus status {key}`")));
        }
        findings
            .extend(view.misplaced(key).map(|what| warning(what, "widen its placement, or choose another workgroup")));
    }
    let shards = view.catalog.topology.shards.values();
    let steerings = shards.clone().map(|shard| (format!("shard/{}", shard.name), &shard.steering));
    for (scope, steering) in steerings.chain([("fleet/default".into(), &view.catalog.topology.fleet.steering)]) {
        findings.extend(steering.unreadable.iter().map(|why| {
            serious(
                format!("{scope} is frozen: its {why}"),
                format!("{} edit {scope} --field-manager=nexus", fleet.connection.kubectl()),
            )
        }));
    }
    let faults = fleet.kind_faults().into_iter().chain(fleet.shard_warnings(shards));
    findings.extend(faults.map(|fault| serious(fault, "as it says, or else read the agent's log")));
    for (what, count, limit) in [
        ("algorithms", view.algorithms.len(), limits::ALGORITHMS),
        ("dependencies", view.referenced().len(), limits::DEPENDENCIES),
        ("shards", view.catalog.topology.shards.len(), limits::SHARDS),
    ] {
        findings.extend((count > limit).then(|| {
            serious(format!("the fleet has {count} {what}; the limit is {limit}"), "split it over namespaces")
        }));
    }
    findings
}

pub fn holds(fleet: &Fleet) -> Vec<Finding> {
    let mut findings = Vec::new();
    for shard in fleet.view.members(None) {
        let held = fleet.view.entries(shard).filter(|entry| entry.state == State::Held);
        let (removals, ahead): (Vec<_>, Vec<_>) = held.partition(|entry| entry.hold.is_some());
        let names = |entries: &[&Entry]| text::some_of(entries.iter().map(|entry| &entry.name), 3);
        if !removals.is_empty() {
            let what = format!("on {}, the removal of {} is held", shard.name, names(&removals));
            findings.push(warning(
                what,
                match fleet.view.is_empty() {
                    true => "apply the algorithms again, and run `kubectl nexus recover --all --shard-context CONTEXT`"
                        .into(),
                    false => format!("restore the source, or run `kubectl nexus prune --shard {}`", shard.name),
                },
            ));
        }
        if !ahead.is_empty() {
            let what = format!("{} has newer copies than the sources of what {} use", shard.name, names(&ahead));
            findings
                .push(serious(what, "write those sources again, or run `kubectl nexus resync NAME --accept-older`"));
        }
    }
    findings
}

fn scopes(view: &View) -> impl Iterator<Item = Scope> {
    let shards = view.catalog.topology.shards.keys().cloned().map(Scope::Shard);
    let objects = view.algorithms.keys().chain(view.dependencies.keys()).cloned().map(Scope::Object);
    [Scope::Fleet].into_iter().chain(shards).chain(objects)
}

fn may_be_forgotten(pause: &Pause, age: Option<SignedDuration>) -> bool {
    pause.until.is_none() || age.is_some_and(|age| age > OLD)
}

/// Each takes a request, so it stops when there are enough to show.
pub async fn paused_since(fleet: &Fleet) -> BTreeMap<Scope, Timestamp> {
    let (mut all, mut shown) = (BTreeMap::new(), 0);
    for (scope, pause) in fleet.view.paused(scopes(&fleet.view), fleet.now()) {
        let since = if shown < MOST_SHOWN { last_written(fleet, &scope).await } else { break };
        shown += usize::from(may_be_forgotten(pause, since.map(|since| fleet.now().duration_since(since))));
        all.extend(since.map(|since| (scope, since)));
    }
    all
}

/// Every pause that has no end, since those are the ones that get forgotten, and every one that is old.
pub fn pauses(fleet: &Fleet, since: &BTreeMap<Scope, Timestamp>) -> Vec<Finding> {
    let (view, now, mut findings) = (&fleet.view, fleet.now(), Vec::new());
    for (scope, pause) in view.paused(scopes(view), now) {
        let age = since.get(&scope).map(|since| now.duration_since(*since));
        if may_be_forgotten(pause, age) {
            findings.push(warning(describe(&scope, pause, age, now), scope.resume_command()));
        }
    }
    for (key, it) in view.blocked_rotations(now) {
        let (others, by) = (text::some_of(&it.others, 3), text::some_of(&it.by, 3));
        let fix = format!("end that pause, or run `kubectl nexus resume {key} --bypass-pauses`");
        findings.push(serious(format!("a change of {key} cannot reach {others}, because of the pause of {by}"), fix));
    }
    findings.extend(fleet.ended_pauses().map(|(what, fix)| warning(what, fix)));
    findings
}

fn describe(scope: &Scope, pause: &Pause, age: Option<SignedDuration>, now: Timestamp) -> String {
    let age = age.map_or("is paused".into(), |age| format!("has been paused for {}", text::span(age)));
    let end = if pause.until.is_none() { ", with no end" } else { "" };
    let summary = Some(pause.summary(now)).filter(|summary| !summary.is_empty()).map(|summary| format!(" ({summary})"));
    format!("{scope} {age}{end}{}", summary.unwrap_or_default())
}

/// When the manager that owns the annotation last wrote, which is no earlier than the pause.
async fn last_written(fleet: &Fleet, scope: &Scope) -> Option<Timestamp> {
    #[derive(Deserialize)]
    struct Managed {
        metadata: ObjectMeta,
    }
    let (collection, name) = fleet.locate(scope).await.ok()?;
    let object: Managed = fleet.connection.cluster.call(collection.path(Some(name)), None).await.ok()?;
    let owners = super::neighbours::writers(&object.metadata, annotation::PAUSED);
    owners.filter_map(|entry| entry.time.as_ref()).map(|time| time.0).min()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::finding::assert_findings, *};
    use crate::fixtures::{at, fleet, report, scope, view};

    #[test]
    fn a_pause_is_shown_if_it_has_no_end_or_is_old() {
        let (later, past) = (at(3600).to_string(), at(-5).to_string());
        for (until, since, expected) in [
            (None, None, &["shard/eu is paused, with no end"][..]),
            (None, Some(-59), &["has been paused for 1m, with no end"]),
            (Some(&later), Some(-59), &[]),
            (Some(&later), Some(-200_000), &["has been paused for 2d"]),
            (Some(&past), None, &["has ended, and its paused-until voids"]),
        ] {
            let annotations =
                Vec::from_iter([("paused", "true")].into_iter().chain(until.map(|it| ("paused-until", &**it))));
            let since = BTreeMap::from_iter(since.map(|second| (scope("shard/eu"), at(second))));
            assert_findings(&pauses(&fleet(view("shard/eu", &annotations)), &since), expected, &format!("{until:?}"));
        }
    }

    #[test]
    fn a_held_removal_is_a_warning_and_a_newer_copy_a_problem() {
        for (name, entry, expected) in [
            ("mla/a", json!({"state": "Synced"}), &[][..]),
            ("mla/gone", json!({"state": "Held", "hold": "1"}), &["warning: on eu, the removal of mla/gone is held"]),
            ("mla/a", json!({"state": "Held"}), &["problem: eu has newer copies"]),
        ] {
            let mut view = view("fleet", &[]);
            report(&mut view, "eu", name, entry);
            assert_findings(&holds(&fleet(view)), expected, name);
        }
    }

    #[test]
    fn a_failure_is_told_once() {
        for (reason, has_secret, expected) in [
            ("ErrResourceSyncError", false, &["problem: mla/a has failed"][..]),
            ("ErrResourceMissing", true, &["problem: mla/a has failed"]),
            ("ErrResourceMissing", false, &[]),
        ] {
            let mut view = view("fleet", &[]);
            report(&mut view, "eu", "mla/a", json!({"state": "Failed", "reason": reason, "message": "why"}));
            let secret = has_secret.then(|| ("secret/db", json!({})));
            let sources = Sources::of(&Vec::from_iter([("mla/a", json!({}))].into_iter().chain(secret)));
            assert_findings(&failures(&fleet(view), &sources), expected, reason);
        }
    }
}

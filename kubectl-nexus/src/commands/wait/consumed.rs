//! `wait --for=consumed`: until an earlier value can be revoked.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use nexus_shared::{
    api::Phase,
    catalog::Presence,
    desired::is_shard_local,
    fleet::{Among, Consumption, Holder, View, rollout::Stop},
    model::{Key, text},
};
use tokio::time::Instant;

use crate::{
    commands::{rollout::model::Unfinished, status::stale},
    failure::{Failure, Outcome},
    fleet::Fleet,
    output::{self, Page, Table},
    select,
    waiting::{self, Progress},
};

/// An algorithm stands for its dependencies.
fn dependencies(view: &View, chosen: Vec<Key>, now: Timestamp) -> Result<BTreeSet<Key>, String> {
    let mut keys = BTreeSet::new();
    for key in chosen {
        if key.kind.is_dependency() && (view.presence(&key, now) == Presence::Absent || is_shard_local(&key)) {
            return Err(format!("no copy of {key} follows a source; see `kubectl nexus status {key}`"));
        }
        let used = view.algorithms.get(&key).into_iter().flat_map(|source| source.algorithm.references.iter());
        let used =
            used.map(|it| &it.key).filter(|it| !is_shard_local(it) && view.presence(it, now) != Presence::Absent);
        keys.extend(used.cloned().chain(key.kind.is_dependency().then_some(key.clone())));
    }
    Some(keys).filter(|keys| !keys.is_empty()).ok_or_else(|| "that selects no Secret or ConfigMap".into())
}

fn look(view: &View, keys: &BTreeSet<Key>, among: &Among, now: Timestamp) -> Progress {
    let (unfinished, mut progress) = (Unfinished::all(view, now), Progress::default());
    let consumption = Consumption::new(view, now);
    for key in keys {
        let holders = consumption.holders(key, among);
        progress.asked.extend(holders.iter().map(|holder| holder.shard.to_owned()));
        if holders.iter().all(Holder::has_consumed) {
            continue;
        }
        progress.waiting.insert(key.to_string(), headline(key, &holders));
        let stopped = unfinished
            .get(key)
            .into_iter()
            .flatten()
            .filter(|it| it.stop == Some(Stop::Failed) || it.phase == Phase::Undone);
        progress.failed.extend(stopped.map(ToString::to_string));
    }
    progress.waiting.retain(|_, _| progress.failed.is_empty());
    progress
}

fn headline(key: &Key, holders: &[Holder<'_>]) -> String {
    let (current, all) = (holders.iter().filter(|it| it.is_current).count(), text::count(holders.len(), "shard"));
    let who = match holders.iter().map(Holder::stale_pods).fold(0, u32::saturating_add) {
        0 => text::count(holders.iter().filter(|it| !it.has_consumed()).count(), "shard"),
        pods => text::count(pods as usize, "pod"),
    };
    let but = if current == holders.len() { "but" } else { "and" };
    format!("{key} is on {current} of {all}, {but} {who} may still use an earlier value")
}

fn left(fleet: &Fleet, keys: &BTreeSet<Key>, among: &Among) -> Vec<String> {
    let (now, mut lines) = (fleet.now(), Vec::new());
    let consumption = Consumption::new(&fleet.view, now);
    let all = keys.iter().map(|key| (key, consumption.holders(key, among)));
    let all = Vec::from_iter(all.filter(|(_, holders)| !holders.iter().all(Holder::has_consumed)));
    for (key, holders) in all.iter().take(5) {
        let (mut table, mut page) =
            (Table::with_header(&["SHARD", "WORKLOAD", "PODS", "STARTED", "NEXT"]), Page::new());
        let rows = holders.iter().flat_map(|holder| stale::rows(holder, &fleet.connection.namespace, Some(now)));
        rows.take(100).for_each(|row| table.row(row.map(output::or_dash)));
        table.write(&mut page);
        lines.extend([headline(key, holders), String::new()]);
        lines.extend(page.into_text().lines().map(Into::into).chain([String::new()]));
    }
    lines.extend((all.len() > 5).then(|| format!("and {} more", all.len() - 5)));
    lines.pop_if(|line| line.is_empty());
    lines
}

pub async fn run(fleet: &mut Fleet, chosen: Vec<Key>, among: &Among, timeout: Duration) -> Outcome<String> {
    let keys =
        dependencies(&fleet.view, chosen, fleet.now()).map_err(|why| Failure::Nothing(fleet.connection.aimed(&why)))?;
    let deadline = Instant::now() + timeout;
    fleet.await_index(keys.iter(), deadline).await;
    let time_left = deadline.saturating_duration_since(Instant::now());
    let waited = waiting::until(fleet, time_left, |view, now| look(view, &keys, among, now)).await?;
    if !waited.0.waiting.is_empty() {
        let lines = left(fleet, &keys, among);
        return Err(Failure::NotSo(if lines.is_empty() { vec!["timed out".into()] } else { lines }));
    }
    let (shards, is_nowhere) = (text::count(waited.0.asked.len(), "shard"), waited.0.asked.is_empty());
    waited.conclude("it cannot be consumed", |names| names)?;
    let what = keys.first().filter(|_| keys.len() == 1).map(ToString::to_string);
    let what = what.unwrap_or_else(|| format!("{} Secrets and ConfigMaps", keys.len()));
    Ok(match among.names() {
        Some(_) => format!("{what} consumed{}", select::on(among)),
        None if is_nowhere => format!("{what} consumed: no shard has a copy"),
        None => format!("{what} consumed: no pod on {shards} uses an earlier value"),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{among, at, key, report, view};

    #[test]
    fn it_waits_for_the_sources_that_exist_and_refuses_to_wait_for_nothing() {
        for (chosen, expected) in [
            ("mla/a", Ok("secret/db")),
            ("secret/db", Ok("secret/db")),
            ("secret/gone", Err("no copy of secret/gone")),
            ("configmap/kube-root-ca.crt", Err("follows a source")),
            ("mla/gone", Err("selects no Secret")),
        ] {
            match (dependencies(&view("fleet", &[]), vec![key(chosen)], at(1)), expected) {
                (Err(why), Err(words)) => assert!(why.contains(words), "{chosen}: {why}"),
                (found, expected) => assert_eq!(found.ok(), expected.ok().map(|it| [key(it)].into()), "{chosen}"),
            }
        }
    }

    #[test]
    fn a_shard_that_says_nothing_of_its_pods_is_awaited() {
        let mut view = view("mla/a", &[("shard-selector", "nexus.sneaksanddata.com/shard=eu")]);
        report(&mut view, "eu", "mla/a", json!({"state": "Synced"}));
        let progress = look(&view, &[key("secret/db")].into(), &among("eu"), at(1));
        assert!(
            progress.waiting["secret/db"].ends_with("but 1 shard may still use an earlier value"),
            "{:?}",
            progress.waiting
        );
    }
}

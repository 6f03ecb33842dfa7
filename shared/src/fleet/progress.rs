//! How far the shards have got with what was asked of them, and when a pause counts as acknowledged.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Among, Scope, ShardItem, View};
use crate::{
    api::{Entry, State, Summary},
    catalog::Member,
    desired::{Algorithm, Pause},
    model::Version,
};

#[derive(Debug, Default)]
pub struct Progress {
    /// The shards that must answer.
    pub asked: BTreeSet<String>,
    /// By shard, or by algorithm: what is awaited there.
    pub waiting: BTreeMap<String, String>,
    pub failed: Vec<String>,
    /// What is left as it is, because of a pause.
    pub skipped: BTreeSet<String>,
}

impl Progress {
    /// A shard that is offline explains itself; otherwise `why` does.
    pub fn awaits(&mut self, view: &View, shard: &str, now: Timestamp, why: impl FnOnce() -> String) {
        self.waiting.entry(shard.into()).or_insert_with(|| view.offline(shard, now).unwrap_or_else(why));
    }
}

impl View {
    /// Agents note the version in which an algorithm's pause appeared. If the same one is written again, any will do.
    pub fn is_paused_alike(&self, scope: &Scope, pause: Option<&Pause>, now: Timestamp) -> bool {
        let is_algorithm = matches!(scope, Scope::Object(key) if !key.kind.is_dependency());
        is_algorithm && self.asked(scope, now).and_then(|asked| asked.pause) == pause
    }

    /// What to await of a pause that is about to be written, given the version that will have it. A shard that is
    /// under the same pause already has nothing new to note.
    pub fn pause_awaits(
        &self,
        scope: &Scope,
        pause: Option<&Pause>,
        among: &Among,
        now: Timestamp,
    ) -> impl FnOnce(Version) -> Vec<(Scope, Version, Among)> + use<> {
        let (mut under, mut new) = (Among::from_iter([]), among.clone());
        if let (Scope::Object(key), true) = (scope, self.is_paused_alike(scope, pause, now)) {
            let is_under = |shard: &&Member| self.is_paused_on_any(key, &[&shard.name]);
            under = self.among(among).filter(is_under).map(|shard| shard.name.clone()).collect();
            new = self.among(among).filter(|shard| !is_under(shard)).map(|shard| shard.name.clone()).collect();
        }
        let scope = scope.clone();
        move |version| {
            let parts = [(Version::default(), under), (version, new)].into_iter();
            let parts = parts.filter(|(_, among)| among.names().is_none_or(|names| !names.is_empty()));
            parts.map(|(version, among)| (scope.clone(), version, among)).collect()
        }
    }

    /// Paused means frozen: a shard has acknowledged once it has seen the version with the pause, and writes no more.
    pub fn pause_progress(&self, paused: &[(Scope, Version)], now: Timestamp) -> Progress {
        let everywhere = paused.iter().map(|(scope, version)| (scope.clone(), *version, Among::default()));
        self.pause_progress_among(&Vec::from_iter(everywhere), now)
    }

    pub fn pause_progress_among(&self, paused: &[(Scope, Version, Among)], now: Timestamp) -> Progress {
        let mut progress = Progress::default();
        for (scope, version, among) in paused {
            let answers = self.acknowledgements(scope, *version, now);
            progress.failed.extend(answers.as_ref().err().map(|problem| format!("{scope}: {problem}")));
            let is_seen = self.asked(scope, now).is_some_and(|asked| asked.version >= *version);
            for (shard, has_answered) in answers.unwrap_or_default().into_iter().filter(|(shard, _)| among.has(shard)) {
                progress.asked.insert(shard.into());
                if matches!(scope, Scope::Object(key) if is_seen && !self.is_paused_on_any(key, &[shard])) {
                    progress
                        .failed
                        .push(format!("{scope}: someone has taken {shard} out of its pause; pause it again"));
                } else if !has_answered {
                    progress.awaits(self, shard, now, || "no acknowledgement".into());
                }
            }
        }
        progress
    }

    /// Each shard that must stop writing, and whether it has.
    fn acknowledgements<'a>(
        &'a self,
        scope: &Scope,
        version: Version,
        now: Timestamp,
    ) -> Result<Vec<(&'a str, bool)>, &'a str> {
        let is_seen = self.asked(scope, now).map(|asked| asked.version >= version);
        match scope {
            // An entry that is up to date has seen this version of the dependency, and so its pause.
            Scope::Object(key) if key.kind.is_dependency() => {
                let items = self.users(key).map(|user| (user, self.item(&user.key, None, now)));
                let rows = items.filter(|(_, item)| item.problem.is_none()).flat_map(|(user, item)| {
                    let rows = item.shards.into_iter();
                    rows.filter(move |row| self.reference_to(key, user, row.name).is_some()).map(move |row| (user, row))
                });
                let has_stopped = |entry: &Entry| is_seen == Some(true) && entry.inputs.is_some() && !entry.busy;
                // With no coordinator, an agent may learn of the pause only from where the plugin keeps it.
                let pauses = &self.catalog.topology.pauses;
                let kept_in = pauses.of(scope).filter(|kept| kept.version >= version).and(pauses.version_for(scope));
                let heeds_kept = |user: &Algorithm, name: &str| {
                    let shard = self.catalog.topology.shards.get(name).filter(|_| self.offline(name, now).is_none())?;
                    Some(self.summary(shard)?.pauses_version? >= kept_in? && !self.entry(shard, &user.key)?.busy)
                };
                let answer = |(user, row): (_, ShardItem<'a>)| {
                    (row.name, row.entry.is_some_and(has_stopped) || heeds_kept(user, row.name) == Some(true))
                };
                Ok(rows.filter(|(_, row)| !row.leftover).map(answer).collect())
            }
            _ if is_seen.is_none() => Err("it was deleted"),
            Scope::Object(key) => {
                let item = self.item(key, None, now);
                if let Some(Err(problem)) = item.algorithm.filter(|_| is_seen == Some(true)).map(|it| &it.controls) {
                    return Err(&problem.0);
                }
                let has_stopped = |entry: &Entry| {
                    let is_current = entry.version == item.algorithm.map(|source| source.version);
                    is_current && !entry.busy && entry.state != State::Pending && entry.paused_in >= Some(version)
                };
                let entry = |name| self.entry(self.catalog.topology.shards.get(name)?, key);
                Ok(item.shards.iter().map(|row| (row.name, entry(row.name).is_some_and(has_stopped))).collect())
            }
            Scope::Fleet | Scope::Shard(_) => {
                let seen = |it: &Summary| if *scope == Scope::Fleet { it.fleet_version } else { it.shard_version };
                let shards = self.members(scope.shard());
                Ok(shards.map(|shard| (&*shard.name, self.summary(shard).map(seen) >= Some(version))).collect())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fixtures::at,
        fleet::rollup::tests::{annotate, report_as, scope, synced_fleet},
    };

    type Report = fn(&mut Entry, &mut Summary);

    #[test]
    fn a_shard_acknowledges_a_pause_once_it_has_seen_that_version_and_writes_no_more() {
        let rows: [(&str, Report, bool); 12] = [
            ("fleet", |_, summary| summary.fleet_version = Version(5), true),
            ("fleet", |_, summary| summary.shard_version = Version(5), false),
            ("shard/eu", |_, summary| summary.shard_version = Version(6), true),
            ("shard/eu", |_, summary| summary.shard_version = Version(4), false),
            ("mla/a", |entry, _| entry.paused_in = Some(Version(5)), true),
            ("mla/a", |entry, _| entry.paused_in = Some(Version(4)), false),
            ("mla/a", |entry, _| (entry.paused_in, entry.busy) = (Some(Version(5)), true), false),
            ("mla/a", |entry, _| (entry.paused_in, entry.state) = (Some(Version(5)), State::Pending), false),
            ("mla/a", |entry, _| (entry.paused_in, entry.version) = (Some(Version(5)), None), false),
            ("secret/db", |_, _| {}, true),
            ("secret/db", |entry, _| entry.busy = true, false),
            ("secret/db", |entry, _| entry.inputs = Some(Default::default()), false),
        ];
        for (row, (name, report, expected)) in rows.into_iter().enumerate() {
            let mut view = synced_fleet();
            annotate(&mut view, name, &[("paused", "true")], 5);
            report_as(&mut view, "eu", report);
            let progress = view.pause_progress(&[(scope(name), Version(5))], at(1));
            assert!(progress.asked.contains("eu") && progress.failed.is_empty(), "row {row}: {progress:?}");
            assert_eq!(!progress.waiting.contains_key("eu"), expected, "row {row}");
        }
    }

    #[test]
    fn a_pause_fails_on_what_is_gone_or_cannot_be_read() {
        let mut view = synced_fleet();
        annotate(&mut view, "mla/a", &[("paused", "maybe")], 5);
        for (name, version, fails) in
            [("mla/x", 5, true), ("shard/x", 5, true), ("mla/a", 5, true), ("mla/a", 6, false)]
        {
            let progress = view.pause_progress(&[(scope(name), Version(version))], at(1));
            assert_eq!(!progress.failed.is_empty(), fails, "{name} {version}");
        }
    }
}

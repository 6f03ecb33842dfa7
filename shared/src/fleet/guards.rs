//! The guards in force as the controller cluster shows them, and what the coordinator must write to remember them.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::View;
use crate::{
    api::{Access, Page, Remembered},
    catalog::{Member, StoredPage},
    desired::{Dependency, Guard, Guards},
    model::{Digest, Key, Kind, Scope, Tags, Version, names, text},
    resolve::Wanted,
};

/// Every agent that watches ConfigMaps is sent a page at each change, so a new source goes to one with less than this.
const ROOMY: usize = 32_000;
/// Kubernetes allows an object 256 KiB of annotations.
const FULL: usize = 200_000;

#[derive(Debug, PartialEq)]
pub struct GuardInForce {
    pub guard: Guard,
    pub value: String,
    /// The source does not say so any more.
    pub is_remembered: bool,
    /// The pattern of the rule that gives it, or gave it.
    pub rule: Option<String>,
}

#[derive(Debug)]
pub struct PageWrite {
    pub name: String,
    /// The version that it replaces; `None` if it is to be created.
    pub version: Option<Version>,
    pub page: Page,
}

/// All that the record takes from one source. A version that leaves this as it was, as a rotation does, calls for no write.
#[derive(PartialEq)]
pub struct ToRecord {
    exists: bool,
    said: Guards,
    with_those_it_had: Guards,
    in_force: Dependency,
}

fn size(entry: &impl serde::Serialize) -> usize {
    serde_json::to_string(entry).map_or(0, |json| json.len())
}

impl View {
    /// The pause that the plugin keeps for it has changed.
    pub(super) fn note_kept_pause(&mut self, key: &Key) {
        if key.kind.is_dependency() {
            self.refresh(key);
        } else if let Some(source) = self.algorithms.get_mut(key) {
            self.catalog.topology.renew_pause(&mut source.algorithm);
        }
    }

    /// What a source says, releases included, and what is in force besides.
    pub fn said_and_remembered(&self, key: &Key) -> (Guards, Guards) {
        (self.catalog.book.said(key), self.catalog.book.remembered(key, &self.catalog.topology))
    }

    pub fn guards(&self, key: &Key, now: Timestamp) -> Vec<GuardInForce> {
        let (said, remembered) = self.said_and_remembered(key);
        let all = Remembered { guards: remembered.over(&said), ..Remembered::default() }.aged(now, true, || true);
        let in_force = |(guard, value): (Guard, &str)| GuardInForce {
            guard,
            value: text::capped(value.trim(), 200),
            is_remembered: remembered.has(guard),
            rule: remembered.over(&said).rule(guard).map(|pattern| text::capped(pattern, 100)),
        };
        all.iter().flat_map(|all| all.guards.iter()).map(in_force).collect()
    }

    /// The sources that exist and do not show all their guards.
    pub fn with_remembered_guards(&self) -> Vec<&Key> {
        let guarded = self.catalog.book.guarded().into_iter().filter(|key| self.dependencies.contains_key(key));
        guarded.filter(|key| !self.catalog.book.remembered(key, &self.catalog.topology).is_empty()).collect()
    }

    /// The guards that agents saw come and go while no coordinator was there to record them.
    pub(super) fn known_to_shards_alone(&self, key: &Key) -> Vec<String> {
        let mut shards = BTreeMap::<_, Vec<_>>::new();
        for shard in self.members(None) {
            let seen = self.any_entry(shard, key).and_then(|entry| entry.unrecorded.as_deref());
            for (guard, _) in seen.iter().flat_map(|seen| seen.guards.iter()) {
                shards.entry(guard).or_default().push(&shard.name);
            }
        }
        shards.retain(|guard, _| {
            let (said, remembered) = self.said_and_remembered(key);
            !said.has(*guard) && !remembered.has(*guard) && self.dependencies.contains_key(key)
        });
        let caution = |(guard, shards): (Guard, Vec<_>)| {
            format!(
                "{key} had {}, which no coordinator recorded and which still binds on {}; set it again, or to {}",
                guard.annotation(),
                text::some_of(shards, 3),
                guard.release()
            )
        };
        shards.into_iter().map(caution).collect()
    }

    /// The shards that may not have a dependency any more, and learn of it late or never while no coordinator runs.
    pub fn awaits_withdrawal(&self, key: &Key, now: Timestamp) -> Vec<&str> {
        let is_withheld = |shard: &&Member| matches!(self.resolve(key, shard, now).wanted, Wanted::Withdraw(_));
        let has_not_heard = |shard: &&Member| {
            let mut entries = self.users(key).filter_map(|user| self.entry(shard, &user.key));
            entries.any(|entry| entry.inputs.is_some() && !entry.behind.contains(key))
        };
        let shards =
            self.members(None).filter(|shard| shard.spec.access == Access::Referenced && !self.has_coordinator(now));
        shards.filter(is_withheld).filter(has_not_heard).map(|shard| &*shard.name).collect()
    }

    /// The shards that may not read a staged source, and hear nothing of it while no coordinator runs.
    pub fn cut_off_from(&self, key: &Key, now: Timestamp) -> Vec<&str> {
        let is_cut_off = self.catalog.policy(key).is_some() && !self.has_coordinator(now);
        let shards = self.members(None).filter(|shard| is_cut_off && shard.spec.access == Access::Referenced);
        shards.map(|shard| &*shard.name).collect()
    }

    /// Why the guards cannot be known.
    pub fn gap(&self) -> Option<String> {
        let listed = self.members(None).flat_map(|shard| &shard.guards_in);
        self.sees(&Kind::ConfigMap).then(|| self.catalog.book.gap(listed))?
    }

    /// What the record must say of each source that has guards, or had.
    fn wanted_record(&self, now: Timestamp) -> BTreeMap<Key, Option<Remembered>> {
        let referenced = std::cell::LazyCell::new(|| self.indexed());
        let mut keys = self.catalog.book.guarded();
        // A source that lost the annotation before there was a record has only its Rollout to show for it.
        let mut policies = BTreeMap::new();
        for stored in self.rollouts() {
            keys.insert(&stored.source);
            if self.catalog.policy(&stored.source).is_none() && !self.is_let_go(&stored.source) {
                let named = stored.spec.base.as_ref().unwrap_or(&stored.source);
                policies.insert(named, Tags::from([(Guard::Rollout.annotation().into(), stored.spec.policy.clone())]));
                keys.insert(named);
            }
        }
        let wanted = |key: &Key| {
            let (old, version) = (self.catalog.book.recorded(key), self.dependencies.get(key).map(|it| it.version));
            let guards =
                self.catalog.book.to_record(key).over(&policies.get(key).map(Guards::read).unwrap_or_default());
            let history = self.catalog.policy(key).is_some()
                && (self.rollout(key).is_some_and(|it| it.spec.assignment.newest > 0)
                    || old.is_some_and(|it| it.history));
            let is_held =
                || self.members(None).any(|shard| self.staged_on(shard, key).is_some_and(|it| it.holding.is_some()));
            let new = Remembered { guards, history, ..old.cloned().unwrap_or_default() };
            let mut new = new.aged(now, version.is_some(), || referenced.binary_search(key).is_ok() || is_held())?;
            if old.is_none_or(|old| old.guards != new.guards) {
                new.version = version.or(self.catalog.book.unrecorded(key).map(|it| it.version)).unwrap_or(new.version);
            }
            Some(new)
        };
        keys.into_iter().map(|key| (key.clone(), wanted(key))).collect()
    }

    /// Whether the source, or the base whose policy it followed, says `rollout: none`, or that base `variant-by: none`.
    pub fn is_let_go(&self, source: &Key) -> bool {
        let base = self.rollout(source).and_then(|stored| stored.spec.base.as_ref());
        let said = [(Some(source), Guard::Rollout), (base, Guard::Rollout), (base, Guard::VariantBy)];
        let is_released =
            |(key, guard): (Option<&Key>, _)| key.is_some_and(|key| self.catalog.book.to_record(key).releases(guard));
        self.catalog.policy(source).is_none() && said.into_iter().any(is_released)
    }

    /// Whether the record knows that a source has had a Rollout.
    pub fn had_history(&self, source: &Key) -> bool {
        self.catalog.book.recorded(source).is_some_and(|it| it.history)
    }

    /// The pages to write. A source that moves to another page is on that before it leaves the first.
    pub fn record_writes(&self, now: Timestamp, new_id: impl Fn() -> Digest) -> Vec<PageWrite> {
        let stored = self.catalog.book.pages();
        let draft = |(name, page): (&String, &StoredPage)| {
            let entries = page.entries.clone()?;
            Some((size(&entries), PageWrite { name: name.clone(), version: page.version, page: entries }))
        };
        let mut drafts: Vec<_> = stored.iter().filter_map(draft).collect();
        for (key, wanted) in self.wanted_record(now) {
            let settled =
                drafts.iter().position(|(_, it)| it.version.is_some() && it.page.get(&key) == wanted.as_ref());
            let Some(wanted) = wanted.filter(|_| settled.is_none()) else {
                let others = drafts.iter_mut().enumerate().filter(|(index, _)| Some(*index) != settled);
                others.for_each(|(_, (_, draft))| _ = draft.page.remove(&key));
                continue;
            };
            let bytes = size(&(&key, &wanted));
            let own = drafts.iter().position(|(used, it)| it.page.contains_key(&key) && used + bytes < FULL);
            let index = own.or_else(|| drafts.iter().position(|(used, _)| used + bytes < ROOMY)).unwrap_or_else(|| {
                drafts.push((0, PageWrite { name: names::guards_page(new_id()), version: None, page: Page::new() }));
                drafts.len() - 1
            });
            let (used, draft) = &mut drafts[index];
            let old = draft.page.insert(key.clone(), wanted);
            *used = (*used + bytes).saturating_sub(old.map_or(0, |old| size(&(&key, old))));
        }
        let is_stored = |it: &PageWrite| {
            let page = stored.get(&it.name).filter(|page| page.version.is_some() && !page.is_damaged);
            page.is_some_and(|page| page.entries.as_ref() == Some(&it.page))
        };
        drafts.into_iter().map(|(_, draft)| draft).filter(|draft| !is_stored(draft)).collect()
    }

    /// The names of the record's pages, for each Shard to have.
    pub fn guards_in(&self) -> Vec<String> {
        self.catalog.book.pages().keys().cloned().collect()
    }

    /// `None` for a plain source that never had a guard.
    pub fn to_record(&self, key: &Key) -> Option<ToRecord> {
        let book = &self.catalog.book;
        book.concerns(key).then(|| ToRecord {
            exists: self.dependencies.contains_key(key),
            said: book.said(key),
            with_those_it_had: book.to_record(key),
            in_force: self.catalog.dependency(key).clone(),
        })
    }

    /// The pauses that the plugin keeps and that must change: `None` for one that has ended.
    pub fn kept_pause_changes(&self, now: Timestamp) -> Vec<(Scope, Option<Remembered>)> {
        let change = |(scope, kept): (&Scope, &Remembered)| {
            let asked = self.asked(scope, Timestamp::MIN);
            let has_ended =
                asked.as_ref().is_some_and(|it| it.version >= kept.version && it.pause.is_none() && !it.unreadable);
            let left = kept.clone().aged(now, asked.is_some(), || false).filter(|_| !has_ended);
            (left.as_ref() != Some(kept)).then(|| (scope.clone(), left))
        };
        self.catalog.topology.pauses.iter().filter_map(change).collect()
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        fixtures::{at, mla_object, object, ours},
        fleet::{Seen, rollup::tests::feed},
        model::{Change, Object, Stream},
    };

    const SECRETS: Stream = Stream::Sources(Kind::Secret);

    fn secret(name: &str, annotations: &[(&str, &str)]) -> Object {
        object(json!({"metadata": {"name": name, "resourceVersion": "1", "annotations": ours(annotations)}}))
    }

    /// Makes the writes until there are none, and returns the size of each page that was written.
    pub fn record(view: &mut View, now: Timestamp) -> Vec<usize> {
        let mut sizes = Vec::new();
        while let writes @ [_, ..] = &*view.record_writes(now, Digest::random) {
            for PageWrite { name, page, .. } in writes {
                feed(view, Stream::Sources(Kind::ConfigMap), secret(name, &[("guards", &json!(page).to_string())]));
                sizes.push(size(page));
            }
            assert!(sizes.len() < 100, "the record never comes to rest");
        }
        sizes
    }

    #[test]
    fn the_record_holds_every_guard_in_pages_that_fit_however_they_grow() {
        let (mut view, long) = (View::default(), format!("region in ({})", "a,".repeat(500) + "a"));
        feed(&mut view, SECRETS, secret("plain", &[("export", "true"), ("paused", "false")]));
        assert_eq!(record(&mut view, at(0)), [0; 0]);
        for (guard, value, most) in [("export", "false", ROOMY), ("export-to", &*long, FULL)] {
            (0..600).for_each(|n| feed(&mut view, SECRETS, secret(&format!("db-{n}"), &[(guard, value)])));
            let sizes = record(&mut view, at(0));
            assert!(sizes.len() > 1 && sizes.iter().all(|size| *size <= most), "{sizes:?}");
        }
        let entries = Vec::from_iter(view.catalog.book.pages().values().flat_map(|page| page.entries.iter().flatten()));
        assert_eq!(entries.len(), 600);
        assert!(
            entries.iter().all(|(_, it)| it.guards.iter().map(|(guard, _)| guard.name()).eq(["export", "export-to"]))
        );
    }

    #[test]
    fn a_deleted_source_that_a_restore_left_on_two_pages_ends_up_on_one() {
        let mut view = View::default();
        for (name, version, gone) in [("nexus-guards.a", "1", Some(at(0))), ("nexus-guards.b", "2", None)] {
            let page = json!({"secret/db": {"guards": {"export": "false"}, "version": version, "gone": gone}});
            feed(&mut view, Stream::Sources(Kind::ConfigMap), secret(name, &[("guards", &page.to_string())]));
        }
        for turn in 1..4 {
            for PageWrite { name, page, .. } in view.record_writes(at(turn), Digest::random) {
                let page = secret(&name, &[("guards", &json!(page).to_string())]);
                feed(&mut view, Stream::Sources(Kind::ConfigMap), page);
            }
        }
        assert!(view.record_writes(at(4), Digest::random).is_empty());
        assert_eq!(view.catalog.book.pages().values().flat_map(|page| page.entries.iter().flatten()).count(), 1);
    }

    #[test]
    fn the_record_of_a_deleted_source_lasts_thirty_days_and_while_anything_refers_to_it() {
        let mut view = View::default();
        feed(&mut view, Stream::Sources(Kind::Mla), mla_object("a", &[], &["used"]));
        for name in ["used", "unused"] {
            let source = || Seen::new(&SECRETS, secret(name, &[("export", "false")]), &Default::default());
            view.observe(&SECRETS, Change::Applied(source()));
            view.observe(&SECRETS, Change::Deleted(source()));
        }
        for (day, expected) in [(0, [true, true]), (30, [true, true]), (31, [true, false])] {
            record(&mut view, at(day * 86_400));
            let is_recorded = |name| view.catalog.book.recorded(&Key::new(Kind::Secret, name)).is_some();
            assert_eq!(["used", "unused"].map(is_recorded), expected, "day {day}");
        }
    }
}

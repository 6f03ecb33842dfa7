//! What must happen to one dependency's copy, and how it stands for the algorithms that use it.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Action, Failure, Pass, Planner, Side, Step, Write,
    items::{Books, Checked, DependencyItem},
    pass::{Sending, books_digest, write},
    repairs::CONTESTED,
};
use crate::{
    api::Access,
    desired::source::{Algorithm, copied, is_shard_local},
    model::{
        key::Key,
        object::{Content, Object, Tags},
    },
    ownership::{
        admitted::Admitted,
        copy::{Hold, Observed, Ownership, Provenance},
        edit::Edit,
    },
};

/// A growing list of owners is written again after this long per owner, so that its writes stay few.
const OWNER_DELAY: Duration = Duration::from_millis(20);
const LONGEST_OWNER_DELAY: Duration = Duration::from_secs(5);
/// How long the index may lag behind what we have read before we read again.
const DISPUTE_LASTS: Duration = Duration::from_secs(10);

const STUCK: &str = "it must be replaced, but has finalizers on the shard; remove them";
const TERMINATING: &str = "it is being deleted on the shard and waits for a finalizer";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing<'a> {
    Current,
    Working,
    Ungranted,
    Missing,
    Withheld(&'a str),
    Unreadable(&'a str),
    Foreign,
    Failing(&'a str),
    /// A pause keeps the shard from getting this version.
    Frozen {
        has_copy: bool,
    },
    /// The source lacks this key, which the algorithm requires.
    Lacks(&'a str),
    /// The copy stays as it is, for a key that other algorithms require.
    Kept {
        has_copy: bool,
    },
}

impl Standing<'_> {
    /// Whether a new version of an algorithm must wait for it.
    pub fn blocks(self, optional: bool) -> bool {
        match self {
            Self::Current | Self::Frozen { has_copy: true } | Self::Kept { has_copy: true } => false,
            Self::Working | Self::Ungranted => true,
            _ => !optional,
        }
    }
}

impl DependencyItem {
    /// Guarantee 4: what is not ours is written only if an algorithm says `adopt`.
    fn is_refused(&self) -> bool {
        self.copy
            .get()
            .is_some_and(|copy| !copy.observed.ownership.is_ours() && (self.tally.adopting == 0 || copy.untouchable))
    }

    /// The body of what may not leave is never asked for.
    pub(super) fn is_readable(&self) -> bool {
        self.tally.wanted > 0 && self.source.get().is_none_or(|source| source.may_leave())
    }

    pub(super) fn is_paused(&self, now: Timestamp) -> bool {
        self.progress.intent(self.observed()).is_paused(now)
    }
}

/// Kubernetes lets no update change a Secret's type, or anything but metadata once `immutable` is set.
fn can_become(copy: &Content, source: &Content) -> bool {
    copy.raw("type") == source.raw("type") && copy.raw("immutable") != Some("true")
}

impl Planner {
    fn knows_source(&self, item: &DependencyItem) -> bool {
        item.source_heard || self.settings.access == Access::Namespace
    }

    /// Guarantee 6.
    fn is_frozen(&self, item: &DependencyItem, now: Timestamp) -> bool {
        self.frozen.is_some() || !item.freezers.is_empty() || item.is_paused(now)
    }

    /// To its user, a copy without a key that it requires is as good as none.
    pub(super) fn standing<'a>(&'a self, user: &'a Algorithm, key: &'a Key, now: Timestamp) -> Standing<'a> {
        let mut standing = self.standing_as_a_whole(key, now);
        let item = self.dependencies.get(key).filter(|item| item.comparison().is_some());
        for required in user.keys_of(key).filter_map(|name| item?.keys.get(name)) {
            standing = match (standing, required.found.map(|found| (found.in_source, found.in_copy))) {
                (Standing::Current | Standing::Frozen { .. } | Standing::Kept { .. }, None) => Standing::Working,
                (Standing::Frozen { .. }, Some((_, false))) => Standing::Frozen { has_copy: false },
                (Standing::Current | Standing::Kept { .. }, Some((false, _))) => Standing::Lacks(&required.name),
                (Standing::Kept { .. }, Some((_, false))) => Standing::Kept { has_copy: false },
                _ => standing,
            };
        }
        standing
    }

    fn standing_as_a_whole(&self, key: &Key, now: Timestamp) -> Standing<'_> {
        let Some(item) = self.dependencies.get(key) else { return Standing::Working };
        if is_shard_local(key) {
            return if item.copy.get().is_some() { Standing::Current } else { Standing::Missing };
        }
        let source = item.source.get();
        if let Some(why) = source.and_then(|source| source.withheld.as_deref()) {
            return Standing::Withheld(why);
        }
        if let Some(why) = source.and_then(|source| source.unreadable.as_deref()) {
            return Standing::Unreadable(why);
        }
        match (&item.progress.failure, item.comparison(), item.observed()) {
            (Some(Failure::Ungranted), ..) => Standing::Ungranted,
            _ if source.is_none() && self.knows_source(item) => Standing::Missing,
            _ if source.is_some() && item.is_refused() => Standing::Foreign,
            (Some(Failure::Error(message)), ..) => Standing::Failing(message),
            (_, _, Some(copy)) if copy.terminating => Standing::Failing(TERMINATING),
            _ if item.progress.may_be_changing() => Standing::Working,
            (_, Some(true), _) => Standing::Current,
            (_, Some(false), _) | (_, _, None) if source.is_some() && self.is_frozen(item, now) => {
                Standing::Frozen { has_copy: item.our_copy().is_some() }
            }
            (_, Some(false), _) if item.keys.dropped().is_some() => {
                Standing::Kept { has_copy: item.our_copy().is_some() }
            }
            (_, Some(false), _) if item.stuck => Standing::Failing(STUCK),
            _ if item.progress.repairs.is_contested() => Standing::Failing(CONTESTED),
            _ => Standing::Working,
        }
    }

    pub(super) fn plan_dependency(&mut self, pass: &mut Pass, now: Timestamp) -> Step {
        let disputed = self.dependencies.get_mut(&pass.key).filter(|item| pass.reread && item.is_disputed());
        if let Some(item) = disputed.filter(|item| !item.is_readable()) {
            // We may not ask, so the index has the last word.
            item.forget_source();
            item.source_heard = true;
            self.dirty.insert(pass.key.clone());
        }
        let step = if is_shard_local(&pass.key) { None } else { self.dependency_step(pass, now) };
        let (None | Some(Step::Rest(_)), Some(item)) = (&step, self.dependencies.get_mut(&pass.key)) else {
            return step.unwrap_or(Step::Rest(None));
        };
        // A source that came and went between two writes of the index changes nothing in it.
        let ask_again = item.is_disputed().then_some(DISPUTE_LASTS);
        item.progress.reread |= ask_again.is_some();
        let asked = if let Some(Step::Rest(wait)) = step { wait } else { None };
        Step::Rest([asked, ask_again, item.progress.intent(item.observed()).ends(now)].into_iter().flatten().min())
    }

    fn dependency_step(&mut self, pass: &mut Pass, now: Timestamp) -> Option<Step> {
        let item = self.dependencies.get(&pass.key)?;
        if item.progress.unsure.is_some() {
            return Some(Step::Read(&[Side::Copy]));
        }
        if item.progress.books_go_first()
            && let step @ Some(Step::Write(..)) =
                self.keep_dependency(pass, item.observed().and_then(Observed::hold), now)
        {
            return step;
        }
        let item = self.dependencies.get(&pass.key)?;
        let (tally, source) = (&item.tally, item.source.get());
        let wanted = tally.wanted > 0;
        let readable = item.is_readable();
        let unanswered = readable && (!self.knows_source(item) || item.progress.failure == Some(Failure::Ungranted));
        if pass.reread || unanswered {
            pass.rereading = true;
            return Some(Step::Read(match (readable, pass.reread || item.copy.get().is_some()) {
                (true, true) => &[Side::Source, Side::Copy],
                (true, false) => &[Side::Source],
                (false, _) => &[Side::Copy],
            }));
        }
        if readable && source.is_some() {
            if item.is_refused() || item.observed().is_some_and(|copy| copy.terminating) {
                return None;
            }
            let frozen = self.is_frozen(item, now);
            let settled = match item.comparison() {
                Some(same) => item.keys.are_known() && (same || frozen || item.keys.dropped().is_some()),
                None => frozen && item.copy.get().is_none(),
            };
            let step = if settled { None } else { self.apply_dependency(pass, frozen, now) };
            return step.or_else(|| self.keep_dependency(pass, None, now));
        }
        let copy = item.our_copy()?;
        let orphaned = !wanted && tally.orphans > 0 && tally.owners + tally.leaving == 0;
        if orphaned && copy.observed.provenance > Provenance::Unproven && !self.is_frozen(item, now) {
            Some(write(Write::Edit(Edit::release(&copy.observed, false)), Action::Orphan))
        } else if self.must_go(item) {
            self.plan_dependency_removal(pass, now)
        } else {
            self.keep_dependency(pass, None, now)
        }
    }

    pub(super) fn must_go(&self, item: &DependencyItem) -> bool {
        let (tally, source) = (&item.tally, item.source.get());
        let on_shard = tally.owners + tally.leaving + tally.bystanders + tally.orphans;
        let withheld = source.is_some_and(|source| source.withheld.is_some());
        let optional_and_gone = tally.wanted > 0 && source.is_none() && tally.required == 0;
        let unused = tally.wanted + on_shard == 0 && item.owners().iter().chain(&item.owed).all(|it| self.manages(it));
        (withheld || optional_and_gone || unused) && tally.jobs == 0 && item.freezers.is_empty()
    }

    /// Compares the two bodies and, unless frozen, makes the copy equal to its source.
    fn apply_dependency(&mut self, pass: &mut Pass, frozen: bool, now: Timestamp) -> Option<Step> {
        let item = self.dependencies.get(&pass.key)?;
        let matches = |read: &Option<Option<Object>>, cached| {
            read.as_ref().and_then(Option::as_ref).map(|object| object.meta.resource_version) == cached
        };
        match (matches(&pass.source, item.source.present()), matches(&pass.copy, item.copy.present())) {
            (true, true) => {}
            (false, true) => return Some(Step::Read(&[Side::Source])),
            (true, false) => return Some(Step::Read(&[Side::Copy])),
            (false, false) => return Some(Step::Read(&[Side::Source, Side::Copy])),
        }
        let (owners, owners_differ) = self.owners(item);
        let item = self.dependencies.get_mut(&pass.key)?;
        let (source, copy) = (pass.source.as_ref()?.as_ref()?, pass.copy.as_ref().and_then(Option::as_ref));
        let observed = item.copy.get().map(|copy| &copy.observed);
        let tags = [&copied(&source.meta.labels), &copied(&source.meta.annotations)];
        let none = Tags::new();
        let mut edit = observed.map(Edit::of).unwrap_or_default();
        let on_copy = copy.map_or([&none; 2], |copy| [&copy.meta.labels, &copy.meta.annotations]);
        edit.merge_tags(tags, on_copy, observed.and_then(|copy| copy.marks.as_ref()));

        let digest = source.content.digest();
        let has_content = |copy: &&Object| {
            let stored = copy.content.digest();
            stored == digest || item.contents == Some((digest, stored)) || item.comparison() == Some(true)
        };
        let differs = copy.filter(has_content).is_none();
        let replaced = copy.filter(|copy| differs && !can_become(&copy.content, &source.content));
        let content = match copy {
            Some(copy) if !differs => copy.content.bare(),
            Some(copy) => Admitted::of(copy).added_to(&source.content),
            None => source.content.bare(),
        };
        item.keys.look_in(&content, copy.map(|copy| &copy.content));
        let frozen = frozen || item.keys.dropped().is_some();
        if differs {
            // What admission added, it adds again to a new object.
            let content = if replaced.is_some() { source.content.bare() } else { content };
            edit.set_content(content, copy.iter().flat_map(|copy| copy.content.fields()).map(|(name, _)| name));
        }
        if item.comparison() == Some(true) {
            return None;
        }
        item.stuck = replaced.is_some_and(|copy| !copy.meta.finalizers.is_empty());
        let same = edit.is_empty() && observed.is_some_and(|copy| copy.ownership.is_ours());
        let version = source.meta.resource_version;
        let is_repair = !same && item.checked.is_some_and(|checked| checked.same && checked.source == version);
        let ground = Self::ground(&pass.key, &self.settings, &self.unanswered);
        let mut marks = item.progress.stamp(&ground, observed, true, Some(tags), None);
        marks.notes.cleared = false;
        let keys_recorded = |copy: &Observed| {
            copy.marks
                .as_ref()
                .is_some_and(|old| (&old.labels, &old.annotations) == (&marks.marks.labels, &marks.marks.annotations))
        };
        let checked = observed.map(|copy| Checked { source: version, copy: copy.resource_version, same });
        if item.stuck || frozen && !same || same && observed.is_some_and(keys_recorded) {
            item.checked = checked;
            return None;
        }
        if is_repair && let Err(wait) = item.progress.repairs.admit(now) {
            return Some(Step::Rest(Some(wait)));
        }
        edit.claim(observed, &marks);
        let books = Some(books_digest(&marks, &owners));
        pass.sending = Sending { source: Some((version, digest, digest)), books, is_repair, spends_budget: false };
        // A replacement brings back even the owners that go with the old copy.
        let offered = if replaced.is_some() { owners.clone() } else { item.lacks(&owners) };
        self.owned.offer(&pass.key, item, offered);
        edit.owners = owners_differ.then_some(owners);
        item.books = Books::Settled;
        item.books_checked = Some(now);
        Some(match (copy, replaced) {
            (_, Some(old)) => {
                write(Write::Replace { old: old.clone(), new: edit.applied_to(old.clone()) }, Action::Replace)
            }
            (Some(_), None) => write(Write::Edit(edit), if same { Action::Bookkeeping } else { Action::Update }),
            (None, _) => write(Write::Create(edit.applied_to(Object::named(&pass.key.name))), Action::Create),
        })
    }

    /// Leaves the content as it is, and keeps the owners and marks right.
    pub(super) fn keep_dependency(&mut self, pass: &mut Pass, held: Option<Hold>, now: Timestamp) -> Option<Step> {
        let item = self.dependencies.get(&pass.key)?;
        let copy = item.our_copy()?;
        if copy.observed.hold() == held {
            let delay = OWNER_DELAY.saturating_mul(item.tally.owners).min(LONGEST_OWNER_DELAY);
            let waited = item.books_checked.map_or(delay, |at| now.duration_since(at).unsigned_abs());
            match item.books {
                Books::Settled => return None,
                Books::Grown if waited < delay => return Some(Step::Rest(Some(delay - waited))),
                Books::Grown | Books::Changed => {}
            }
        }
        let (owners, differ) = self.owners(item);
        let item = self.dependencies.get_mut(&pass.key)?;
        let copy = &item.copy.get()?.observed;
        // What clears the removal of an algorithm also clears that of its dependencies.
        let vouched_for = item.source.get().is_some() || item.tally.leaving > 0;
        let ground = Self::ground(&pass.key, &self.settings, &self.unanswered);
        let mut marks = item.progress.stamp(&ground, Some(copy), vouched_for, None, held);
        let is_called_for = item.tally.owners + item.tally.leaving > 0 || item.tally.wanted > 0 && vouched_for;
        marks.of = (is_called_for || copy.provenance == Provenance::Named).then_some(ground.key);
        marks.notes.cleared = item.is_cleared();
        // With its labels back it could be deleted, and they may have been taken off to keep it.
        let is_wanted =
            item.tally.wanted > 0 && item.source.get().map_or(item.tally.required > 0, |s| s.withheld.is_none());
        let marks = Some(&marks).filter(|_| is_wanted || copy.ownership == Ownership::Ours);
        let step = item.progress.bookkeeping(pass, copy, marks, (&owners, differ), now);
        if matches!(step, Some(Step::Write(..))) {
            self.owned.offer(&pass.key, item, item.lacks(&owners));
        }
        if !matches!(step, Some(Step::Rest(_))) {
            item.books = Books::Settled;
            item.books_checked = Some(now);
        }
        step
    }
}

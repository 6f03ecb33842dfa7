//! One turn of one item: the steps that a driver performs, and how their results come back.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{
    Cause, Planner, Priority,
    items::{Applied, Books, Checked, Ground, Progress},
    replacement::Refused,
};
use crate::{
    model::{
        digest::Digest,
        key::Key,
        limits,
        object::{Object, OwnerReference, Version},
        text,
    },
    ownership::{
        copy::{AlgorithmCopy, Marks, Observed, Provenance, Stamp},
        edit::Edit,
    },
};

/// An item that still needs writes after this many in one pass gives others a turn.
const MOST_WRITES: u8 = 4;
/// An API server works on no request for longer.
const LONGEST_REQUEST: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Source,
    Copy,
}

#[derive(Debug)]
pub enum Step {
    /// Get these whole and live, and hand each to [`Planner::read`].
    Read(&'static [Side]),
    /// Send it to the shard, and hand the result to [`Planner::wrote`].
    Write(Box<Write>, Action),
    /// The pass is over. The item wants another after this long, if given.
    Rest(Option<Duration>),
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a `Step` holds it in a box")]
pub enum Write {
    Create(Object),
    Edit(Edit),
    /// Delete `old` and create `new`, but only if the shard would accept `new`.
    Replace {
        old: Object,
        new: Object,
    },
    Delete {
        uid: Box<str>,
        resource_version: Version,
    },
}

/// What a write is for, in the words of logs, metrics and `diff`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    /// Leave the copy, and stop managing it.
    Orphan,
    /// Mark that its removal waits for `prune`.
    Hold,
    /// Ownership labels, marks and owner references.
    Bookkeeping,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Delete => "delete",
            Self::Orphan => "orphan",
            Self::Hold => "hold",
            Self::Bookkeeping => "bookkeeping",
        }
    }

    pub(super) fn is_change(self) -> bool {
        !matches!(self, Self::Hold | Self::Bookkeeping)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The object was not as observed.
    Stale,
    /// The controller cluster refused to show a dependency. That says nothing of whether it exists.
    Ungranted,
    /// Must not hold a Secret's values.
    Error(String),
}

/// What to remember if the write under way succeeds.
#[derive(Default)]
pub(super) struct Sending {
    /// The version, content digest and shape of the source that is being applied.
    pub source: Option<(Version, Digest, Digest)>,
    pub books: Option<Digest>,
    pub is_repair: bool,
    pub spends_budget: bool,
}

pub struct Pass {
    pub(super) key: Key,
    pub(super) priority: Priority,
    /// What this pass has read since its last write; the inner `None` is a 404.
    pub(super) source: Option<Option<Object>>,
    pub(super) copy: Option<Option<Object>>,
    pub(super) reread: bool,
    /// The last step was the one that `reread` asks for.
    pub(super) rereading: bool,
    pub(super) sending: Sending,
    /// It waits for dependencies that are on their way.
    pub(super) keep_body: bool,
    forced: bool,
    changing: bool,
    pub(super) writes: u8,
    asked_at: [Version; 2],
    /// The version of the copy that the write under way names.
    named: Option<Version>,
}

impl Pass {
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Whether the write under way undoes drift.
    pub fn is_repair(&self) -> bool {
        self.sending.is_repair
    }

    /// Whether the write under way was counted in [`Planner::deletions`], which must be stored before it is sent.
    pub fn spends_budget(&self) -> bool {
        self.sending.spends_budget
    }
}

/// A hold's time is left out: it differs on each attempt to write the same hold.
pub(super) fn books_digest(stamp: &Stamp, owners: &[OwnerReference]) -> Digest {
    let uids: Vec<_> = owners.iter().map(|owner| &owner.uid).collect();
    let Stamp { marks, of, notes } = stamp;
    Digest::of(&(Marks { held: None, ..marks.clone() }, marks.held.map(|hold| hold.reason), of, notes, uids))
}

pub(super) fn write(write: Write, action: Action) -> Step {
    Step::Write(Box::new(write), action)
}

impl Progress {
    /// The step that brings a copy's bookkeeping up to date, if it is not. Without `marks`, only its owners.
    pub(super) fn bookkeeping(
        &mut self,
        pass: &mut Pass,
        copy: &Observed,
        marks: Option<&Stamp>,
        (owners, owners_differ): (&[OwnerReference], bool),
        now: Timestamp,
    ) -> Option<Step> {
        if copy.provenance == Provenance::Unproven && marks.is_none_or(|stamp| stamp.of.is_none()) {
            return None;
        }
        let mut edit = Edit::of(copy);
        if let Some(marks) = marks {
            edit.claim(Some(copy), marks);
        }
        edit.owners = owners_differ.then(|| owners.to_vec());
        if edit.is_empty() || copy.terminating {
            return None;
        }
        let books = books_digest(marks.unwrap_or(&Stamp::default()), owners);
        if self.books_sent == Some((books, copy.resource_version)) {
            return None;
        }
        let is_repair = self.books_sent.is_some_and(|(sent, _)| sent == books);
        if is_repair && let Err(wait) = self.repairs.admit(now) {
            return Some(Step::Rest(Some(wait)));
        }
        pass.sending = Sending { books: Some(books), is_repair, ..Sending::default() };
        let held = marks.and_then(|stamp| stamp.marks.held);
        let action = if held.is_some() && copy.hold() != held { Action::Hold } else { Action::Bookkeeping };
        Some(write(Write::Edit(edit), action))
    }
}

impl Planner {
    pub(super) fn progress(&mut self, key: &Key) -> Option<&mut Progress> {
        if key.kind.is_dependency() {
            self.dependencies.get_mut(key).map(|item| &mut item.progress)
        } else {
            self.algorithms.get_mut(key).map(|item| &mut item.progress)
        }
    }

    pub(super) fn ground<'a>(
        key: &Key,
        settings: &'a super::Settings,
        unanswered: &std::collections::BTreeMap<Key, (Option<Version>, Timestamp)>,
    ) -> Ground<'a> {
        Ground { key: key.clone(), settings, unanswered: unanswered.get(key).and_then(|(named, _)| *named) }
    }

    fn versions(&self, key: &Key) -> [Version; 2] {
        let algorithm = self.algorithms.get(key).map(|item| [item.source.version(), item.copy.version()]);
        let dependency = || self.dependencies.get(key).map(|item| [item.source.version(), item.copy.version()]);
        algorithm.or_else(dependency).unwrap_or_default()
    }

    /// At most one pass of an item may be open, and every pass must be ended.
    pub fn begin(&mut self, key: Key, priority: Priority) -> Pass {
        let (reread, forced) = self.progress(&key).map_or((false, false), |progress| {
            progress.in_pass = true;
            (std::mem::take(&mut progress.reread), progress.forced)
        });
        Pass {
            key,
            priority,
            source: None,
            copy: None,
            reread,
            rereading: false,
            sending: Sending::default(),
            keep_body: false,
            forced,
            changing: false,
            writes: 0,
            asked_at: Default::default(),
            named: None,
        }
    }

    pub fn next(&mut self, pass: &mut Pass, now: Timestamp) -> Step {
        self.tick(now);
        pass.sending = Sending::default();
        pass.reread &= !std::mem::take(&mut pass.rereading);
        let step = if self.blind.is_some() {
            pass.keep_body = true;
            Step::Rest(None)
        } else if pass.writes >= MOST_WRITES {
            Step::Rest(Some(Duration::from_millis(100)))
        } else if pass.key.kind.is_dependency() {
            self.plan_dependency(pass, now)
        } else {
            self.plan_algorithm(pass, now)
        };
        match &step {
            Step::Rest(_) => return step,
            Step::Read(_) => {}
            Step::Write(_, action) => {
                (pass.changing, pass.named) = (action.is_change(), self.copy_version(&pass.key));
                self.changing += usize::from(pass.changing);
                if let Some(progress) = self.progress(&pass.key) {
                    progress.writing = true;
                    progress.unsure = Some(*action);
                }
            }
        }
        pass.asked_at = self.versions(&pass.key);
        step
    }

    /// `None` only if the server said that no object has this name.
    pub fn read(&mut self, pass: &mut Pass, side: Side, object: Option<Object>, now: Timestamp) {
        if self.progress(&pass.key).is_some() {
            self.answered(&pass.key, side, object.as_ref(), pass.asked_at[side as usize], now);
        }
        // A 404 that the cache did not take, because it moved meanwhile, has settled nothing.
        if side == Side::Copy && (object.is_some() || self.copy_version(&pass.key).is_none()) {
            self.make_sure(&pass.key);
        }
        if let (Side::Source, Some(progress)) = (side, self.progress(&pass.key)) {
            progress.failure.take_if(|failure| *failure == Failure::Ungranted);
        }
        self.dirty.insert(pass.key.clone());
        match side {
            Side::Source => pass.source = Some(object),
            Side::Copy => pass.copy = Some(object),
        }
    }

    /// `stored` is the object as the shard now has it: `None` once deleted.
    pub fn wrote(&mut self, pass: &mut Pass, stored: Option<Object>, now: Timestamp) {
        let (key, before) = (pass.key.clone(), pass.asked_at[Side::Copy as usize]);
        let sending = std::mem::take(&mut pass.sending);
        let version = stored.as_ref().map(|object| object.meta.resource_version);
        if self.progress(&key).is_some() {
            self.answered(&key, Side::Copy, stored.as_ref(), before, now);
        }
        self.make_sure(&key);
        if let Some(progress) = self.progress(&key) {
            progress.books_sent = sending.books.zip(version);
            if sending.is_repair {
                progress.repairs.landed(now);
            }
        }
        if let Some(item) = self.dependencies.get_mut(&key) {
            match (stored.as_ref().zip(sending.source), version) {
                (Some((stored, (source, content, _))), Some(copy)) => {
                    item.checked = Some(Checked { source, copy, same: true });
                    item.contents = Some((content, stored.content.digest()));
                    item.keys.look_in(&stored.content, Some(&stored.content));
                }
                (None, Some(copy)) => {
                    item.checked = item.checked.map(|c| if c.copy == before { Checked { copy, ..c } } else { c });
                }
                (_, None) => item.checked = None,
            }
            if item.copy.present() != version {
                item.books = Books::Changed;
            }
        } else if let (Some(item), Some(stored)) = (self.algorithms.get_mut(&key), &stored)
            && let Some((_, source_content, source_shape)) = sending.source
        {
            let copy = AlgorithmCopy::new(&key.kind, stored, &self.settings.owner);
            item.applied =
                Some(Applied { source_content, source_shape, copy_content: copy.content, copy_shape: copy.shape });
            // A latch for an earlier spec would come back with that spec, while the status is of this one.
            if item.awaits_readiness().is_some() {
                item.ready = None;
            }
        }
        self.write_ended(pass);
        pass.writes += 1;
        pass.source = None;
        pass.copy = None;
    }

    /// The shard answered the write under way, and will not have it. Call it before [`Self::end`].
    pub fn refused(&mut self, pass: &Pass) {
        let Some(item) = self.algorithms.get_mut(&pass.key) else { return };
        item.progress.refused = match (item.progress.unsure, item.progress.refused) {
            (Some(Action::Update), Refused::Nothing) => Refused::Update,
            (Some(Action::Replace), _) => Refused::Replacement,
            (_, earlier) => earlier,
        };
        if item.progress.unsure == Some(Action::Replace) {
            item.progress.charged.take().into_iter().for_each(|spent| self.deletions.refund(spent));
        }
    }

    /// The write under way got no answer, so it may still land. Call it before [`Self::end`].
    pub fn unanswered(&mut self, pass: &Pass, now: Timestamp) {
        if pass.changing {
            self.unanswered.insert(pass.key.clone(), (pass.named, now.saturating_add(LONGEST_REQUEST).unwrap_or(now)));
        }
    }

    /// Forgets the unanswered writes that can no longer land.
    pub(super) fn review_unanswered(&mut self, now: Timestamp) {
        let mut unanswered = std::mem::take(&mut self.unanswered);
        let over: Vec<_> = unanswered
            .extract_if(.., |key, (named, until)| *until <= now || self.copy_version(key) != *named)
            .collect();
        self.dirty.extend(over.into_iter().map(|(key, _)| key));
        self.unanswered = unanswered;
    }

    fn copy_version(&self, key: &Key) -> Option<Version> {
        let algorithm = self.algorithms.get(key).and_then(|item| item.copy.present());
        algorithm.or_else(|| self.dependencies.get(key)?.copy.present())
    }

    /// The cache now shows what came of the last write.
    fn make_sure(&mut self, key: &Key) {
        if let Some(progress) = self.progress(key) {
            progress.unsure = None;
        }
        if let Some(item) = self.dependencies.get_mut(key) {
            self.owned.offer(key, item, Vec::new());
        }
    }

    fn write_ended(&mut self, pass: &mut Pass) {
        self.changing -= usize::from(std::mem::take(&mut pass.changing));
        if let Some(progress) = self.progress(&pass.key) {
            progress.writing = false;
        }
    }

    pub fn end(&mut self, mut pass: Pass, failure: Option<Failure>) {
        let key = pass.key.clone();
        let blind = self.blind.is_some();
        self.write_ended(&mut pass);
        if let Some(progress) = self.progress(&key) {
            progress.in_pass = false;
            progress.books_failed = progress.unsure.is_some_and(|action| !action.is_change());
            // A resync that was asked for during this pass has set `reread` again, and needs a pass of its own.
            progress.forced &= !pass.forced || progress.reread || blind || failure == Some(Failure::Stale);
            progress.reread |= pass.reread && (blind || failure.is_some()) || failure == Some(Failure::Stale);
            progress.failure = failure.clone().map(|failure| match failure {
                Failure::Error(message) => Failure::Error(text::capped(&message, limits::MESSAGE)),
                other => other,
            });
        }
        if let Some(item) = self.algorithms.get_mut(&key) {
            if !pass.keep_body {
                item.body = None;
            }
        } else if let Some(item) = self.dependencies.get_mut(&key) {
            if failure.is_some() {
                item.books = Books::Changed;
            }
            for waiter in std::mem::take(&mut item.waiters) {
                let priority = self.algorithms.get(&waiter).and_then(|item| item.waiting);
                self.wake(&waiter, priority.unwrap_or(pass.priority), Cause::Unblocked);
            }
        }
        self.tidy(&key);
        self.dirty.insert(key);
    }
}

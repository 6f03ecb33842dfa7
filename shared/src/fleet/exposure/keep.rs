//! What one slice of the record must say next.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::Witness;
use crate::{
    api::{Bits, Cleared, ExposureSpec, Recipient, Trail},
    fleet::View,
    model::{Key, Kind, Version, limits},
};

/// For how long a deleted source, earlier content and a shard with nothing left are remembered.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

/// What a shard can read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reach {
    pub name: String,
    /// Empty if it has no Shard.
    pub uid: String,
    pub is_whole: bool,
    /// Its Roles give no more than it is to have.
    pub is_settled: bool,
    /// It may have been given something while no record was kept.
    pub was_served: bool,
    /// The plugin has said so of it.
    pub is_unrecorded: bool,
}

impl Reach {
    /// Whether all that differs is which members are settled. That bears only on where a grant is being taken away.
    pub fn differ_only_in_roles(these: &[Self], those: &[Self]) -> bool {
        let settled = |it: &Self| Self { is_settled: it.is_settled || !it.uid.is_empty(), ..it.clone() };
        these.iter().map(settled).eq(those.iter().map(settled))
    }
}

pub struct Facts<'a> {
    pub view: &'a View,
    pub shards: &'a [Reach],
    /// Those of `shards` that are to be granted a source or a revision of it.
    pub granted: &'a dyn Fn(&Key) -> Bits,
    /// A version of the Secrets that is later than every end of access that the record has.
    pub version: Option<Version>,
    /// The slice has gone back in time.
    pub is_restored: bool,
    pub now: Timestamp,
}

/// By their places in one slice.
#[derive(Default)]
struct Sets {
    /// For each of [`Facts::shards`].
    places: Vec<usize>,
    whole: Bits,
    unsettled: Bits,
    /// Another cluster may have the name now.
    replaced: Bits,
    /// They may have had anything.
    suspect: Bits,
    with_a_gap: Bits,
}

impl ExposureSpec {
    pub fn kept(&self, slice: usize, facts: &Facts<'_>, witnesses: &mut BTreeMap<Key, Witness>) -> Self {
        let mut new = Self { uid: self.uid.clone(), shards: self.shards.clone(), secrets: Vec::new() };
        let sets = new.enrol(self, facts);
        let mut keys =
            BTreeSet::from_iter(self.secrets.iter().map(|it| Key { kind: Kind::Secret, name: it.name.clone() }));
        keys.extend(witnesses.keys().filter(|key| key.slice(limits::EXPOSURE_SLICES) == slice).cloned());
        for key in keys {
            let witness = witnesses.get_mut(&key).filter(|_| facts.view.dependencies.contains_key(&key));
            let trail = next(self.trail(&key.name), &key, witness, &sets, facts);
            if trail.is_none() && !facts.view.dependencies.contains_key(&key) {
                witnesses.remove(&key);
            }
            new.secrets.extend(trail);
        }
        new
    }

    fn enrol(&mut self, old: &Self, Facts { shards, is_restored, now, .. }: &Facts<'_>) -> Sets {
        let mut sets = Sets::default();
        for reach in *shards {
            let known = self.recipient(&reach.name).map(|(place, _)| place);
            // Only other slices still have it. Here its place has gone to another, as it had nothing left.
            if known.is_none()
                && reach.uid.is_empty()
                && reach.is_settled
                && !reach.is_whole
                && !reach.is_unrecorded
                && !old.shards.is_empty()
            {
                sets.places.push(usize::MAX);
                continue;
            }
            let place = known.unwrap_or_else(|| self.admit(old, reach, *now));
            let it = &mut self.shards[place];
            // Secrets may have come since it was last seen.
            let has_narrowed = it.whole && (!reach.is_whole || it.uid != reach.uid);
            let has_gap = reach.is_unrecorded || known.map_or(reach.was_served, |_| *is_restored && it.left.is_none());
            it.complete_since = has_gap.then_some(*now).or(it.complete_since);
            let is_gone = reach.uid.is_empty() && reach.is_settled && !reach.is_whole;
            for (set, belongs) in [
                (&mut sets.whole, reach.is_whole),
                (&mut sets.unsettled, !reach.is_settled),
                (&mut sets.replaced, !reach.uid.is_empty() && it.uid != reach.uid),
                (&mut sets.suspect, has_gap || has_narrowed),
                (&mut sets.with_a_gap, it.complete_since.is_some()),
            ] {
                if belongs {
                    set.insert(place);
                }
            }
            it.was_whole |= has_narrowed || reach.is_unrecorded;
            (it.whole, it.left) = (reach.is_whole, is_gone.then(|| it.left.unwrap_or(*now)));
            it.uid.clone_from(&reach.uid);
            sets.places.push(place);
        }
        sets
    }

    /// In the place of one that left long ago with nothing to rotate, if there is one.
    fn admit(&mut self, old: &Self, reach: &Reach, now: Timestamp) -> usize {
        let new = Recipient { name: reach.name.clone(), uid: reach.uid.clone(), since: now, ..Recipient::default() };
        let is_named = |place| {
            old.secrets
                .iter()
                .any(|it| it.closed.has(place) || it.cleared.as_ref().is_some_and(|it| it.shards.has(place)))
        };
        let is_free = |(place, it): (usize, &Recipient)| {
            it.left.is_some_and(|left| now.duration_since(left) > KEPT_FOR) && !is_named(place)
        };
        let place = self.shards.iter().enumerate().position(is_free).unwrap_or(self.shards.len());
        self.shards.resize_with(self.shards.len().max(place + 1), Recipient::default);
        self.shards[place] = new;
        place
    }
}

/// `witness` is `None` while the source does not exist.
fn next(
    old: Option<&Trail>,
    key: &Key,
    witness: Option<&mut Witness>,
    sets: &Sets,
    facts: &Facts<'_>,
) -> Option<Trail> {
    let mut it = old.cloned().unwrap_or_else(|| Trail { name: key.name.clone(), since: facts.now, ..Trail::default() });
    let mut open = Bits::from_iter((facts.granted)(key).iter().map(|it| sets.places[it]));
    let mut suspect = Bits::default();
    it.until = it.until.or(facts.version).filter(|_| !it.closed.is_empty());
    if facts.is_restored {
        let cleared = it.cleared.take().map(|cleared| cleared.shards).unwrap_or_default();
        it.doubt(&cleared);
        it.until = None;
    }
    it.gone = witness.is_none().then(|| it.gone.unwrap_or(facts.now));
    let is_restored = witness.as_ref().is_some_and(|witness| witness.is_restored());
    if let Some(witness) = witness {
        it.follow(witness, key, facts);
        open.add(&sets.whole);
        suspect.add(&sets.suspect);
        if old.is_none() && is_restored {
            suspect.add(&sets.with_a_gap);
        }
    }
    let lingering = it.open.iter().filter(|place| sets.unsettled.has(*place));
    open.add(&lingering.collect());
    let ended = Bits::from_iter(it.open.iter().filter(|place| !open.has(*place) || sets.replaced.has(*place)));
    if !ended.is_empty() {
        it.closed.add(&ended);
        (it.doubted, it.until) = (it.doubted.without(&ended), None);
    }
    it.doubt(&suspect.without(&open.without(&sets.replaced)));
    it.open = open;

    let is_old = |time| facts.now.duration_since(time) > KEPT_FOR;
    let has_revision = |last| facts.view.revisions_of(key).keys().any(|number| *number <= last);
    it.cleared.take_if(|cleared| is_old(cleared.at) && !is_restored && !has_revision(cleared.revision));
    let is_empty = it.open.is_empty() && it.closed.is_empty() && it.cleared.is_none();
    (!is_empty && !it.gone.is_some_and(is_old)).then_some(it)
}

impl Trail {
    fn doubt(&mut self, shards: &Bits) {
        if !shards.is_empty() {
            self.doubted.add(&shards.without(&self.closed));
            self.closed.add(shards);
            self.until = None;
        }
    }

    /// Clears those that could not read the present content, and brings back those that could.
    fn follow(&mut self, witness: &mut Witness, key: &Key, Facts { view, now, .. }: &Facts<'_>) {
        match &self.cleared {
            Some(cleared) => witness.vouch(cleared.version, cleared.fresh_since),
            None if self.closed.is_empty() => witness.forget_parts(),
            None => {}
        }
        let (version, fresh_since) = (witness.version(), witness.fresh_since());
        if let Some(mut cleared) = self.cleared.take() {
            // A coordinator that came later does not know what an old file may have brought back.
            let is_unwatched = witness.first_seen > cleared.until;

            if is_unwatched && (fresh_since != cleared.fresh_since || fresh_since <= cleared.until) {
                self.doubt(&cleared.shards);
            } else if fresh_since <= cleared.until {
                self.until = if self.closed.is_empty() {
                    Some(cleared.until)
                } else {
                    self.until.map(|it| it.max(cleared.until))
                };
                self.closed.add(&cleared.shards);
            } else {
                (cleared.version, cleared.fresh_since) = (version, fresh_since);
                self.cleared = Some(cleared);
            }
        }
        if let Some(until) = self.until.take_if(|until| fresh_since > *until) {
            let revisions = view.revisions_of(key).into_iter().filter(|(_, record)| record.made_from < fresh_since);
            let earlier = self.cleared.take().unwrap_or_default();
            let revision = revisions.map(|(number, _)| number).fold(earlier.revision, u32::max);
            let mut shards = std::mem::take(&mut self.closed);
            shards.add(&earlier.shards);
            self.doubted = Bits::default();
            self.cleared = Some(Box::new(Cleared {
                shards,
                until: until.max(earlier.until),
                version,
                fresh_since,
                revision,
                at: *now,
            }));
        }
    }
}

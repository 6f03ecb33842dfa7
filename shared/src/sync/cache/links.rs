//! Which algorithm needs which dependency, kept from both ends.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::{AlgorithmItem, Cache, DependencyItem, Role, Tenancy, progress::Intent};
use crate::sync::{
    decide::upkeep::Upkeep,
    step::{Action, Cause, Priority},
};

use crate::{
    desired::{Algorithm, References},
    model::{Key, Outage, Stream},
    ownership::Ownership,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Link {
    /// The algorithm is placed here and its source refers to the dependency.
    pub wants: bool,
    /// The object of that name on the shard refers to it.
    pub holder: Option<Holder>,
    pub requires: bool,
    pub freezes: bool,
    pub adopts: bool,
    /// The algorithm says that the shard has its own.
    pub provides: bool,
    /// The single keys that its source requires.
    pub keys: Box<[Box<str>]>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Holder {
    /// Our copy, with this UID.
    Owner(Arc<str>),
    Leaving,
    Orphan,
    Bystander,
}

impl AlgorithmItem {
    /// `staying` counts the algorithms that stay.
    pub(super) fn set_tenancy(&mut self, tenancy: Tenancy, staying: &mut usize) {
        let old = std::mem::replace(&mut self.tenancy, tenancy);
        *staying = *staying + usize::from(tenancy == Tenancy::Staying) - usize::from(old == Tenancy::Staying);
    }

    fn current_links(&self, now: Timestamp) -> Vec<(Key, Link)> {
        let mut links = BTreeMap::<Key, Link>::new();
        let freezes = self.intent().is_paused(now);
        let refused = self.observed().is_some_and(|copy| matches!(copy.ownership, Ownership::Other(_)));
        if let Some(source) = self.source.get().filter(|_| self.role == Role::Wanted) {
            let adopts = source.controls.as_ref().is_ok_and(|controls| controls.adopt);
            for reference in source.references.iter() {
                let keys = source.keys_of(&reference.key).cloned().collect();
                // What is named only tentatively may be the shard's own.
                let (requires, adopts) = (!reference.optional, adopts && !source.is_tentative(&reference.key));
                let link = Link { wants: true, holder: None, requires, freezes, adopts, provides: false, keys };
                // One that is refused asks for nothing, but its entry still quotes its dependencies' versions.
                links.insert(reference.key.clone(), if refused { Link::default() } else { link });
            }
            for reference in source.provided.iter() {
                links.insert(reference.key.clone(), Link { provides: !refused, ..Link::default() });
            }
        }
        if let Some(copy) = self.copy.get() {
            let ours = copy.observed.ownership.is_ours();
            let holder = match ours {
                true if self.tenancy == Tenancy::Leaving
                    || copy.observed.terminating
                    || self.progress.in_doubt == Some(Action::Delete) =>
                {
                    Holder::Leaving
                }
                true => Holder::Owner(Arc::from(&*copy.observed.uid)),
                false if copy.is_orphaned() => Holder::Orphan,
                false => Holder::Bystander,
            };
            for reference in copy.references.iter() {
                let link = links.entry(reference.key.clone()).or_default();
                link.holder = Some(holder.clone());
                link.requires |= !reference.optional;
                link.freezes |= freezes && ours;
            }
            for key in copy
                .observed
                .terms()
                .into_iter()
                .filter(|_| self.role != Role::Wanted)
                .flat_map(|terms| &terms.provided)
            {
                links.entry(key.clone()).or_default().provides = true;
            }
        }
        links.into_iter().collect()
    }
}

fn find<'a>(links: &'a [(Key, Link)], key: &Key) -> Option<&'a Link> {
    links.binary_search_by(|(other, _)| other.cmp(key)).ok().map(|index| &links[index].1)
}

impl DependencyItem {
    pub fn link(&self, user: &Key) -> Option<&Link> {
        find(&self.users, user)
    }

    fn set_link(&mut self, user: &Key, link: Option<Link>) {
        let place = self.users.binary_search_by(|(other, _)| other.cmp(user));
        self.paused_users.remove(user);
        let old_keys = place.map_or(&[][..], |index| &self.users[index].1.keys);
        self.keys.update(user, old_keys, link.as_ref().map_or(&[], |link| &link.keys));
        if let Some(link) = &link {
            self.count(link, 1);
            self.paused_users.extend(link.freezes.then(|| user.clone()));
        }
        let old = match (place, link) {
            (Ok(index), Some(link)) => std::mem::replace(&mut self.users[index].1, link),
            (Ok(index), None) => self.users.remove(index).1,
            (Err(index), Some(link)) => {
                if self.users.is_empty() {
                    // Most dependencies have one user.
                    self.users.reserve_exact(1);
                }
                return self.users.insert(index, (user.clone(), link));
            }
            (Err(_), None) => return,
        };
        self.count(&old, -1);
    }

    fn count(&mut self, link: &Link, by: i32) {
        let counts = &mut self.counts;
        for (counter, applies) in [
            (&mut counts.wanted, link.wants),
            (&mut counts.required, link.requires),
            (&mut counts.adopting, link.adopts),
            (&mut counts.providing, link.provides),
            (&mut counts.owners, matches!(link.holder, Some(Holder::Owner(_)))),
            (&mut counts.leaving, link.holder == Some(Holder::Leaving)),
            (&mut counts.orphans, link.holder == Some(Holder::Orphan)),
            (&mut counts.bystanders, link.holder == Some(Holder::Bystander)),
        ] {
            *counter = counter.saturating_add_signed(if applies { by } else { 0 });
        }
    }
}

impl Cache {
    fn role(&self, key: &Key, item: &AlgorithmItem) -> Role {
        let sources = Stream::Sources(key.kind.clone());
        let known = self.listings.has_list(&sources) || self.outage(&sources) == Some(&Outage::NotInstalled);
        let has_no_trace = item.copy.get().is_none() && item.progress.in_doubt.is_none() && item.delivered.is_none();
        match item.source.get() {
            Some(source) => self.role_of(source, has_no_trace),
            None if known && self.member().is_some() => Role::Gone,
            _ => Role::Unknown,
        }
    }

    /// Brings an algorithm's role and links up to date, and wakes the dependencies that this touches.
    /// Returns whether its role or its pause changed.
    pub fn relink(&mut self, key: &Key, priority: Priority, now: Timestamp) -> bool {
        let Some(role) = self.algorithms.get(key).map(|item| self.role(key, item)) else { return false };
        let source = self.algorithms.get(key).and_then(|item| item.source.get());
        if matches!(role, Role::Invalid(_)) && source.is_some_and(|source| self.seems_elsewhere(source)) {
            self.neighbours.need();
        }
        let intent = source.and_then(|source| {
            let controls = source.controls.as_ref().ok()?;
            Some(Intent::new(controls.pause.as_ref().filter(|_| self.is_under(source)), controls.orphan))
        });
        let Some(item) = self.algorithms.get_mut(key) else { return false };
        let is_news = intent.is_some() && std::mem::replace(&mut item.progress.intent, intent) != intent;
        let changed = item.role != role;
        if changed {
            if matches!(role, Role::Gone | Role::Elsewhere | Role::Declined) {
                item.delivered = None;
            }
            item.role = role;
            item.progress.first_round = None;
        }
        let tenancy = match item.tenancy {
            _ if item.our_copy().is_none() => Tenancy::None,
            Tenancy::Leaving if !changed => Tenancy::Leaving,
            _ => Tenancy::Staying,
        };
        item.set_tenancy(tenancy, &mut self.staying);
        let new = item.current_links(now);
        if new != item.links {
            let old = std::mem::replace(&mut item.links, new.clone());
            self.move_links(key, &old, &new, priority);
        }
        changed || is_news
    }

    /// Whether a pause of the algorithm would hold on this shard.
    pub fn is_under(&self, source: &Algorithm) -> bool {
        source.paused_on().is_none() || self.member().is_none_or(|member| member.is_under(source.paused_on()))
    }

    pub fn set_leaving(&mut self, key: &Key, leaving: bool, priority: Priority, now: Timestamp) {
        if let Some(item) = self.algorithms.get_mut(key).filter(|item| (item.tenancy == Tenancy::Leaving) != leaving) {
            item.set_tenancy(if leaving { Tenancy::Leaving } else { Tenancy::Staying }, &mut self.staying);
            self.relink(key, priority, now);
        }
    }

    pub fn move_links(&mut self, user: &Key, old: &[(Key, Link)], new: &[(Key, Link)], priority: Priority) {
        let dropped = old.iter().filter(|(key, _)| find(new, key).is_none()).map(|(key, _)| (key, None));
        let changed =
            new.iter().filter(|(key, link)| find(old, key) != Some(link)).map(|(key, link)| (key, Some(link)));
        let owns = |link: Option<&Link>| link.is_some_and(|link| matches!(link.holder, Some(Holder::Owner(_))));
        let is_copied = |key: &Key| self.dependencies.get(key).is_some_and(|item| item.our_copy().is_some());
        let taken_up = new.iter().filter(|(key, link)| owns(Some(link)) && !owns(find(old, key)) && is_copied(key));
        let mut taken_up = Vec::from_iter(taken_up.map(|(key, _)| &key.kind));
        for (key, link) in dropped.chain(changed) {
            let before = find(old, key);
            let item = self.dormant.wake(&mut self.dependencies, key);
            // One for one, so that a spec which drops many for one is still a mass deletion.
            let successor = taken_up.iter().position(|kind| **kind == key.kind && owns(before) && link.is_none());
            item.is_superseded = successor.map(|index| taken_up.swap_remove(index)).is_some();
            item.set_link(user, link.cloned());
            let grown = link.is_some() && before.is_none_or(|before| before.holder.is_none());
            item.upkeep = item.upkeep.max(if grown { Upkeep::Grown } else { Upkeep::Due });
            item.progress.first_round = None;
            let just_arrived = grown && link.map(|link| Link { holder: None, ..link.clone() }).as_ref() == before;
            self.wake(key, if just_arrived { Priority::Bookkeeping } else { priority }, Cause::Changed);
            self.resolve(key, true);
        }
    }

    /// `references` is `None` for a Job that finished or is gone.
    pub fn set_job(&mut self, name: &str, references: Option<References>) {
        let references = references.filter(|references| !references.is_empty());
        if self.jobs.get(name) == references.as_ref() {
            return;
        }
        let old = match &references {
            Some(references) => self.jobs.insert(name.into(), references.clone()),
            None => self.jobs.remove(name),
        };
        for (references, by) in [(references, 1), (old, -1)] {
            for reference in references.iter().flat_map(|references| references.iter()) {
                let item = self.dormant.wake(&mut self.dependencies, &reference.key);
                item.counts.jobs = item.counts.jobs.saturating_add_signed(by);
                item.progress.first_round = None;
                // A Job that starts on a held copy ends the hold.
                let is_held = item.observed().is_some_and(|copy| copy.hold().is_some());
                let is_going = item.our_copy().is_some() && (item.source_version().is_none() || item.is_barred());
                if is_held || item.counts.jobs == 0 || item.counts.jobs == 1 && is_going {
                    self.wake(&reference.key, Priority::Change, Cause::Check);
                }
            }
        }
    }
}

//! The owner references on dependencies, by which the garbage collector would delete them.

use std::collections::BTreeMap;

use super::{AlgorithmItem, Cache, DependencyItem, links::Holder};
use crate::sync::{
    decide::upkeep::Upkeep,
    step::{Cause, Priority},
};

use crate::model::{Key, OwnerReference, Stream, limits};

/// By an owner's UID, the dependencies that name it, or will if a write of ours lands.
#[derive(Default)]
pub struct Owned(BTreeMap<Box<str>, Vec<Key>>);

impl Owned {
    pub fn by(&self, uid: &str) -> &[Key] {
        self.0.get(uid).map_or(&[], |keys| keys)
    }

    /// Both lists are sorted by UID.
    pub fn update(&mut self, key: &Key, old: &[OwnerReference], new: &[OwnerReference]) {
        for owner in lacking(old, new) {
            self.0.entry(owner.uid.as_str().into()).or_insert_with(|| Vec::with_capacity(1)).push(key.clone());
        }
        for owner in lacking(new, old) {
            let Some(keys) = self.0.get_mut(owner.uid.as_str()) else { continue };
            if let Some(index) = keys.iter().position(|other| other == key) {
                keys.swap_remove(index);
            }
            if keys.is_empty() {
                self.0.remove(owner.uid.as_str());
            }
        }
    }

    /// Notes the owners that a write under way adds, or with none, that its outcome is known.
    pub fn expect(&mut self, key: &Key, item: &mut DependencyItem, owners: Vec<OwnerReference>) {
        self.update(key, &item.expected_owners, &owners);
        item.expected_owners = owners;
    }
}

impl DependencyItem {
    pub fn lacks(&self, owners: &[OwnerReference]) -> Vec<OwnerReference> {
        lacking(self.owners(), owners).cloned().collect()
    }
}

/// Those of `owners` that `sorted` does not have.
fn lacking<'a>(sorted: &'a [OwnerReference], owners: &'a [OwnerReference]) -> impl Iterator<Item = &'a OwnerReference> {
    owners.iter().filter(|owner| sorted.binary_search_by(|other| other.uid.cmp(&owner.uid)).is_err())
}

impl Cache {
    /// The algorithm with this UID has come, gone or changed hands.
    pub fn review_owner(&mut self, uid: &str) {
        for key in self.owned.by(uid).to_owned() {
            if let Some(item) = self.dependencies.get_mut(&key) {
                item.upkeep = Upkeep::Due;
            }
            self.wake(&key, Priority::Bookkeeping, Cause::Check);
        }
    }

    /// For an algorithm that is about to be forgotten: only an owner reference will then show that it uses a copy.
    pub fn keep_as_owner(&mut self, user: &Key, api_version: &str, algorithm: &AlgorithmItem) {
        for (key, link) in &algorithm.links {
            if let (Some(Holder::Owner(uid)), Some(item)) = (&link.holder, self.dependencies.get_mut(key))
                && item.our_copy().is_some_and(|copy| !copy.is_owned_by(uid))
            {
                item.dropped_users.push(user.to_owner(api_version, uid));
            }
        }
    }

    /// Whether an owner reference is ours to add and remove: it names a kind that we can see, and no object there
    /// that is someone else's.
    pub fn manages(&self, owner: &OwnerReference) -> bool {
        let key = Key::of_owner(owner);
        let named = self.algorithms.get(&key).and_then(|item| item.observed());
        self.listings.has_list(&Stream::Copies(key.kind))
            && !named.is_some_and(|copy| *copy.uid == owner.uid && !copy.ownership.is_ours())
    }

    /// The owner references that the copy should have, sorted by UID.
    pub fn right_owners(&self, item: &DependencyItem) -> Vec<OwnerReference> {
        let present = item.owners();
        let still_uses = |owner: &OwnerReference| {
            let user = Key::of_owner(owner);
            matches!(item.link(&user).and_then(|link| link.holder.as_ref()), Some(Holder::Owner(uid)) if **uid == owner.uid)
        };
        let mut owners: Vec<_> =
            present.iter().filter(|owner| still_uses(owner) || !self.manages(owner)).cloned().collect();
        let lacking = item.users.iter().filter_map(|(user, link)| match &link.holder {
            Some(Holder::Owner(uid)) if !item.copy.get().is_some_and(|copy| copy.is_owned_by(uid)) => {
                Some(user.to_owner(self.catalog.topology.api_version(&user.kind)?, uid))
            }
            _ => None,
        });
        let lacking = lacking.chain(item.dropped_users.iter().filter(|owner| !self.manages(owner)).cloned());
        owners.extend(lacking.take(limits::OWNERS.saturating_sub(owners.len())));
        owners.sort_by(|a, b| a.uid.cmp(&b.uid));
        owners.dedup_by(|a, b| a.uid == b.uid);
        owners
    }
}

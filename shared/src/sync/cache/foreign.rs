//! Algorithms that are placed on other shards. In a large fleet that is most, so each is packed until it matters.

use std::collections::BTreeMap;

use super::{AlgorithmItem, Cache, Role, slot::Via};
use crate::{
    desired::{Algorithm, Packed, Packer},
    model::{Key, Kind},
};

/// With the size of its spec.
pub type Parcel = Box<(Packed, usize)>;

#[derive(Default)]
pub struct Foreign {
    parcels: BTreeMap<Key, Parcel>,
    packer: Packer,
}

impl Foreign {
    pub fn of<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = &'a Key> {
        self.parcels.keys().filter(move |key| key.kind == *kind)
    }

    pub fn has(&self, key: &Key) -> bool {
        self.parcels.contains_key(key)
    }

    pub fn parcel(&mut self, source: Algorithm, spec_bytes: usize) -> Parcel {
        Box::new((self.packer.pack(source), spec_bytes))
    }
}

impl AlgorithmItem {
    /// Whether its source says all that is known of it.
    fn can_be_packed(&self) -> bool {
        let is_settled = self.progress.is_idle() && !self.source.is_ahead() && !self.copy.is_ahead();
        self.is_foreign() && is_settled && self.source.get().is_some() && self.delivered.is_none() && !self.kind_removed
    }
}

impl Cache {
    pub fn pack(&mut self, key: &Key) {
        if self.algorithms.get(key).is_some_and(|item| item.can_be_packed())
            && let Some((key, mut item)) = self.algorithms.remove_entry(key)
            && let Some(source) = item.source.set(None, None, Via::List)
        {
            let parcel = self.foreign.parcel(source, item.spec_bytes);
            self.foreign.parcels.insert(key, parcel);
        }
    }

    /// Gives it its item back, if it is packed.
    pub(super) fn unpack(&mut self, key: &Key) {
        let Some((key, parcel)) = self.foreign.parcels.remove_entry(key) else { return };
        let (source, spec_bytes) = (parcel.0.unpack(&key), parcel.1);
        let annotated_in = source.resource_version;
        let mut item = AlgorithmItem { spec_bytes, annotated_in, role: Role::Elsewhere, ..AlgorithmItem::default() };
        item.source.set(Some(source), Some(annotated_in), Via::List);
        self.algorithms.insert(key, Box::new(item));
    }

    pub(super) fn unpack_kind(&mut self, kind: &Kind) {
        Vec::from_iter(self.foreign.of(kind).cloned()).iter().for_each(|key| self.unpack(key));
    }

    /// Those that have come here, or whose placement can no longer be read. A planner that is blind does it later.
    pub(super) fn unpack_arrivals(&mut self) {
        if self.blind.is_some() {
            return;
        }
        let arrivals = self.foreign.parcels.iter().filter(|(key, parcel)| !self.is_away(&parcel.0.unpack(key)));
        Vec::from_iter(arrivals.map(|(key, _)| key.clone())).iter().for_each(|key| self.unpack(key));
    }

    /// For an algorithm that has no copy here.
    pub(super) fn is_away(&self, source: &Algorithm) -> bool {
        matches!(self.role_of(source, true), Role::Elsewhere | Role::Declined)
    }
}

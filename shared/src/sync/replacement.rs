//! Replaces the copy of an algorithm whose source was made anew with a field that the shard lets no update change.

use jiff::Timestamp;

use super::{Action, Pass, Planner, Side, Step, Write, items::AlgorithmItem, pass::write};
use crate::model::object::Object;

/// What the shard has refused of the source's present version.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Refused {
    #[default]
    Nothing,
    Update,
    Replacement,
}

impl AlgorithmItem {
    pub(super) fn must_be_replaced(&self) -> bool {
        let written_from = self.our_copy().and_then(|copy| copy.observed.notes.source);
        let is_recreated = written_from.zip(self.source.get()).is_some_and(|(old, source)| old != source.identity);
        is_recreated && self.progress.refused == Refused::Update
    }
}

impl Planner {
    pub(super) fn replace_algorithm(&mut self, pass: &mut Pass, now: Timestamp) -> Option<Step> {
        let key = pass.key.clone();
        // The garbage collector would take its dependencies with the old copy.
        self.set_leaving(pass, true, now);
        if self.dependencies_hold_on(pass) {
            return None;
        }
        let item = self.algorithms.get(&key)?;
        let current = |read: &Option<Option<Object>>, cached| {
            read.clone().flatten().filter(|object| Some(object.meta.resource_version) == cached)
        };
        let both = current(&pass.source, item.source.present()).zip(current(&pass.copy, item.copy.present()));
        let Some((source, old)) = both else { return Some(Step::Read(&[Side::Source, Side::Copy])) };
        let edit = self.algorithm_edit(pass, Some(source.content), false)?;
        pass.sending.spends_budget = true;
        Some(write(Write::Replace { new: edit.applied_to(old.clone()), old }, Action::Replace))
    }
}

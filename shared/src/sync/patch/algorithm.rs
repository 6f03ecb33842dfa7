//! The writes to an algorithm's copy.

use super::{
    Planned,
    marks::{self, Sight},
};
use crate::{
    desired::copied,
    model::{Content, Key, Object, Tags, names::annotation},
    ownership::{Edit, Hold, MadeFrom},
    sync::{
        cache::{AlgorithmItem, Role},
        memory::{Effect, Known},
        step::{Action, Side, Write},
    },
};

/// Leaves the content as it is.
pub fn upkeep(known: Known<'_>, key: &Key, is_current: bool, held: Option<Hold>) -> Option<Planned> {
    let item = known.cache.algorithms.get(key)?;
    let (copy, source) = (&item.our_copy()?.observed, item.source.get().filter(|_| item.role == Role::Wanted));
    let labels = source.map(|source| copied(&source.labels)).unwrap_or_default();
    let sight = match source {
        Some(source) if is_current => Sight::Copied([&labels, &source.annotations]),
        Some(_) => Sight::Seen,
        None => Sight::None,
    };
    let mut stamp = marks::stamp(known, key, &item.progress, sight, held);
    if let Some(source) = source.filter(|_| is_current) {
        (stamp.source, stamp.terms) =
            (Some(MadeFrom::Algorithm(source.identity)), source.terms().cloned().map(Box::new));
    }
    marks::upkeep(&item.progress, copy, Some(&stamp), [&[]; 2])
}

/// Creates or updates it, or names the side to read first. `read` is the copy's body, if the pass has it.
pub fn apply(known: Known<'_>, key: &Key, read: Option<&Object>) -> Option<Result<Planned, &'static [Side]>> {
    let item = known.cache.algorithms.get(key)?;
    let owned = item.source.get()?.terms().filter(|terms| !terms.shard_owned.is_empty());
    let read = read.filter(|read| item.copy.present() == Some(read.meta.resource_version));
    let content = match (item.body.as_ref().map(|body| body.content()), item.copy.get(), owned, read) {
        _ if item.has_content() => None,
        (None, ..) => return Some(Err(&[Side::Source])),
        (Some(body), None, ..) => Some(body.clone()),
        (Some(body), Some(copy), None, _) => Some(copy.admitted.added_to(body)),
        (Some(body), Some(copy), Some(terms), Some(read)) => {
            Some(terms.keeping_owned(&copy.admitted.added_to(body), &read.content))
        }
        (.., None) => return Some(Err(&[Side::Copy])),
    };
    let (edit, effect) = edit(known, key, item, content)?;
    Some(Ok(match item.copy.get() {
        Some(_) => Planned::new(Write::Edit(edit), Action::Update, effect),
        None => Planned::new(Write::Create(edit.applied_to(Object::named(&key.name))), Action::Create, effect),
    }))
}

pub fn replace(known: Known<'_>, key: &Key, source: &Object, old: &Object) -> Option<Planned> {
    let (edit, effect) = edit(known, key, known.cache.algorithms.get(key)?, Some(source.content.bare()))?;
    let write = Write::Replace { old: old.clone(), new: edit.applied_to(old.clone()) };
    Some(Planned::new(write, Action::Replace, Effect { is_repair: false, spends_budget: true, ..effect }))
}

/// What makes the copy equal to its source, given the content if that must change.
fn edit(known: Known<'_>, key: &Key, item: &AlgorithmItem, content: Option<Content>) -> Option<(Edit, Effect)> {
    let (source, copy, observed, none) = (item.source.get()?, item.copy.get(), item.observed(), Tags::new());
    let tags = [&copied(&source.labels), &source.annotations];
    let on_copy = copy.map_or([&none; 2], |copy| [&copy.labels, &copy.annotations]);
    let mut stamp = marks::stamp(known, key, &item.progress, Sight::Copied(tags), None);
    (stamp.source, stamp.terms) = (Some(MadeFrom::Algorithm(source.identity)), source.terms().cloned().map(Box::new));
    let mut edit = observed.map(Edit::of).unwrap_or_default();
    edit.merge_tags(tags, on_copy, observed.and_then(|copy| copy.marks.as_ref()));
    edit.claim(observed, &stamp);
    if on_copy[1].contains_key(annotation::ORPHANED) {
        edit.annotations.insert(annotation::ORPHANED.into(), None);
    }
    if let Some(content) = content {
        edit.set_content(content, copy.iter().flat_map(|copy| &copy.fields).map(|field| &**field));
    }
    let effect = Effect {
        source: Some((source.resource_version, source.content, source.shape)),
        upkeep: Some(marks::digest(&stamp, &[])),
        is_repair: item.last_write.is_some_and(|written| written.source_shape == source.shape),
        spends_budget: false,
    };
    Some((edit, effect))
}

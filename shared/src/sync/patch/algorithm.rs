//! The writes to an algorithm's copy.

use super::{
    Planned,
    marks::{self, Sight},
};
use crate::{
    desired::{Algorithm, Generation, copied},
    model::{Content, Digest, Key, Object, Tags, names::annotation},
    ownership::{Basis, Edit, Hold, MadeFrom, Marks},
    sync::{
        cache::{AlgorithmItem, Refused, Role},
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
    match source {
        Some(source) if is_current => note_source(&mut stamp, source),
        // So that the doubt outlives this agent, and a later resync can be told from one that is done.
        Some(source) if item.succession().is_some() => {
            stamp.basis.get_or_insert_with(|| {
                Box::new(Basis { resync: Some(Digest::of(&source.resync)), ..Basis::default() })
            });
        }
        _ => {}
    }
    marks::upkeep(&item.progress, copy, Some(&stamp), [&[]; 2])
}

/// Has the marks say that the copy is this version of the source.
fn note_source(stamp: &mut Marks, source: &Algorithm) {
    let outdated = stamp.basis.as_ref().and_then(|basis| basis.outdated);
    let resync = source.runs_once().then(|| Digest::of(&source.resync));
    let basis =
        source.outline.as_ref().map(|it| Basis { essence: it.essence, content: source.content, resync, outdated });
    stamp.source = Some(MadeFrom::Algorithm(source.identity));
    (stamp.terms, stamp.basis) = (source.terms().cloned().map(Box::new), basis.map(Box::new));
}

/// What an update makes of the copy's content.
struct Update {
    content: Content,
    /// The status that the copy has now, if only a change will show that another is newer.
    outdated: Option<Digest>,
}

/// `None` if that takes the copy's body, and `read` is not it.
fn update(item: &AlgorithmItem, body: &Content, read: Option<&Object>) -> Option<Update> {
    let (Some(source), Some(copy)) = (item.source.get(), item.copy.get()) else {
        return Some(Update { content: body.clone(), outdated: None });
    };
    let (basis, controls) = (copy.observed.basis(), source.controls.as_ref().ok());
    let has_changed = basis.is_some_and(|basis| basis.content != source.content);
    let is_other = basis.zip(source.outline.as_ref()).is_some_and(|(basis, outline)| basis.essence != outline.essence);
    // Whatever else differs, an operator might take its repair for a new run.
    if has_changed && !is_other && controls.is_some_and(|controls| controls.ended.is_some()) {
        return Some(Update { content: source.with_live_fields(body, read?), outdated: None });
    }
    let mut content = copy.admitted.added_to(body, item.refused != Refused::Nothing);
    if source.shares_content(copy.is_queued) {
        content = source.keeping_owned(&content, read?, has_changed);
    }
    let mut outdated = None;
    if let Some(controls) = controls.filter(|it| is_other && (it.readiness.is_some() || it.failure.is_some())) {
        let read = read?;
        let observed = read.status::<serde_json::Value>()["observedGeneration"].as_i64();
        let is_doubtful = match controls.profile.generation {
            Generation::Own => observed.map_or(controls.runs_once, |observed| observed > read.meta.generation),
            Generation::Lags => false,
            Generation::OfAChild => true,
        };
        outdated = (is_doubtful && read.status.is_some()).then(|| Digest::of(&read.status));
    }
    Some(Update { content, outdated })
}

/// Creates or updates it, or names the side to read first. `read` is the copy's body, if the pass has it.
pub fn apply(known: Known<'_>, key: &Key, read: Option<&Object>) -> Option<Result<Planned, &'static [Side]>> {
    let item = known.cache.algorithms.get(key)?;
    let read = read.filter(|read| item.copy.present() == Some(read.meta.resource_version));
    let update = match item.body.as_ref().map(|body| update(item, body.content(), read)) {
        _ if item.has_content() => None,
        None => return Some(Err(&[Side::Source])),
        Some(None) => return Some(Err(&[Side::Copy])),
        Some(update) => update,
    };
    let (edit, effect) = edit(known, key, item, update)?;
    Some(Ok(match item.copy.get() {
        Some(_) => Planned::new(Write::Edit(edit), Action::Update, effect),
        None => Planned::new(Write::Create(edit.applied_to(Object::named(&key.name))), Action::Create, effect),
    }))
}

/// From the source and the copy.
pub type Replacement = fn(Known<'_>, &Key, &Object, &Object) -> Option<Planned>;

/// The new run is created by a later write, since the old one may take a while to go.
pub fn end_run(known: Known<'_>, key: &Key, source: &Object, old: &Object) -> Option<Planned> {
    let mut successor = Object { content: source.content.bare(), ..Object::named(&key.name) };
    let algorithm = known.cache.algorithms.get(key)?.source.get()?;
    (successor.meta.labels, successor.meta.annotations) = (copied(&algorithm.labels), algorithm.annotations.clone());
    let (uid, resource_version) = (old.meta.uid.as_str().into(), old.meta.resource_version);
    let write = Write::Delete { uid, resource_version, successor: Some(Box::new(successor)) };
    Some(Planned::new(write, Action::Replace, Effect::default()))
}

pub fn replace(known: Known<'_>, key: &Key, source: &Object, old: &Object) -> Option<Planned> {
    let update = Update { content: source.content.bare(), outdated: None };
    let (edit, effect) = edit(known, key, known.cache.algorithms.get(key)?, Some(update))?;
    let write = Write::Replace { old: old.clone(), new: edit.applied_to(old.clone()) };
    Some(Planned::new(write, Action::Replace, Effect { is_repair: false, spends_budget: true, ..effect }))
}

/// What makes the copy equal to its source, given the content if that must change.
fn edit(known: Known<'_>, key: &Key, item: &AlgorithmItem, update: Option<Update>) -> Option<(Edit, Effect)> {
    let (source, copy, observed, none) = (item.source.get()?, item.copy.get(), item.observed(), Tags::new());
    let tags = [&copied(&source.labels), &source.annotations];
    let on_copy = copy.map_or([&none; 2], |copy| [&copy.labels, &copy.annotations]);
    let mut stamp = marks::stamp(known, key, &item.progress, Sight::Copied(tags), None);
    note_source(&mut stamp, source);
    if let Some((basis, outdated)) = stamp.basis.as_mut().zip(update.as_ref().and_then(|update| update.outdated)) {
        basis.outdated = Some(outdated);
    }
    let mut edit = observed.map(Edit::of).unwrap_or_default();
    edit.merge_tags(tags, on_copy, observed.and_then(|copy| copy.marks.as_ref()));
    edit.claim(observed, &stamp);
    if on_copy[1].contains_key(annotation::ORPHANED) {
        edit.annotations.insert(annotation::ORPHANED.into(), None);
    }
    if let Some(Update { content, .. }) = update {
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

//! What must hold of a Secret `s` that has variants, and of `s.eu` where an algorithm names it outright.

use nexus_shared::desired::Guard;
use nexus_shared::{
    api::{Access, State as Reported},
    model::key::Key,
    resolve::narrowing::EXPORT_TO,
    sync::{Side, Write},
};

use super::{Verdict, check, ensure};
use crate::{
    cluster::{Stored, patched},
    driver::Model,
    facts::*,
    operations::key,
    record::Situation,
};

#[derive(Debug, PartialEq)]
pub(super) enum Due {
    From(Key),
    Withdrawn,
    Kept,
}

fn said<'a>(source: &'a Stored, guard: &str) -> Option<&'a str> {
    source.meta.annotation(guard).filter(|value| *value != "none")
}

/// What a shard is due under `name`, worked out apart from the product.
pub(super) fn due(name: &Key, base: Option<&Stored>, member: &Stored) -> Due {
    let (asked, region) = (|name| base.and_then(|base| said(base, name)), member.meta.label("region"));
    let (is_base, is_varied) = (*name == key("secret/s"), asked(Guard::VariantBy.annotation()).is_some());
    let own = region.filter(|_| is_varied).map_or(key("secret/s"), |region| key(&format!("secret/s.{region}")));
    match (asked(Guard::VariantBy.annotation()), asked(EXPORT_TO).and_then(|it| it.strip_prefix("region="))) {
        _ if !is_base && !is_varied => Due::From(name.clone()),
        _ if base.is_some_and(is_withheld) => Due::Withdrawn,
        (_, Some("moon")) => Due::Kept,
        (_, Some(only)) if Some(only) != region => Due::Withdrawn,
        (Some("regoin"), _) => Due::Kept,
        _ if is_base || own == *name => Due::From(own),
        _ => Due::Withdrawn,
    }
}

struct Decision<'a> {
    model: &'a Model,
    key: &'a Key,
    /// `None` for a deletion.
    new: Option<Stored>,
    /// For each state of the base and of the Shard that the agent may believe in, and whether that base is paused.
    dues: Vec<(Due, bool)>,
}

/// `None` if the write changes no dependency's content; the inner `None` is a deletion.
pub(super) fn new_content(model: &Model, written: &Key, write: &Write) -> Option<Option<Stored>> {
    let at =
        |version: u64| model.world.shard.get_at(&crate::world::stream(Side::Copy, written), &written.name, version);
    Some(match write {
        _ if !written.kind.is_dependency() => return None,
        Write::Create(new) | Write::Replace { new, .. } => Some(Stored::new(new.clone())),
        Write::Edit(edit) if edit.content.is_none() => return None,
        Write::Edit(edit) => Some(Stored::new(patched(&at(edit.resource_version.0).unwrap(), edit))),
        Write::Delete { .. } => None,
    })
}

pub fn check_routed_write(model: &mut Model, written: &Key, write: &Write) {
    let Some(new) = new_content(model, written, write) else { return };
    let mut dues = Vec::new();
    for base in model.sources(&key("secret/s")) {
        let covers = |base: &Stored| *written == key("secret/s") || said(base, Guard::VariantBy.annotation()).is_some();
        let is_frozen = base.as_deref().is_some_and(|base| covers(base) && is_paused(base, model.world.now));
        dues.extend(model.members().iter().map(|member| (due(written, base.as_deref(), member), is_frozen)));
    }
    let is_switch = new.as_ref().is_some_and(|_| dues.iter().all(|(due, _)| *due != Due::From(written.clone())));
    let decision = Decision { model, key: written, new, dues };
    check!(&decision => gets_only_its_own_value, a_mistake_deletes_nothing);
    model.record.note_if(is_switch, Situation::WroteVariant);
}

/// Least privilege; Paused means frozen.
fn gets_only_its_own_value(Decision { model, key, new, dues }: &Decision) -> Verdict {
    let Some(new) = new else { return Ok(()) };
    let had = |origin: &Key| {
        model.sources(origin).iter().flatten().any(|it| it.essence == new.essence && !is_paused(it, model.world.now))
    };
    ensure!(dues.iter().any(|due| matches!(due, (Due::From(origin), false) if had(origin))), "{key} is due {dues:?}");
    Ok(())
}

/// Never deletes on doubt.
fn a_mistake_deletes_nothing(Decision { model, key, new, dues }: &Decision) -> Verdict {
    let is_wanted = model.world.algorithms().iter().any(|user| model.knows_it_wants(user, |it| it.refers_to(key)));
    let may_go = |(due, _): &(Due, _)| match due {
        Due::From(origin) => origin == *key && model.sources(key).iter().any(Option::is_none),
        due => *due == Due::Withdrawn,
    };
    ensure!(new.is_some() || !is_wanted || dues.iter().any(may_go), "{key} is deleted, and is due {dues:?}");
    Ok(())
}

pub fn check_routed_rest(model: &mut Model) {
    check!(model => each_copy_is_what_is_due, only_what_is_due_is_granted);
    let from = model.record.requests.len();
    model.agent.planner.check_all();
    model.take_work();
    model.drain();
    assert_eq!(model.record.writes_since(from), [], "a wake-up was lost");
}

/// Faithful; Honest.
fn each_copy_is_what_is_due(model: &mut Model) -> Verdict {
    let (source, now) = (|key: &Key| model.world.get(Side::Source, key), model.world.now);
    let mut reached = Vec::new();
    for (user, algorithm) in model.world.algorithms().iter().filter_map(|user| Some((user, source(user)?))) {
        let (entry, mut is_whole) = (&model.entries[user], true);
        ensure!(Some(entry) == model.agent.planner.entry(user, now).as_ref(), "the report of {user} is stale");
        for (name, optional) in &algorithm.uses {
            let (base, copy) = (source(&key("secret/s")), model.world.get(Side::Copy, name));
            let due = due(name, base.as_deref(), &model.world.member());
            let origin = if let Due::From(origin) = &due { source(origin) } else { None };
            let is_current = origin.as_ref().zip(copy.as_ref()).is_some_and(|(it, copy)| it.essence == copy.essence);
            let is_frozen = [&base, &origin].into_iter().flatten().any(|it| is_paused(it, now));
            ensure!(is_current || origin.is_none() || is_frozen, "{name} is not {due:?}: {entry:?}");
            ensure!(due != Due::Withdrawn || copy.as_deref().is_none_or(|it| hold(it).is_some()), "{name} stays");
            let is_gone = due == Due::Withdrawn || due == Due::From(name.clone()) && origin.is_none();
            is_whole &= is_current || *optional && is_gone && copy.is_none();
            reached.extend((!is_gone && origin.is_none() && copy.is_some()).then_some(Situation::KeptForMistake));
        }
        ensure!(
            is_whole == (entry.state == Reported::Synced) || entry.state == Reported::Paused,
            "{user} is {entry:?}"
        );
    }
    reached.into_iter().for_each(|situation| model.record.note(situation));
    Ok(())
}

/// Least privilege.
fn only_what_is_due_is_granted(model: &mut Model) -> Verdict {
    let base = model.world.get(Side::Source, &key("secret/s"));
    let dues = ["secret/s", "secret/s.eu"].map(|name| due(&key(name), base.as_deref(), &model.world.member()));
    for granted in model.world.granted.iter().filter(|_| model.world.access == Access::Referenced) {
        ensure!(dues.contains(&Due::From(granted.clone())), "{granted} is granted, and {dues:?} are due");
    }
    Ok(())
}

//! What must hold of a Secret `s` by what was said of its guards, whatever its annotations now show.

use nexus_shared::desired::Guard;
use nexus_shared::{
    api::State as Reported,
    model::{Key, Object},
    sync::{Side, Write},
};

use super::{
    Verdict, check, ensure,
    routes::{Due, due, new_content},
};
use crate::{
    cluster::Stored,
    driver::Model,
    facts::{SECRET_VALUE, is_paused},
    operations::key,
    record::Situation,
    world::{World, stream},
};

/// What is due under a name, and whether a pause covers it.
fn due_by_what_was_said(world: &World, name: &Key, member: &Stored) -> (Due, bool) {
    let mut base = Object::named("s");
    base.meta.annotations = world.said.clone().unwrap_or_default();
    let base = Stored::new(base);
    let covers = *name == key("secret/s") || base.meta.annotation(Guard::VariantBy.annotation()) == Some("region");
    (due(name, Some(&base), member), covers && is_paused(&base, world.now))
}

/// Each new content has a greater one.
fn serial(secret: &Stored) -> u64 {
    secret.essence["data"]["value"].as_str().unwrap().strip_prefix(SECRET_VALUE).unwrap().parse().unwrap()
}

/// The source that ever had this content.
fn origin(world: &World, content: &Stored) -> Key {
    world.origins[&serial(content)].clone()
}

pub fn check_guarded_write(model: &mut Model, written: &Key, write: &Write) {
    let Some(Some(new)) = new_content(model, written, write) else { return };
    let old = match write {
        Write::Edit(edit) => {
            model.world.shard.get_at(&stream(Side::Copy, written), &written.name, edit.resource_version.0)
        }
        _ => None,
    };
    check!(&(&*model, written, &new, old.as_deref()) => absence_permits_nothing, never_goes_back_on_doubt);
}

type Decision<'a> = (&'a Model, &'a Key, &'a Stored, Option<&'a Stored>);

fn absence_permits_nothing((model, name, new, _): &Decision) -> Verdict {
    let dues = Vec::from_iter(model.members().iter().map(|member| due_by_what_was_said(&model.world, name, member)));
    let from = origin(&model.world, new);
    ensure!(dues.contains(&(Due::From(from.clone()), false)), "{name} gets the value of {from}, and is due {dues:?}");
    Ok(())
}

fn never_goes_back_on_doubt((model, name, new, old): &Decision) -> Verdict {
    let Some(old) = old.filter(|old| origin(&model.world, old) == origin(&model.world, new)) else { return Ok(()) };
    ensure!(serial(new) >= serial(old), "{name} goes back from {} to {}", serial(old), serial(new));
    Ok(())
}

/// Absence permits nothing; Least privilege.
pub fn check_guarded_grants(world: &World) {
    let dues = ["secret/s", "secret/s.eu"].map(|name| due_by_what_was_said(world, &key(name), &world.member()).0);
    for granted in &world.granted {
        assert!(dues.contains(&Due::From(granted.clone())), "{granted} is granted, and {dues:?} are due");
        assert!(world.get(Side::Source, granted).is_some(), "{granted} is granted, and does not exist");
    }
}

pub fn check_guarded_rest(model: &mut Model) {
    check!(model => each_copy_is_what_is_due_or_says_why_not);
}

/// Faithful; Honest.
fn each_copy_is_what_is_due_or_says_why_not(model: &mut Model) -> Verdict {
    let (world, mut reached) = (&model.world, Vec::new());
    let base = world.get(Side::Source, &key("secret/s"));
    for (user, algorithm) in world.algorithms().iter().filter_map(|user| Some((user, world.get(Side::Source, user)?))) {
        let (entry, (name, _)) = (&model.entries[user], &algorithm.uses[0]);
        let (due, is_frozen) = due_by_what_was_said(world, name, &world.member());
        let (copy, is_guarded) = (world.get(Side::Copy, name), due != Due::From(name.clone()) || is_frozen);
        let is_bare = base.as_ref().is_some_and(|base| base.meta.annotations.is_empty());
        reached.extend((is_guarded && is_bare).then_some(Situation::RememberedGuard));
        let Due::From(from) = due else {
            ensure!(entry.state == Reported::Failed, "{user} may not have {name}, and is {entry:?}");
            continue;
        };
        let Some(source) = world.get(Side::Source, &from).filter(|_| !is_frozen && base.is_some()) else { continue };
        if copy.is_some_and(|copy| copy.essence == source.essence) {
            ensure!(entry.state == Reported::Synced, "{user} has {name}, and is {entry:?}");
        } else {
            let is_held = entry.state == Reported::Held && model.record.restored_sources.contains(&from);
            ensure!(is_held, "{name} is not {from}, and {user} is {entry:?}");
            reached.push(Situation::HeldOlder);
        }
    }
    reached.into_iter().for_each(|situation| model.record.note(situation));
    Ok(())
}

//! Random runs in which a Secret has variants, and the shard is relabelled.

use std::{cell::RefCell, collections::BTreeSet};

use nexus_shared::{
    api::{Access, ledger::Budget},
    desired::Guard,
    resolve::narrowing::EXPORT_TO,
};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::{
    driver::Model,
    invariants,
    operations::{Drift, Flavour, Name, Operation, Pause, Scope},
    properties::{annotate, burst, runner},
    record::Situation,
    setting,
    world::World,
};

pub const SITUATIONS: [Situation; 2] = [Situation::WroteVariant, Situation::KeptForMistake];
const SOURCES: &[Name] = &["secret/s", "secret/s.eu", "secret/s.us"];

fn operation() -> impl Strategy<Value = Operation> {
    let (base, used) = (|| Just("secret/s"), || select(&SOURCES[..2]));
    let flavour = select(&[Flavour::Plain, Flavour::Plain, Flavour::Immutable][..]);
    let pause = select(&[Pause::Off, Pause::Off, Pause::On][..]);
    prop_oneof![
        8 => (select(SOURCES), flavour).prop_map(|(name, flavour)| Operation::Dependency(name, flavour)),
        8 => select(&["eu", "us", "eu", "us", "ap", ""][..]).prop_map(Operation::Region),
        5 => annotate(base(), Guard::VariantBy.annotation(), &[Some("region"), Some("region"), Some("regoin"), Some("none")]),
        2 => annotate(base(), EXPORT_TO, &[Some("none"), Some("none"), Some("region=eu"), Some("region=moon")]),
        1 => annotate(base(), Guard::Export.annotation(), &[Some("true"), Some("true"), Some("false")]),
        2 => (select(SOURCES), pause).prop_map(|(name, pause)| Operation::Pause(Scope::Item(name), pause)),
        2 => select(&SOURCES[1..]).prop_map(Operation::Delete),
        2 => select(SOURCES).prop_map(Operation::Recreate),
        3 => (used(), any::<bool>()).prop_map(|(name, optional)| Operation::Algorithm("mla/b", vec![(name, optional)])),
        1 => select(&["mla/a", "mla/b"][..]).prop_map(Operation::Delete),
        3 => (used(), select(&[Drift::Value, Drift::Deleted][..])).prop_map(|(name, drift)| Operation::Drift(name, drift)),
        2 => Just(Operation::Crash),
        2 => (0..10_usize).prop_map(Operation::Relist),
        1 => any::<bool>().prop_map(Operation::Coordinator),
        2 => Just(Operation::Rest),
    ]
}

fn explore(access: Access) {
    let reached = RefCell::new(BTreeSet::new());
    let outcome = runner(setting("NEXUS_MODEL_CASES", 300)).run(&vec((operation(), burst()), 0..30), |steps| {
        let mut model = Model::new(World::new(access, false), Budget::Unlimited);
        (model.checked, model.world.has_routes) = (false, true);
        model.apply_all(SOURCES.iter().map(|name| Operation::Dependency(name, Flavour::Plain)));
        model.apply(Operation::Annotate("secret/s", Guard::VariantBy.annotation(), Some("region")));
        model.apply(Operation::Algorithm("mla/a", vec![("secret/s", false)]));
        for (operation, burst) in
            steps.into_iter().map(|(it, burst)| (it, Some(burst))).chain([(Operation::Rest, None)])
        {
            if let Operation::Rest = operation {
                model.heal();
                model.settle();
                invariants::check_routed_rest(&mut model);
            } else {
                model.apply(operation);
            }
            burst.into_iter().for_each(|burst| model.burst(burst));
        }
        reached.borrow_mut().extend(model.record.situations);
        Ok(())
    });
    outcome.unwrap_or_else(|error| panic!("{}", Vec::from_iter(error.to_string().split_whitespace()).join(" ")));
    assert!(SITUATIONS.iter().all(|situation| reached.borrow().contains(situation)), "{reached:?}");
}

#[test]
fn a_shard_gets_only_its_own_variant_with_namespace_access() {
    explore(Access::Namespace);
}

#[test]
fn a_shard_gets_only_its_own_variant_with_referenced_access() {
    explore(Access::Referenced);
}

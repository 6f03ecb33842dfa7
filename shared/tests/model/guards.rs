//! Random runs in which a guarded Secret is rewritten, made anew and restored, with the product's own record of guards.
//!
//! What was last *said* of each guard is kept apart from both clusters, and is all that the invariants go by.

use std::{cell::RefCell, collections::BTreeSet, time::Duration};

use nexus_shared::desired::Guard;
use nexus_shared::{
    api::{Access, ledger::Budget},
    model::{Kind, Stream, Tags, names::annotation},
    resolve::narrowing::EXPORT_TO,
    sync::Side,
};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::{
    cluster::Cluster,
    driver::Model,
    invariants,
    operations::{Flavour, Name, Operation, key},
    properties::{burst, runner},
    record::Situation,
    schedule::Burst,
    setting,
    world::World,
};

pub const SITUATIONS: [Situation; 3] = [Situation::RememberedGuard, Situation::HeldOlder, Situation::AwaitedRecord];
const BASE: Name = "secret/s";
const SOURCES: &[Name] = &[BASE, "secret/s.eu", "secret/s.us"];
const SECRETS: Stream = Stream::Sources(Kind::Secret);

#[derive(Clone, Debug)]
enum Event {
    /// The agent hears of it by its watches, or else by the lists of a restart.
    Say(&'static str, &'static str, bool),
    /// New content and none of our annotations, under the old UID or a new one.
    Rewrite(Name, bool),
    Backup,
    Snapshot,
    /// One object at a time, in an order that the seed gives, with their times or without.
    Objects(u64, bool),
    Plain(Operation),
}

fn event() -> impl Strategy<Value = Event> {
    const SAID: &[(&str, &str)] = &[
        (Guard::Export.annotation(), "false"),
        (Guard::Export.annotation(), "true"),
        (Guard::Export.annotation(), "true"),
        (EXPORT_TO, "region=eu"),
        (EXPORT_TO, "none"),
        (Guard::VariantBy.annotation(), "region"),
        (Guard::VariantBy.annotation(), "none"),
        (annotation::PAUSED, "true"),
        (annotation::PAUSED, "false"),
        (annotation::PAUSED, "false"),
    ];
    let plain = prop_oneof![
        3 => select(&["eu", "us"][..]).prop_map(Operation::Region),
        2 => select(SOURCES).prop_map(Operation::Delete),
        2 => select(&SOURCES[..2]).prop_map(|name| Operation::Algorithm("mla/b", vec![(name, false)])),
        2 => Just(Operation::Crash),
        2 => (0..10_usize).prop_map(Operation::Relist),
        2 => any::<bool>().prop_map(Operation::Coordinator),
        3 => Just(Operation::Rest),
    ];
    prop_oneof![
        6 => (select(SAID), any::<bool>()).prop_map(|((name, value), restarts)| Event::Say(name, value, restarts)),
        8 => (select(&[BASE, BASE, "secret/s.eu", "secret/s.us"][..]), any::<bool>()).prop_map(|(name, anew)| Event::Rewrite(name, anew)),
        2 => Just(Event::Backup),
        1 => Just(Event::Snapshot),
        2 => (any::<u64>().no_shrink(), any::<bool>()).prop_map(|(seed, keeps_times)| Event::Objects(seed, keeps_times)),
        8 => plain.prop_map(Event::Plain),
    ]
}

struct Run {
    model: Model,
    said_at_backup: Tags,
    /// A restore has dated every object anew, and a backup of that would pass them off as recent.
    has_lost_times: bool,
}

impl Run {
    fn happen(&mut self, event: Event) {
        let model = &mut self.model;
        match event {
            Event::Say(name, value, restarts) => {
                if model.world.has_coordinator && model.world.get(Side::Source, &key(BASE)).is_some() {
                    model.apply(Operation::Annotate(BASE, name, Some(value)));
                    model.world.said.get_or_insert_default().insert(name.into(), value.into());
                    model.world.coordinate();
                    if restarts { model.restart() } else { _ = model.catch_up() }
                }
            }
            Event::Rewrite(name, anew) => {
                // After a restore, only a write that is later than the object itself is beyond doubt.
                let is_in_doubt =
                    model.world.epoch > 0 && (anew || model.world.get(Side::Source, &key(name)).is_none());
                if anew {
                    model.apply(Operation::Delete(name));
                } else if model.record.restored_sources.remove(&key(name)) {
                    model.wait(Duration::from_secs(1));
                }
                model.world.edit(&SECRETS, &key(name).name, |source| source.meta.annotations.clear());
                model.apply(Operation::Dependency(name, Flavour::Plain));
                model.record.restored_sources.extend(is_in_doubt.then(|| key(name)));
            }
            Event::Backup if self.has_lost_times => {}
            Event::Backup => {
                model.apply(Operation::Backup);
                self.said_at_backup = model.world.said.clone().unwrap_or_default();
            }
            Event::Snapshot => self.restore(None),
            Event::Objects(seed, keeps_times) => self.restore(Some((seed, keeps_times))),
            Event::Plain(Operation::Rest) => {
                model.heal();
                model.settle();
                invariants::check_guarded_rest(model);
            }
            Event::Plain(operation) => model.apply(operation),
        }
    }

    fn restore(&mut self, by_object: Option<(u64, bool)>) {
        let model = &mut self.model;
        model.wait(Duration::from_secs(3));
        model.world.restore();
        model.world.said = Some(self.said_at_backup.clone());
        model.world.granted.clear();
        model.record.restored_sources = SOURCES.iter().map(|name| key(name)).collect();
        let Some((seed, keeps_times)) = by_object else { return model.restart() };
        let (backup, mut rng) =
            (std::mem::take::<Cluster>(&mut model.world.controller), fastrand::Rng::with_seed(seed));
        let of = |streams: &[Stream]| {
            Vec::from_iter(streams.iter().flat_map(|it| backup.list(it).into_iter().map(|object| (it.clone(), object))))
        };
        // An agent does nothing until it has its Shard.
        of(&[Stream::Fleet, Stream::Shards]).iter().for_each(|(stream, it)| model.world.bring_back(stream, it, true));
        model.restart();
        let mut objects = of(&[SECRETS, Stream::Sources(Kind::ConfigMap), Stream::Sources(Kind::Mla), Stream::Index]);
        rng.shuffle(&mut objects);
        for (stream, object) in objects {
            model.burst(Burst { seed: rng.u64(..), moves: 60 });
            let is_awaited = model.agent.planner.blind().is_some_and(|why| why.contains("remembers guards"));
            model.record.note_if(is_awaited || model.world.view().gap().is_some(), Situation::AwaitedRecord);
            model.world.bring_back(&stream, &object, keeps_times);
        }
        model.wait(Duration::from_secs(3));
        self.has_lost_times |= !keeps_times;
    }
}

fn explore(access: Access) {
    let reached = RefCell::new(BTreeSet::new());
    let outcome = runner(setting("NEXUS_MODEL_CASES", 200)).run(&vec((event(), burst()), 0..30), |steps| {
        let mut world = World::new(access, false);
        (world.has_routes, world.said) = (true, Some(Tags::new()));
        world.edit(&Stream::Fleet, "default", |fleet| fleet.meta.annotations.clear());
        let mut model = Model::new(world, Budget::Unlimited);
        model.checked = false;
        model.apply_all(SOURCES.iter().map(|name| Operation::Dependency(name, Flavour::Plain)));
        model.apply_all([Operation::Algorithm("mla/a", vec![(BASE, false)]), Operation::Backup]);
        let mut run = Run { model, said_at_backup: Tags::new(), has_lost_times: false };
        for (event, burst) in steps {
            run.happen(event);
            run.model.burst(burst);
        }
        run.happen(Event::Plain(Operation::Rest));
        reached.borrow_mut().extend(run.model.record.situations);
        Ok(())
    });
    outcome.unwrap_or_else(|error| panic!("{}", Vec::from_iter(error.to_string().split_whitespace()).join(" ")));
    assert!(SITUATIONS.iter().all(|situation| reached.borrow().contains(situation)), "{reached:?}");
}

#[test]
fn absence_permits_nothing_and_nothing_goes_back_with_namespace_access() {
    explore(Access::Namespace);
}

#[test]
fn absence_permits_nothing_and_nothing_goes_back_with_referenced_access() {
    explore(Access::Referenced);
}

//! Random runs of operations and schedules, in which every invariant is checked.

use std::{cell::RefCell, collections::BTreeMap};

use nexus_shared::desired::Guard;
use nexus_shared::{
    api::{Access, ledger::Budget},
    model::names::annotation,
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::{
    driver::Model,
    guards, invariants,
    operations::{Drift, Flavour, Likeness, Name, Operation, Pause, Race, Scope, Uses},
    record::Situation,
    schedule::Burst,
    seed, setting, variants,
    world::World,
    writes::on_record,
};

const CASES: u64 = 500;
const ALGORITHMS: &[Name] = &["mla/a", "mla/b", "mla/c"];
const DEPENDENCIES: &[Name] = &["secret/s", "secret/t", "configmap/m"];

fn algorithm() -> impl Strategy<Value = Name> {
    select(ALGORITHMS)
}

fn dependency() -> impl Strategy<Value = Name> {
    select(DEPENDENCIES)
}

fn item() -> impl Strategy<Value = Name> {
    prop_oneof![algorithm(), dependency()]
}

fn uses() -> impl Strategy<Value = Uses> {
    vec(select(&[None, None, Some(false), Some(true)][..]), DEPENDENCIES.len()).prop_map(|choices| {
        DEPENDENCIES.iter().zip(choices).filter_map(|(name, optional)| Some((*name, optional?))).collect()
    })
}

fn scope() -> impl Strategy<Value = Scope> {
    prop_oneof![6 => item().prop_map(Scope::Item), 1 => Just(Scope::Shard), 1 => Just(Scope::Fleet)]
}

pub fn annotate(
    target: impl Strategy<Value = Name>,
    annotation: &'static str,
    values: &'static [Option<&'static str>],
) -> impl Strategy<Value = Operation> {
    (target, select(values)).prop_map(move |(name, value)| Operation::Annotate(name, annotation, value))
}

fn edit() -> impl Strategy<Value = Operation> {
    use Flavour::*;
    let flavour = select(&[Plain, Extra, Extra, Retyped, Retyped, Retyped, Immutable, Rejected][..]);
    prop_oneof![
        8 => (algorithm(), uses()).prop_map(|(name, uses)| Operation::Algorithm(name, uses)),
        1 => algorithm().prop_map(Operation::RejectedAlgorithm),
        3 => algorithm().prop_map(|name| Operation::Reading(name, "secret/s")),
        8 => (dependency(), flavour).prop_map(|(name, flavour)| Operation::Dependency(name, flavour)),
        6 => algorithm().prop_map(Operation::Delete),
        3 => dependency().prop_map(Operation::Delete),
        3 => item().prop_map(Operation::Recreate),
        3 => (item(), any::<bool>()).prop_map(|(name, on)| Operation::Team(name, on)),
    ]
}

fn steering() -> impl Strategy<Value = Operation> {
    use Pause::*;
    let pause = select(&[Off, Off, Off, On, On, Seconds(20), Seconds(300), Unreadable][..]);
    let selectors = &[None, Some("region=eu"), Some("region=us"), Some("region=us"), Some("region=moon")];
    prop_oneof![
        10 => (scope(), pause).prop_map(|(scope, pause)| Operation::Pause(scope, pause)),
        3 => scope().prop_map(Operation::Resync),
        3 => annotate(algorithm(), annotation::SHARD_SELECTOR, selectors),
        4 => annotate(algorithm(), annotation::ADOPT, &[None, Some("true"), Some("true")]),
        3 => annotate(algorithm(), annotation::DELETION_STRATEGY, &[None, Some("orphan"), Some("orphan")]),
        2 => annotate(dependency(), Guard::Export.annotation(), &[Some("true"), Some("false")]),
        2 => (algorithm(), any::<bool>()).prop_map(|(name, on)| Operation::Niche(name, on)),
        2 => select(&["eu", "us"][..]).prop_map(Operation::Region),
        1 => any::<bool>().prop_map(Operation::DeclineNiche),
        4 => Just(Operation::Prune),
    ]
}

fn on_the_shard() -> impl Strategy<Value = Operation> {
    use Drift::*;
    let drift = select(
        &[Value, AddedKey, Deleted, Deleted, LocalLabel, StrippedLabel, Wiped, StrippedOwners, OtherOwner, Finalizer][..],
    );
    let likeness = select(&[Likeness::Child, Likeness::ChildWithoutAnnotations][..]);
    let job = || select(&["one", "racing"][..]);
    prop_oneof![
        10 => (item(), drift).prop_map(|(name, drift)| Operation::Drift(name, drift)),
        2 => (item(), uses()).prop_map(|(name, uses)| Operation::Foreign(name, uses)),
        2 => (item(), item()).prop_map(|(of, name)| Operation::Lookalike(of, name, Likeness::Backup)),
        2 => (algorithm(), dependency(), likeness).prop_map(|(of, name, how)| Operation::Lookalike(of, name, how)),
        1 => (algorithm(), uses()).prop_map(|(name, uses)| Operation::Ncc(name, uses)),
        2 => (job(), uses()).prop_map(|(name, uses)| Operation::Job(name, uses)),
        2 => job().prop_map(Operation::FinishJob),
        2 => uses().prop_map(Operation::Pod),
        1 => Just(Operation::FinishPod),
    ]
}

fn fault() -> impl Strategy<Value = Operation> {
    prop_oneof![
        8 => Just(Operation::Crash),
        4 => (0..10_usize).prop_map(Operation::Outage),
        6 => (0..10_usize).prop_map(Operation::Relist),
        3 => any::<bool>().prop_map(Operation::Coordinator),
        2 => Just(Operation::Backup),
        2 => Just(Operation::Restore),
        1 => Just(Operation::DeleteNamespace),
        3 => select(&[true, true, true, false][..]).prop_map(Operation::Crd),
        1 => Just(Operation::RecreateCrd),
        4 => select(&[6, 40, 601][..]).prop_map(Operation::Wait),
    ]
}

fn race() -> impl Strategy<Value = Operation> {
    use Race::*;
    let races = &[Wanted, Wanted, UsedByJob, Edited, SourceDeleted, UserPaused, ShardPaused, Relisted, Crash, Crash];
    select(&races[..]).prop_map(Operation::Race)
}

pub fn burst() -> impl Strategy<Value = Burst> {
    (any::<u64>().no_shrink(), select(&[0, 10, 40, 200, 200][..])).prop_map(|(seed, moves)| Burst { seed, moves })
}

#[derive(Debug)]
struct Run {
    defaulting: bool,
    budget: Budget,
    /// What is there before the agent starts.
    given: Vec<Operation>,
    steps: Vec<[(Operation, Burst); 2]>,
}

fn run() -> impl Strategy<Value = Run> {
    let operation =
        prop_oneof![7 => edit(), 6 => steering(), 4 => on_the_shard(), 4 => fault(), 2 => Just(Operation::Rest)];
    let steps = vec([(operation.boxed(), burst()), (race().boxed(), burst())], 0..40);
    let budget = select(&[Budget::Unlimited, Budget::Auto, Budget::Fixed(1), Budget::Fixed(2)][..]);
    let given = prop_oneof![5 => on_the_shard(), 1 => annotate(algorithm(), annotation::ADOPT, &[Some("true")])];
    (any::<bool>(), budget, vec(uses(), 0..=3), vec(given, 0..7), steps).prop_map(
        |(defaulting, budget, algorithms, on_the_shard, steps)| {
            let dependencies = DEPENDENCIES.iter().map(|name| Operation::Dependency(name, Flavour::Extra));
            let algorithms = ALGORITHMS.iter().zip(algorithms).map(|(name, uses)| Operation::Algorithm(name, uses));
            let rest = [Operation::DeclineNiche(true), Operation::Backup];
            Run {
                defaulting,
                budget,
                given: dependencies.chain(algorithms).chain(rest).chain(on_the_shard).collect(),
                steps,
            }
        },
    )
}

pub fn runner(cases: u64) -> TestRunner {
    let rng_seed = RngSeed::Fixed(seed());
    TestRunner::new(Config {
        cases: cases.try_into().unwrap(),
        rng_seed,
        failure_persistence: None,
        ..Config::default()
    })
}

fn explore(access: Access, out_of_reach: &[Situation]) {
    let cases = setting("NEXUS_MODEL_CASES", CASES);
    let mut runner = runner(cases);
    let reached = RefCell::new(BTreeMap::<Situation, u64>::new());
    let outcome = runner.run(&run(), |Run { defaulting, budget, given, steps }| {
        let mut model = Model::new(World::new(access, defaulting), budget);
        model.apply_all(given);
        for (operation, burst) in steps.into_iter().flatten() {
            model.apply(operation);
            model.burst(burst);
        }
        model.apply(Operation::Rest);
        invariants::check_quiet_restart(&mut model);
        model.record.situations.iter().for_each(|situation| *reached.borrow_mut().entry(*situation).or_default() += 1);
        Ok(())
    });
    if let Err(error) = outcome {
        let one_line = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
        panic!("{}", one_line(error.to_string()));
    }
    let reached = reached.into_inner();
    println!("runs of {cases} that reached each situation: {reached:?}");
    let missed = Situation::ALL.iter().filter(|situation| !reached.contains_key(situation));
    let missed: Vec<_> = missed
        .filter(|situation| {
            ![out_of_reach, &variants::SITUATIONS, &guards::SITUATIONS].iter().any(|it| it.contains(situation))
        })
        .collect();
    assert!(missed.is_empty() || cases < CASES, "no run reached {missed:?}");
}

#[test]
fn every_guarantee_holds_with_namespace_access() {
    let _writes = on_record!();
    explore(Access::Namespace, &[Situation::Ungranted, Situation::Polled]);
}

#[test]
fn every_guarantee_holds_with_referenced_access() {
    let _writes = on_record!();
    explore(Access::Referenced, &[]);
}

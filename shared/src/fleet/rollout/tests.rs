//! The state machine, by example and under random events.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::*;
use crate::{
    api::{Assignment, Holding, Outcome, Phase, Record, RolloutSpec, StageState},
    fixtures::{at, object, ours, shard_object, tags},
    model::{Digest, Key, Kind, Version},
    placement::Member,
};

fn policy(spec: Value) -> Result<Policy, String> {
    Policy::new(&object(json!({"spec": spec})))
}

fn tier(name: &str, mut stage: Value) -> Value {
    (stage["name"], stage["shardSelector"]) = (json!(name), json!({"matchLabels": {"tier": name}}));
    stage
}

fn careful() -> Value {
    json!({"stages": [tier("canary", json!({"soak": "10s"})), {"name": "rest", "approval": true}], "deadline": "60s"})
}

struct Site {
    member: Member,
    holding: Option<Holding>,
    uses: bool,
    hindrance: Option<&'static str>,
    has_failed: bool,
}

struct World {
    now: i64,
    policy: Result<Policy, String>,
    sites: BTreeMap<String, Site>,
    rollout: RolloutSpec,
    records: Vec<Record>,
    user: Key,
}

impl World {
    /// Revision 1 is complete, on the canary `a` and on `b`.
    fn new(spec: Value) -> Self {
        let (sites, rollout, records) = Default::default();
        let mut world = Self { now: 0, policy: policy(spec), sites, rollout, records, user: Key::new(Kind::Mla, "m") };
        world.join("a", "canary");
        world.join("b", "main");
        world.rotate();
        world.deliver();
        world
    }

    fn join(&mut self, name: &str, tier: &str) {
        let member = Member::new(&shard_object(name, &[("tier", tier)], json!({})));
        self.sites.insert(name.into(), Site { member, holding: None, uses: true, hindrance: None, has_failed: false });
    }

    fn site(&mut self, name: &str) -> &mut Site {
        self.sites.get_mut(name).unwrap()
    }

    fn due(&self, site: &Site) -> Option<u32> {
        self.rollout.assignment.revision_of(site.member.id())
    }

    fn run(&mut self, recorded: Option<Recorded>, request: Option<Request>) -> Phase {
        let shards = self.sites.values().map(|site| Participant {
            holding: site.holding.as_ref(),
            uses: site.uses,
            is_current: site.holding.as_ref().map(|it| it.revision) == self.due(site),
            hindrance: site.hindrance,
            failed: site.has_failed.then_some((&self.user, Some("it broke"))).into_iter().collect(),
            ..Participant::new(&site.member)
        });
        let facts = Facts {
            now: at(self.now),
            policy: self.policy.as_ref().map_err(Clone::clone),
            obstacle: None,
            shards: shards.collect(),
            request,
            revisions: self.records.iter().map(|record| record.revision).collect(),
        };
        self.rollout = step(self.rollout.clone(), recorded, &facts);
        self.records.retain(|record| self.rollout.history.iter().any(|past| past.record.revision == record.revision));
        self.rollout.assignment.phase
    }

    fn rotate(&mut self) -> Phase {
        let revision = self.rollout.assignment.newest + 1;
        let record = Record { revision, released: revision == 1, ..Record::default() };
        self.records.push(record.clone());
        self.run(Some(Recorded::new(record, Version(revision.into()), false)), None)
    }

    fn deliver(&mut self) -> Phase {
        for site in self.sites.values_mut().filter(|site| site.hindrance.is_none()) {
            let due = self.rollout.assignment.revision_of(site.member.id());
            if let Some(revision) = due.filter(|due| site.holding.as_ref().is_none_or(|it| it.revision != *due)) {
                let ([succeeded, failed], source) = (Default::default(), Key::new(Kind::Secret, "db"));
                site.holding = Some(Holding { source, revision, since: at(self.now), counts: 9, succeeded, failed });
            }
        }
        self.run(None, None)
    }

    fn after(&mut self, seconds: i64) -> Phase {
        self.now += seconds;
        self.run(None, None)
    }

    fn ask(&mut self, name: &str, value: &str) -> Phase {
        self.run(None, Request::read(&ours(&[(name, value)])))
    }

    fn finish_job(&mut self, name: &str, has_failed: bool) -> Phase {
        if let Some(holding) = &mut self.site(name).holding {
            if has_failed { &mut holding.failed } else { &mut holding.succeeded }.insert(Digest::random());
        }
        self.run(None, None)
    }

    fn assigned(&self) -> Vec<u32> {
        self.sites.values().map(|site| self.due(site).unwrap_or(0)).collect()
    }

    fn outcomes(&self) -> Vec<(u32, Outcome)> {
        self.rollout.history.iter().map(|past| (past.record.revision, past.outcome)).collect()
    }
}

#[test]
fn a_revision_soaks_on_the_canary_and_then_waits_for_approval() {
    let mut world = World::new(careful());
    assert_eq!((world.rotate(), world.assigned()), (Phase::Progressing, vec![2, 1]));
    assert_eq!(world.after(20), Phase::Progressing, "the soak counts from the arrival");
    world.deliver();
    let soaking = world.rollout.clone();
    assert_eq!((world.after(9), &world.rollout), (Phase::Progressing, &soaking));
    assert_eq!(
        (world.after(1), world.after(9999), world.assigned()),
        (Phase::AwaitingApproval, Phase::AwaitingApproval, vec![2, 1])
    );
    assert_eq!((world.ask("promote", "1"), world.rollout.refused.is_some()), (Phase::AwaitingApproval, true));
    assert_eq!((world.ask("promote", " \"2\"\n"), world.assigned()), (Phase::Progressing, vec![2, 2]));
    assert_eq!((world.deliver(), &world.rollout.refused), (Phase::Complete, &None));
    assert_eq!(world.rollout.history[1].arrivals, [("a".into(), at(20)), ("b".into(), at(10_029))].into());
}

#[test]
fn each_kind_of_failure_halts_or_undoes() {
    type Fail = fn(&mut World) -> Phase;
    let failures: [(Fail, &str); 3] = [
        (|world| world.finish_job("a", true), "1 Job failed on a"),
        (|world| world.after(61), "after 1m, stage canary still waits for Jobs to succeed (0 of 2)"),
        (|world| (world.site("a").has_failed = true, world.after(0)).1, "mla/m has failed on a: it broke"),
    ];
    for (fail, cause) in failures {
        for (choice, phase, assigned) in [("Halt", Phase::Halted, [2, 1]), ("Undo", Phase::Undone, [1, 1])] {
            let stages = [tier("canary", json!({"jobs": {"succeeded": 2}}))];
            let mut world = World::new(json!({"stages": stages, "deadline": "60s", "onFailure": choice}));
            world.rotate();
            world.deliver();
            assert_eq!((fail(&mut world), world.assigned()), (phase, assigned.to_vec()));
            assert!(world.rollout.message.contains(cause), "{}", world.rollout.message);
            world.site("a").has_failed = false;
            assert_eq!([world.finish_job("a", false), world.finish_job("a", false)], [phase; 2]);
        }
    }
}

#[test]
fn a_promote_past_a_failure_is_no_approval_and_an_old_failure_halts_nothing() {
    let mut world = World::new(careful());
    world.site("a").has_failed = true;
    world.rotate();
    assert_eq!((world.deliver(), world.after(10)), (Phase::Progressing, Phase::AwaitingApproval));
    world.site("a").has_failed = false;
    world.rotate();
    world.site("a").has_failed = true;
    assert_eq!((world.deliver(), world.ask("promote", "3")), (Phase::Halted, Phase::AwaitingApproval));
    assert_eq!((world.assigned(), world.ask("promote", "3/Full")), (vec![3, 1], Phase::Complete));
}

#[test]
fn an_unused_stage_is_skipped_and_one_that_matches_nothing_halts() {
    let mut world = World::new(careful());
    (world.site("a").uses, world.site("a").holding) = (false, None);
    assert_eq!((world.rotate(), world.rollout.stages[0].state), (Phase::AwaitingApproval, StageState::Skipped));
    world.site("b").uses = false;
    assert_eq!(world.after(1), Phase::AwaitingApproval, "an algorithm that is being recreated approves nothing");
    world.site("a").member.labels.clear();
    assert_eq!((world.rotate(), world.after(999), world.assigned()), (Phase::Halted, Phase::Halted, vec![2, 1]));
    world.join("c", "canary");
    assert_eq!((world.after(1), world.assigned()), (Phase::Progressing, vec![2, 1, 3]));
}

#[test]
fn undo_goes_to_the_last_complete_revision_and_history_keeps_what_is_held() {
    let mut world = World::new(json!({"history": 3}));
    world.site("b").hindrance = Some("offline");
    for _ in 0..4 {
        world.rotate();
        world.deliver();
    }
    for (value, refusal) in
        [("5/2", "no revision 2"), ("5/5", "not earlier"), ("4", "the newest is 5"), ("x", "cannot be read")]
    {
        assert_eq!(world.ask("undo", value), Phase::Progressing);
        assert!(world.rollout.refused.as_ref().unwrap().contains(refusal), "{:?}", world.rollout.refused);
    }
    assert_eq!(
        (world.ask("undo", "5"), world.ask("promote", "5/full"), world.assigned()),
        (Phase::Undone, Phase::Undone, vec![4, 4])
    );
    let complete = Outcome::Complete;
    assert_eq!(world.outcomes(), [(1, complete), (3, complete), (4, complete), (5, Outcome::Undone)]);
}

#[test]
fn a_rollout_that_is_lost_with_the_index_moves_no_shard() {
    let mut world = World::new(careful());
    world.rotate();
    world.rollout = recover(None, world.records.clone());
    assert_eq!((world.after(1), world.assigned()), (Phase::Halted, vec![0, 0]));
    assert_eq!((world.ask("undo", "2/1"), world.assigned()), (Phase::Undone, vec![1, 1]));
}

#[test]
fn a_policy_that_cannot_be_used_names_the_cause() {
    let selector = json!({"matchExpressions": [{"key": "tier", "operator": "Is"}]});
    for (spec, cause) in [
        (json!({"stages": [{"name": "a", "shardSelector": selector}]}), "shardSelector of stage a"),
        (json!({"stages": [{"name": "a", "soak": "soon"}]}), "soak of stage a"),
        (json!({"stages": [{"name": "a", "soak": "2h"}], "deadline": "1h"}), "raise the deadline"),
        (json!({"stages": [{"name": "a"}, {"name": "b", "approval": true}]}), "leaves no shard for b"),
        (json!({"stages": [tier("a", json!({})), tier("a", json!({}))]}), "two stages are named a"),
    ] {
        assert!(policy(spec).unwrap_err().contains(cause), "{cause}");
    }
}

/// Judges by what shards held and what people asked for, and by nothing that the machine notes of its stages.
#[test]
fn no_shard_gets_a_revision_before_its_stage_and_none_loses_its_own() {
    let (mut completed, mut undone) = (0, 0);
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let stages = [tier("canary", json!({"soak": "10s", "jobs": {}})), json!({"name": "rest", "approval": true})];
        let spec =
            json!({"stages": stages, "deadline": "90s", "history": 2, "onFailure": rng.choice(["Halt", "Undo"])});
        let mut world = World::new(spec.clone());
        // By revision: since when a canary has held it, and how often it was promoted.
        let (mut tried, mut promoted) = (BTreeMap::from([(1, -10)]), BTreeMap::from([(1, 2)]));
        let (mut backup, mut forced) = (None, BTreeSet::new());
        for turn in 0..120 {
            let before: BTreeMap<_, _> = world.sites.iter().map(|(name, it)| (name.clone(), world.due(it))).collect();
            let (name, newest) = (rng.choice(before.keys()).unwrap().clone(), world.rollout.assignment.newest);
            let (floor, mut may_go_back) = (world.rollout.assignment.floor, false);
            match rng.u8(..24) {
                0 | 1 => _ = world.rotate(),
                2..8 => _ = world.deliver(),
                8..12 => _ = world.after(rng.i64(0..20)),
                12..15 => {
                    *promoted.entry(newest).or_default() += 1;
                    world.ask("promote", &newest.to_string());
                }
                15 => _ = world.ask(rng.choice(["promote", "undo"]).unwrap(), &(newest - 1).to_string()),
                16 if rng.bool() => _ = world.ask("undo", &newest.to_string()),
                16 => {
                    forced.insert(newest);
                    world.ask("promote", &format!("{newest}/full"));
                }
                17 => _ = world.finish_job(&name, rng.u8(..4) == 0),
                18 => world.site(&name).hindrance = rng.choice([None, None, Some("offline")]).unwrap(),
                19 if name != "a" && name != "b" => {
                    world.site(&name).member.labels = tags(&[("tier", rng.choice(["canary", "main"]).unwrap())])
                }
                19 => world.join(&format!("c{turn}"), rng.choice(["canary", "main"]).unwrap()),
                20 => world.policy = if rng.u8(..3) == 0 { Err("deleted".into()) } else { policy(spec.clone()) },
                21 => world.rollout = recover(Some(&world.rollout.assignment), world.records.clone()),
                22 => backup = Some((world.rollout.clone(), world.records.clone())),
                _ => {
                    let Some(restored) = backup.take() else { continue };
                    ((world.rollout, world.records), may_go_back) = (restored, true);
                }
            }
            world.run(None, None);
            let Assignment { phase, .. } = world.rollout.assignment;
            let is_canary = |site: &Site| site.member.labels["tier"] == "canary";
            for holding in world.sites.values().filter(|site| is_canary(site)).filter_map(|it| it.holding.as_ref()) {
                tried.entry(holding.revision).or_insert(world.now);
            }
            for (name, site) in &world.sites {
                let (was, due) = (before.get(name).copied().flatten(), world.due(site).expect("a revision"));
                assert!(world.records.iter().any(|record| record.revision == due), "seed {seed}: {name} lost {due}");
                assert!(was <= Some(due) || phase == Phase::Undone || may_go_back, "seed {seed}: {name} went back");
                let has_soaked = tried.get(&due).is_some_and(|since| world.now - since >= 10);
                let gates = promoted.get(&due).copied().unwrap_or(0) + i32::from(has_soaked);
                let is_due = is_canary(site) || gates >= 2 || forced.contains(&due);
                assert!(was == Some(due) || is_due || may_go_back, "seed {seed}: {name} got {due} early");
            }
            completed += usize::from(world.rollout.assignment.floor > floor);
            undone += usize::from(phase == Phase::Undone);
        }
    }
    assert!(completed > 100 && undone > 100, "{completed} completed, {undone} undone");
}

#[test]
fn an_algorithm_that_is_away_for_a_moment_lets_nothing_through() {
    let mut world = World::new(careful());
    world.sites.values_mut().for_each(|site| site.uses = false);
    assert_eq!(
        (world.rotate(), world.after(30), world.assigned()),
        (Phase::Progressing, Phase::Progressing, vec![2, 1])
    );
    assert!(world.rollout.message.contains("a (nothing uses its copy)"), "{}", world.rollout.message);
    world.sites.values_mut().for_each(|site| site.holding = None);
    assert_eq!(world.after(999), Phase::Progressing, "nor once the copies are gone");
    world.sites.values_mut().for_each(|site| site.uses = true);
    assert_eq!((world.deliver(), world.after(9)), (Phase::Progressing, Phase::Progressing), "the soak starts now");
    assert_eq!((world.after(1), world.assigned()), (Phase::AwaitingApproval, vec![2, 1]));

    world.sites.values_mut().for_each(|site| (site.uses, site.holding) = (false, None));
    assert_eq!((world.rotate(), world.assigned()), (Phase::AwaitingApproval, vec![3, 1]));
}

#[test]
fn a_second_bad_revision_does_not_pass_the_canary_that_the_first_broke() {
    let mut world = World::new(careful());
    world.rotate();
    world.site("a").has_failed = true;
    assert_eq!(world.deliver(), Phase::Halted);
    world.rotate();
    assert_eq!((world.deliver(), world.after(10), world.assigned()), (Phase::Halted, Phase::Halted, vec![3, 1]));
}

#[test]
fn a_promote_goes_past_the_stage_that_failed_and_no_other() {
    let mut world = World::new(json!({"stages": [tier("canary", json!({})), tier("main", json!({"soak": "10s"}))]}));
    world.join("c", "last");
    world.rotate();
    world.deliver();
    world.deliver();
    world.site("a").has_failed = true;
    assert_eq!((world.after(1), world.ask("promote", "2")), (Phase::Halted, Phase::Progressing));
    assert_eq!(world.assigned(), [2, 2, 1], "the second stage still soaks");
    world.site("b").has_failed = true;
    assert_eq!(world.after(1), Phase::Halted, "and can still fail");
}

#[test]
fn a_shard_that_is_deleted_and_made_again_does_not_go_back() {
    let mut world = World::new(careful());
    world.rotate();
    world.sites.remove("a");
    world.after(1);
    world.join("a", "main");
    world.site("a").member.uid = "another".into();
    world.after(1);
    assert_eq!(world.assigned(), [2, 1]);
}

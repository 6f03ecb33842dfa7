//! Drives the agent's planner against the real clusters, with every write only imagined.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
};

use futures::{StreamExt, TryStreamExt, stream};
use nexus_shared::{
    api::{Access, Budget, Entry, Ledger, ShardSpec},
    catalog::Member,
    cluster::{self, Collection, Detail, Error, Mode},
    model::{self, Digest, Key, Object, Stream, Tags, Version, names::annotation},
    sync::{self, Action, Pass, Planner, Seen, Settings, Side, Step, Write},
};
use serde_json::{Value, json};

use super::{trial::Trial, unlisted::Unlisted};
use crate::{
    connection::Connection,
    failure::{Doing, Failure, Outcome},
    fleet::{DISCOVERY_AGE, Fleet},
    output, permission,
};

/// Far more than the longest chain of steps that wait for each other.
const MOST_ROUNDS: usize = 20;
const MOST_WARNINGS: usize = 5;

/// The shard as it is supposed to be.
pub struct Premise<'a> {
    pub name: &'a str,
    pub member: Option<&'a Member>,
    pub labels: Tags,
    pub owner: String,
    pub budget: Budget,
    pub ledger: Ledger,
    /// Everything, if empty.
    pub only: BTreeSet<Key>,
    /// No source, nor the Shard or the Fleet, is paused.
    pub resumed: bool,
}

impl Premise<'_> {
    pub fn concerns(&self, key: &Key) -> bool {
        self.only.is_empty() || self.only.contains(key)
    }

    fn suppose(&self, mut object: Object) -> Object {
        if self.resumed {
            object.meta.annotations.retain(|name, _| !name.starts_with(annotation::PAUSED));
            object.meta.annotations.insert(annotation::PAUSED.into(), "false".into());
        }
        object
    }
}

pub struct Change {
    pub key: Key,
    pub action: Action,
    pub before: Option<Object>,
    pub after: Option<Object>,
}

pub struct Rehearsal {
    pub changes: Vec<Change>,
    /// What the agent would report afterwards.
    pub entries: Vec<Entry>,
}

struct Stage<'a> {
    controller: &'a Connection,
    shard: &'a Connection,
    premise: &'a Premise<'a>,
    planner: RefCell<Planner>,
    collections: BTreeMap<Stream, Collection>,
    /// The copies as the imagined writes left them.
    imagined: RefCell<BTreeMap<Key, Option<Object>>>,
    /// The imagined edits of each copy, as one JSON patch of what is really stored.
    patches: RefCell<BTreeMap<Key, Vec<Value>>>,
    version: Cell<u64>,
    changes: RefCell<BTreeMap<Key, Change>>,
    /// Why dry runs could not be made.
    unchecked: RefCell<BTreeSet<String>>,
}

pub async fn run(fleet: &Fleet, shard: &Connection, premise: &Premise<'_>) -> Outcome<Rehearsal> {
    let uid = premise.member.map_or("supposed", |member| &member.uid);
    let epoch = if premise.ledger.shard_uid == uid { premise.ledger.epoch } else { Digest::random() };
    let (name, owner, budget) = (premise.name.to_owned(), premise.owner.clone(), premise.budget);
    // It reads with the caller's rights, whatever the shard's own access is.
    let settings = Settings {
        namespace: fleet.connection.namespace.clone(),
        shard: name,
        shard_uid: uid.into(),
        access: Access::Namespace,
        owner,
        epoch,
        budget,
    };
    let mut stage = Stage {
        controller: &fleet.connection,
        shard,
        premise,
        planner: RefCell::new(Planner::new(settings, premise.ledger.deletions.clone())),
        collections: BTreeMap::new(),
        imagined: RefCell::default(),
        patches: RefCell::default(),
        version: Cell::new(1 << 62),
        changes: RefCell::default(),
        unchecked: RefCell::default(),
    };
    if let Some(member) = premise.member {
        let entries = fleet.view.algorithms.keys().filter_map(|key| fleet.view.any_entry(member, key));
        // With the resyncs that are done, since a new one starts a run again.
        let runs = entries.filter(|entry| entry.run.is_some()).map(|entry| Entry { proof: None, ..entry.clone() });
        stage.planner.get_mut().recall(runs.collect(), &Default::default());
    }
    let mut listed = BTreeSet::new();
    for _ in 0..MOST_ROUNDS {
        if stage.planner.get_mut().awaits_pods_to_remove() {
            stage.planner.get_mut().follow_pods_if_needed(fleet.connection.cluster.now());
        }
        stage.list(&mut listed).await?;
        let keys: BTreeSet<_> = {
            let mut planner = stage.planner.borrow_mut();
            // The lists are fresh, which is what a round of confirmation establishes.
            if let Some(round) = planner.begin_round() {
                planner.end_round(round, Ok(()), fleet.connection.cluster.now());
            }
            planner.take_work().into_iter().map(|work| work.key).filter(|key| premise.concerns(key)).collect()
        };
        stream::iter(keys).map(Ok).try_for_each_concurrent(8, |key| stage.pass(key)).await?;
    }
    for why in stage.unchecked.borrow().iter().take(MOST_WARNINGS) {
        output::warn(&format!("the shard's defaults and refusals are not all shown: {why}"));
    }
    let (entries, _) = stage.planner.borrow_mut().take_report(fleet.connection.cluster.now());
    let entries = entries.into_iter().filter_map(|(_, entry)| entry).filter(Entry::has_state).collect();
    Ok(Rehearsal { changes: stage.changes.into_inner().into_values().collect(), entries })
}

impl Stage<'_> {
    async fn list(&mut self, listed: &mut BTreeSet<Stream>) -> Outcome {
        let (premise, planner, now) = (self.premise, self.planner.get_mut(), self.controller.cluster.now());
        while let Some(stream) = planner.streams().into_iter().find(|stream| listed.insert(stream.clone())) {
            let side = if stream.is_in_shard() { self.shard } else { self.controller };
            let target = cluster::target(&side.cluster, &side.namespace, &stream, planner.topology());
            let profiles = planner.topology().fleet.profiles.clone();
            let seen = |object| Seen::new(&stream, object, &premise.owner, &profiles);
            let mut annotations = Tags::new();
            let is_supposed = |object: &Object| stream == Stream::Shards && object.meta.name == premise.name;
            let found = target.list(DISCOVERY_AGE, |object| {
                let object = if stream.is_in_shard() { object } else { premise.suppose(object) };
                if is_supposed(&object) { Err(object.meta.annotations) } else { Ok(seen(object)) }
            });
            let mut items = match found.await {
                Ok((collection, items, _)) => {
                    self.collections.insert(stream.clone(), collection);
                    items.into_iter().filter_map(|item| item.map_err(|own| annotations = own).ok()).collect()
                }
                Err(outage) => {
                    let has_sources =
                        stream.kind().is_some_and(|kind| self.collections.contains_key(&Stream::Sources(kind.clone())));
                    match Unlisted::of(&stream, outage, premise.member.is_some(), has_sources) {
                        Unlisted::Empty(note) => {
                            note.iter().for_each(|note| output::note(note));
                            Vec::new()
                        }
                        Unlisted::Lost(outage) => {
                            planner.lose(&stream, outage, now);
                            continue;
                        }
                        Unlisted::Fatal(why) => {
                            return Err(Failure::Error(format!(
                                "cannot list {stream}: {why}; check your access to {}",
                                side.place
                            )));
                        }
                    }
                }
            };
            if stream == Stream::Shards {
                let spec = ShardSpec {
                    access: Access::Namespace,
                    ..premise.member.map(|member| member.spec.clone()).unwrap_or_default()
                };
                let metadata = json!({"name": premise.name, "uid": planner.settings().shard_uid, "labels": premise.labels, "annotations": annotations});
                items.extend(serde_json::from_str(&json!({"metadata": metadata, "spec": spec}).to_string()).map(seen));
            }
            planner.observe(&stream, model::Change::Listed(items, Version::default()), now);
        }
        Ok(())
    }

    async fn pass(&self, key: Key) -> Outcome {
        let now = self.controller.cluster.now();
        let mut pass = self.planner.borrow_mut().begin(key.clone(), sync::Priority::Change);
        let failure = loop {
            let step = self.planner.borrow_mut().next(&mut pass, now);
            match step {
                Step::Rest(_) => break None,
                Step::Read(sides) => {
                    for side in sides {
                        let name = if *side == Side::Source { pass.source_name() } else { &key.name };
                        let object = self.read(&Key::new(key.kind.clone(), name), *side).await?;
                        self.planner.borrow_mut().read(&mut pass, *side, object, now);
                    }
                }
                Step::Write(write, action) => match self.imagine(&pass, *write, action).await? {
                    Ok(stored) => self.planner.borrow_mut().wrote(&mut pass, stored, now),
                    Err(refusal) => break Some(sync::Failure::Error(refusal)),
                },
            }
        };
        self.planner.borrow_mut().end(pass, failure);
        Ok(())
    }

    async fn read(&self, key: &Key, side: Side) -> Outcome<Option<Object>> {
        let (connection, stream) = match side {
            Side::Source => (self.controller, Stream::Sources(key.kind.clone())),
            Side::Copy => (self.shard, Stream::Copies(key.kind.clone())),
        };
        if let Some(imagined) = self.imagined.borrow().get(key).filter(|_| side == Side::Copy) {
            return Ok(imagined.clone());
        }
        let Some(collection) = self.collections.get(&stream) else { return Ok(None) };
        let object = connection.cluster.get(collection, &key.name, Detail::Whole).await;
        let object = object.doing(format_args!("read {key} in {}", connection.place))?;
        Ok(object.map(|object| if side == Side::Source { self.premise.suppose(object) } else { object }))
    }

    /// The inner error is the shard's refusal.
    async fn imagine(&self, pass: &Pass, write: Write, action: Action) -> Outcome<Result<Option<Object>, String>> {
        let key = pass.key();
        let before = if matches!(write, Write::Create(_)) { None } else { self.read(key, Side::Copy).await? };
        let mut patch = Vec::new();
        if let Write::Edit(edit) = &write {
            patch = self.patches.borrow().get(key).cloned().unwrap_or_default();
            // Only the first edit names a version that the shard knows.
            let (is_first, steps) = (patch.is_empty(), json!(edit.json_patch()));
            let steps = steps.as_array().into_iter().flatten().cloned();
            patch.extend(steps.filter(|step| is_first || step["path"] != "/metadata/resourceVersion"));
        }
        let tried = self.dry_run(key, &write, &patch, action).await;
        if let Trial::Void(Some(why)) = &tried {
            self.unchecked.borrow_mut().insert(why.clone());
        }
        let mut after = match (tried, write) {
            (Trial::Refused(refusal), _) => return Ok(Err(refusal)),
            (Trial::Accepted(defaulted), _) => Some(*defaulted),
            (_, Write::Create(new) | Write::Replace { new, .. }) => Some(new),
            (_, Write::Edit(edit)) => before.clone().map(|before| edit.applied_to(before)),
            (_, Write::Delete { .. }) => None,
        };
        if let Some(after) = &mut after {
            after.meta.resource_version = Version(self.version.replace(self.version.get() + 1));
            if after.meta.uid.is_empty() {
                after.meta.uid = after.meta.resource_version.to_string();
            }
        }
        self.patches.borrow_mut().insert(key.clone(), patch);
        self.imagined.borrow_mut().insert(key.clone(), after.clone());
        let mut change = Change { key: key.clone(), action, before, after: after.clone() };
        // The end of a run and the creation of the next are one replacement.
        if let Some(ended) =
            self.changes.borrow().get(key).filter(|it| it.action == Action::Replace && it.after.is_none())
        {
            (change.action, change.before) = (Action::Replace, ended.before.clone());
        }
        if change.matters() {
            self.changes.borrow_mut().insert(key.clone(), change);
        }
        Ok(Ok(after))
    }

    /// Lets the shard apply its defaults and checks. A dependency that it does not have is not sent to it.
    async fn dry_run(&self, key: &Key, write: &Write, patch: &[Value], action: Action) -> Trial {
        let Some(copies) = self.collections.get(&Stream::Copies(key.kind.clone())) else { return Trial::Void(None) };
        let cluster = &self.shard.cluster;
        let (verb, name, answer) = match write {
            Write::Create(new) if !key.kind.is_dependency() => {
                let manifest = new.manifest(&copies.resource.api_version, &copies.resource.kind);
                ("create", "", cluster.create(copies, &manifest, Mode::DryRun).await)
            }
            Write::Edit(_) if action == Action::Update => {
                ("patch", &*key.name, cluster.json_patch(copies, &key.name, &patch, Mode::DryRun).await)
            }
            _ => return Trial::Void(None),
        };
        let may = match answer {
            Err(Error::Forbidden(_)) => permission::may(self.shard, None, verb, copies, name).await.ok(),
            _ => None,
        };
        Trial::of(answer, &format!("{verb} {}", copies.resource.plural), may)
    }
}

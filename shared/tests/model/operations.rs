//! What users, other tools and faults do to the two clusters and the agent.

use std::{rc::Rc, time::Duration};

use nexus_shared::{
    model::{
        Object, OwnerReference, Tags,
        key::{Key, Kind},
        names::{DEFAULT_OWNER, FLEET, NCC, NEXUS_API_VERSION, annotation, label},
        stream::Stream,
    },
    sync::Side,
};
use serde_json::{Value, json, value::to_raw_value};

use crate::{
    cluster::{Stored, body, content},
    driver::Model,
    facts::*,
    invariants,
    world::{SHARD, stream, written_by},
};

/// A key, such as `mla/a`.
pub type Name = &'static str;
/// Dependencies, and whether each is optional.
pub type Uses = Vec<(Name, bool)>;

pub fn key(name: &str) -> Key {
    name.parse().unwrap()
}

#[derive(Clone, Copy, Debug)]
pub enum Flavour {
    Plain,
    Retyped,
    Immutable,
    /// With the key that an algorithm may require.
    Extra,
    Rejected,
}

#[derive(Clone, Copy, Debug)]
pub enum Scope {
    Item(Name),
    Shard,
    Fleet,
}

#[derive(Clone, Copy, Debug)]
pub enum Pause {
    Off,
    On,
    Seconds(u64),
    Unreadable,
}

#[derive(Clone, Copy, Debug)]
pub enum Drift {
    Value,
    AddedKey,
    Deleted,
    LocalLabel,
    StrippedLabel,
    /// All labels and annotations go.
    Wiped,
    StrippedOwners,
    OtherOwner,
    Finalizer,
    Status,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Likeness {
    Backup,
    /// Owned by the copy, as an operator makes it.
    Child,
    ChildWithoutAnnotations,
}

/// What happens to the item whose write is on its way.
#[derive(Clone, Copy, Debug)]
pub enum Race {
    Wanted,
    UsedByJob,
    Edited,
    SourceDeleted,
    UserPaused,
    ShardPaused,
    Relisted,
    Crash,
}

#[derive(Clone, Debug)]
pub enum Operation {
    Algorithm(Name, Uses),
    RejectedAlgorithm(Name),
    /// A new version of the algorithm, which requires the extra key of this Secret.
    Reading(Name, Name),
    Dependency(Name, Flavour),
    Delete(Name),
    /// Brings back the last deleted source, or else the last version, under a new UID.
    Recreate(Name),
    /// Does nothing unless a write is on its way.
    Race(Race),
    Team(Name, bool),
    Niche(Name, bool),
    Annotate(Name, &'static str, Option<&'static str>),
    Pause(Scope, Pause),
    Resync(Scope),
    /// The empty one takes the label off.
    Region(&'static str),
    DeclineNiche(bool),
    Prune,
    Drift(Name, Drift),
    Foreign(Name, Uses),
    /// The second is made on the shard with the labels of the copy of the first.
    Lookalike(Name, Name, Likeness),
    /// NCC, running in the agent's stead, leaves this algorithm and its dependencies.
    Ncc(Name, Uses),
    Job(Name, Uses),
    FinishJob(Name),
    Pod(Uses),
    FinishPod,
    Backup,
    Restore,
    DeleteNamespace,
    Crd(bool),
    /// Deleted and installed again before anything notices.
    RecreateCrd,
    Coordinator(bool),
    Outage(usize),
    Relist(usize),
    Crash,
    Wait(u64),
    /// Ends every passing fault, lets the agent come to rest, and checks the result.
    Rest,
}

pub fn spec(tag: &str, uses: &[(&str, bool)]) -> Value {
    let source = |(name, optional): &(&str, bool)| {
        let key = key(name);
        let field = if key.kind == Kind::Secret { "secretRef" } else { "configMapRef" };
        json!({field: {"name": &*key.name, "optional": optional}})
    };
    json!({"spec": {"envFrom": uses.iter().map(source).collect::<Vec<_>>(), "imageTag": tag}})
}

fn data(key: &Key, serial: u64, flavour: Flavour) -> Value {
    let mut fields = json!({"data": {"value": format!("{SECRET_VALUE}{serial}")}});
    match flavour {
        Flavour::Rejected => fields["data"]["value"] = json!(REJECTED),
        Flavour::Extra => fields["data"][EXTRA] = json!("x"),
        Flavour::Immutable if key.kind == Kind::Secret => fields["immutable"] = json!(true),
        _ => {}
    }
    if key.kind == Kind::Secret {
        fields["type"] = json!(if matches!(flavour, Flavour::Retyped) { "example.com/token" } else { "Opaque" });
    }
    fields
}

fn owner(algorithm: &Key, uid: String) -> OwnerReference {
    let (kind, name) = (algorithm.kind.name().into(), algorithm.name.to_string());
    OwnerReference { api_version: NEXUS_API_VERSION.into(), kind, name, uid, ..OwnerReference::default() }
}

fn set(tags: &mut Tags, name: &str, value: Option<impl ToString>) {
    match value {
        Some(value) => tags.insert(name.into(), value.to_string()),
        None => tags.remove(name),
    };
}

impl Model {
    pub fn apply(&mut self, operation: Operation) {
        self.perform(operation);
        self.record.after_operation(&self.world);
    }

    pub fn apply_all(&mut self, operations: impl IntoIterator<Item = Operation>) {
        operations.into_iter().for_each(|operation| self.apply(operation));
    }

    fn perform(&mut self, operation: Operation) {
        let serial = self.world.fresh();
        let tag = format!("v{serial}");
        match operation {
            Operation::Algorithm(name, uses) => self.define_source(&key(name), &spec(&tag, &uses)),
            Operation::RejectedAlgorithm(name) => self.define_source(&key(name), &spec(REJECTED, &[])),
            Operation::Reading(name, secret) => {
                let mut fields = spec(&tag, &[(secret, false)]);
                fields["spec"]["env"] =
                    json!([{"valueFrom": {"secretKeyRef": {"name": &*key(secret).name, "key": EXTRA}}}]);
                self.define_source(&key(name), &fields);
            }
            Operation::Lookalike(of, name, likeness) => self.imitate(&key(of), &key(name), likeness, serial),
            Operation::Dependency(name, flavour) => {
                self.world.origins.insert(serial, key(name));
                self.define_source(&key(name), &data(&key(name), serial, flavour));
            }
            Operation::Delete(name) => _ = self.world.delete(&stream(Side::Source, &key(name)), &key(name).name),
            Operation::Recreate(name) => self.recreate(&key(name)),
            Operation::Race(race) => self.race(race, &tag),
            Operation::Team(name, on) => self.edit(Scope::Item(name), |source| {
                set(&mut source.meta.labels, TEAM, on.then_some(&tag));
                set(&mut source.meta.annotations, TEAM, on.then_some(&tag));
            }),
            Operation::Niche(name, on) => {
                self.edit(Scope::Item(name), |source| set(&mut source.meta.labels, NICHE, on.then_some("yes")));
            }
            Operation::Annotate(name, annotation, value) => self.annotate(Scope::Item(name), annotation, value),
            Operation::Pause(scope, pause) => self.pause(scope, pause),
            Operation::Resync(scope) => self.annotate(scope, annotation::RESYNC, Some(&tag)),
            Operation::Region(region) => {
                self.edit(Scope::Shard, |s| set(&mut s.meta.labels, "region", Some(region).filter(|it| !it.is_empty())))
            }
            Operation::DeclineNiche(on) => {
                let selector = on.then(|| json!({"matchExpressions": [{"key": NICHE, "operator": "DoesNotExist"}]}));
                let fields = json!({"spec": {"access": self.world.access, "selector": selector}});
                self.world.define(&Stream::Shards, SHARD, &fields);
            }
            Operation::Prune => {
                let ids: Vec<_> = self.entries.values().filter_map(|entry| Some(entry.hold?.to_string())).collect();
                self.annotate(Scope::Shard, annotation::PRUNE, Some(&ids.join(",")));
            }
            Operation::Drift(name, drift) => self.drift(&key(name), drift, &tag),
            Operation::Foreign(name, uses) => _ = self.plant(&key(name), &uses, Object::default()),
            Operation::Ncc(name, uses) => self.run_ncc(&key(name), &uses),
            Operation::Job(name, uses) => self.start_job(name, &spec(&tag, &uses)),
            Operation::FinishJob(name) => self.world.edit(&Stream::Jobs, name, |job| {
                job.status = to_raw_value(&json!({"conditions": [{"type": "Complete", "status": "True"}]})).ok();
            }),
            Operation::Pod(uses) => {
                self.world.delete(&Stream::Pods, "pod");
                self.world.define(&Stream::Pods, "pod", &spec(&tag, &uses));
            }
            Operation::FinishPod => {
                self.world
                    .edit(&Stream::Pods, "pod", |pod| pod.status = to_raw_value(&json!({"phase": "Failed"})).ok());
            }
            Operation::Backup if self.world.terminating => {}
            Operation::Backup => self.world.backup = self.world.controller.clone(),
            Operation::Restore => {
                self.world.restore();
                self.record.restored();
                self.restart();
            }
            Operation::DeleteNamespace => {
                self.world.terminating = true;
                self.delete_sources(self.world.algorithms().into_iter().chain(self.world.dependencies()));
            }
            Operation::Crd(installed) => {
                self.world.definition += u64::from(installed && !self.world.has_crd);
                self.world.has_crd = installed;
                let is_here = |key: &Key| {
                    place(self.world.get(Side::Source, key).as_deref(), &self.world.member()) == Place::Here
                };
                self.record
                    .lost_with_crd
                    .extend(self.world.algorithms().into_iter().filter(|key| !installed && is_here(key)));
                self.delete_sources(self.world.algorithms().into_iter().filter(|_| !installed));
            }
            Operation::RecreateCrd => self.apply_all([Operation::Crd(false), Operation::Crd(true)]),
            Operation::Coordinator(present) => self.world.has_coordinator = present,
            Operation::Outage(index) => self.lose(&self.nth_stream(index)),
            Operation::Relist(index) => self.agent.feeds.get_mut(&self.nth_stream(index)).unwrap().relist(),
            Operation::Crash => self.restart(),
            Operation::Wait(seconds) => self.wait(Duration::from_secs(seconds)),
            Operation::Rest => {
                self.heal();
                self.settle();
                invariants::check_rest(self);
            }
        }
    }

    fn nth_stream(&self, index: usize) -> Stream {
        let unused = |stream: &&Stream| matches!(stream.kind(), Some(Kind::Template | Kind::Workgroup));
        self.agent.feeds.keys().filter(|stream| !unused(stream)).cycle().nth(index).unwrap().clone()
    }

    pub fn heal(&mut self) {
        if self.world.terminating {
            self.apply(Operation::Restore);
        }
        self.world.has_coordinator = true;
        self.agent.late.clear();
        for key in self.world.algorithms().into_iter().chain(self.world.dependencies()) {
            self.world.edit(&stream(Side::Copy, &key), &key.name, |copy| copy.meta.finalizers.clear());
        }
    }

    fn accepts_source(&self, key: &Key) -> bool {
        !self.world.terminating && (self.world.has_crd || key.kind != Kind::Mla)
    }

    pub fn define_source(&mut self, key: &Key, fields: &Value) {
        if self.accepts_source(key) {
            self.world.define(&stream(Side::Source, key), &key.name, fields);
        }
    }

    fn delete_sources(&mut self, keys: impl Iterator<Item = Key>) {
        keys.for_each(|key| _ = self.world.delete(&stream(Side::Source, &key), &key.name));
    }

    fn recreate(&mut self, key: &Key) {
        let stream = stream(Side::Source, key);
        let last = self.world.controller.since(&stream, &key.name, 0).into_iter().flatten().next_back();
        if let Some(last) = last.filter(|_| self.accepts_source(key)) {
            self.world.delete(&stream, &key.name);
            self.world.bring_back(&stream, &last, false);
        }
    }

    fn race(&mut self, race: Race, tag: &str) {
        let Some(worker) = self.agent.workers.iter().find(|worker| worker.sending().is_some()) else { return };
        let written = worker.key().clone();
        let user = spec(tag, &[(&written.to_string(), false)]);
        let uses_it =
            |key: &Key| *key == written || self.world.get(Side::Copy, key).is_some_and(|copy| copy.refers_to(&written));
        match (race, written.kind.is_dependency()) {
            (Race::Wanted, true) => self.define_source(&key("mla/c"), &user),
            (Race::Wanted, false) => self.recreate(&written),
            (Race::UsedByJob, true) => self.start_job("racing", &user),
            (Race::UsedByJob, false) => self.drift(&written, Drift::Status, tag),
            (Race::Edited, _) => self.drift(&written, Drift::LocalLabel, tag),
            (Race::SourceDeleted, _) => self.delete_sources(std::iter::once(written)),
            (Race::UserPaused, _) => {
                let Some(user) = self.world.algorithms().into_iter().find(uses_it) else { return };
                let pause = |source: &mut Object| set(&mut source.meta.annotations, annotation::PAUSED, Some("true"));
                self.world.edit(&stream(Side::Source, &user), &user.name, pause);
            }
            (Race::ShardPaused, _) => self.pause(Scope::Shard, Pause::Seconds(20)),
            (Race::Relisted, _) => {
                let stream = stream(Side::Copy, &written);
                self.agent.feeds.get_mut(&stream).unwrap().relist();
                self.deliver(&stream);
            }
            (Race::Crash, _) => self.restart(),
        }
    }

    fn start_job(&mut self, name: &str, fields: &Value) {
        self.world.delete(&Stream::Jobs, name);
        self.world.define(&Stream::Jobs, name, fields);
    }

    fn edit(&mut self, scope: Scope, change: impl FnOnce(&mut Object)) {
        match scope {
            Scope::Item(name) => self.world.edit(&stream(Side::Source, &key(name)), &key(name).name, change),
            Scope::Shard => self.world.edit(&Stream::Shards, SHARD, change),
            Scope::Fleet => self.world.edit(&Stream::Fleet, FLEET, change),
        }
    }

    fn annotate(&mut self, scope: Scope, name: &str, value: Option<&str>) {
        self.edit(scope, |object| set(&mut object.meta.annotations, name, value));
    }

    fn pause(&mut self, scope: Scope, pause: Pause) {
        let (paused, until) = match pause {
            Pause::Off if matches!(scope, Scope::Item(name) if key(name).kind.is_dependency()) => (Some("false"), None),
            Pause::Off => (None, None),
            Pause::On => (Some("true"), None),
            Pause::Seconds(seconds) => (Some("true"), Some(self.world.now + Duration::from_secs(seconds))),
            Pause::Unreadable => (Some(UNREADABLE), None),
        };
        self.edit(scope, |object| {
            set(&mut object.meta.annotations, annotation::PAUSED, paused);
            set(&mut object.meta.annotations, annotation::PAUSED_UNTIL, until);
        });
    }

    fn drift(&mut self, key: &Key, drift: Drift, tag: &str) {
        let stream = stream(Side::Copy, key);
        let Some(copy) = self.world.get(Side::Copy, key) else { return };
        let (field, value) = if key.kind.is_dependency() { ("data", "value") } else { ("spec", "imageTag") };
        let set_field = |copy: &mut Object, name: &str| {
            let mut fields = body(&copy.content);
            fields[field][name] = json!(format!("drift-{tag}"));
            copy.content = content(&fields);
        };
        match drift {
            Drift::Deleted => return drop(self.world.delete(&stream, &key.name)),
            Drift::Value | Drift::AddedKey if copy.essence["immutable"] == true => return,
            Drift::Wiped | Drift::StrippedLabel if has_our_labels(&copy) && !has_marks(&copy) => return,
            Drift::Wiped if is_ours(&copy) => _ = self.record.wiped.insert(copy.meta.uid.clone()),
            Drift::Wiped | Drift::StrippedLabel if !is_ours(&copy) => return,
            _ => {}
        }
        self.world.edit(&stream, &key.name, |copy| match drift {
            Drift::Value => set_field(copy, value),
            Drift::AddedKey => set_field(copy, "added"),
            Drift::LocalLabel => set(&mut copy.meta.labels, LOCAL, Some(tag)),
            Drift::StrippedLabel => _ = copy.meta.labels.remove(label::APP),
            Drift::Wiped => (copy.meta.labels, copy.meta.annotations) = Default::default(),
            Drift::StrippedOwners => copy.meta.owner_references.retain(|owner| owner.controller == Some(true)),
            Drift::OtherOwner => set(&mut copy.meta.labels, label::OWNER, Some("another-controller")),
            Drift::Finalizer => copy.meta.finalizers = vec!["example.com/keep".into()],
            Drift::Status if !key.kind.is_dependency() => copy.status = to_raw_value(tag).ok(),
            Drift::Status | Drift::Deleted => {}
        });
    }

    /// Creates an object on the shard unless the name is taken, and returns its UID.
    fn plant(&mut self, key: &Key, uses: &Uses, mut object: Object) -> Option<String> {
        if self.world.get(Side::Copy, key).is_some() {
            return None;
        }
        let fields = if key.kind.is_dependency() { data(key, 0, Flavour::Plain) } else { spec("planted", uses) };
        object.meta.name = key.name.to_string();
        object.content = content(&fields);
        Some(self.world.put(&stream(Side::Copy, key), object).meta.uid.clone())
    }

    fn imitate(&mut self, of: &Key, key: &Key, likeness: Likeness, serial: u64) {
        let is_named =
            |copy: &Rc<Stored>| copy.meta.annotation(annotation::MARKS).is_some_and(|it| it.contains(&of.to_string()));
        let Some(copy) = self.world.get(Side::Copy, of).filter(|copy| is_ours(copy)).filter(is_named) else { return };
        let mut object = written_by(Object::default(), "other");
        (object.meta.uid, object.meta.labels) = (format!("{LOOKALIKE}-{serial}"), copy.meta.labels.clone());
        object.meta.labels.retain(|name, _| name != TEAM);
        if likeness != Likeness::ChildWithoutAnnotations {
            set(&mut object.meta.annotations, annotation::MARKS, copy.meta.annotation(annotation::MARKS));
        }
        if likeness != Likeness::Backup {
            object.meta.owner_references =
                vec![OwnerReference { controller: Some(true), ..owner(of, copy.meta.uid.clone()) }];
        }
        self.plant(key, &Vec::new(), object);
    }

    fn run_ncc(&mut self, algorithm: &Key, uses: &Uses) {
        let mut labelled = written_by(Object::default(), NCC);
        labelled.meta.labels = [(label::APP.into(), NCC.into()), (label::OWNER.into(), DEFAULT_OWNER.into())].into();
        let uid = self.plant(algorithm, uses, labelled.clone());
        labelled.meta.owner_references.extend(uid.map(|uid| owner(algorithm, uid)));
        uses.iter().for_each(|(name, _)| _ = self.plant(&key(name), uses, labelled.clone()));
        self.restart();
    }
}

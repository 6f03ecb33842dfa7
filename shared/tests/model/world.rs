//! Everything around the agent: both API servers' rules, the garbage collector and the coordinator.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use jiff::Timestamp;
use nexus_shared::desired::Guard;
use nexus_shared::{
    api::{Access, DependencyIndexSpec, GRANTS_INDEX, index_name},
    fleet::{Grants, Seen, View},
    model::{
        Change, Digest, Manager, Object, Stream, Tags, Version,
        key::{Key, Kind},
        names::{AGENT_MANAGER, FLEET, annotation},
    },
    sync::{Failure, Side, Write},
};
use serde_json::{Value, json};

use crate::{
    cluster::{ASSIGNED, Cluster, DEFAULTED, State, Stored, body, content, managed_content, patched},
    facts::{Place, is_exported, is_rejected, must_be_replaced, place},
};

pub const SHARD: &str = "here";

pub fn stream(side: Side, key: &Key) -> Stream {
    match side {
        Side::Source => Stream::Sources(key.kind.clone()),
        Side::Copy => Stream::Copies(key.kind.clone()),
    }
}

pub fn custom_kind() -> Kind {
    Kind::of_algorithm("example.com/v1", "Widget")
}

pub fn refusal() -> Failure {
    Failure::Error("denied by a webhook".into())
}

pub fn written_by(mut object: Object, manager: &str) -> Object {
    object.meta.managed_fields.retain(|entry| entry.manager != manager);
    object.meta.managed_fields.push(Manager { manager: manager.into(), time: None });
    object
}

/// The object as the shard stores it after a write of the agent.
pub fn by_agent(object: Object) -> Stored {
    Stored::new(written_by(object, AGENT_MANAGER))
}

pub struct World {
    pub now: Timestamp,
    pub controller: Cluster,
    pub shard: Cluster,
    pub access: Access,
    pub defaulting: bool,
    pub epoch: u64,
    /// Whether the controller cluster has the CRD of `Kind::Mla`.
    pub has_crd: bool,
    /// Stands for its UID.
    pub definition: u64,
    /// Whether the controller cluster's namespace is being deleted.
    pub terminating: bool,
    pub has_coordinator: bool,
    /// The coordinator is the product's own, which knows of variants.
    pub has_routes: bool,
    /// In a run about guards, what was last said of those of `secret/s`. In any other, a source always says it all.
    pub said: Option<Tags>,
    /// The source that was given each content, by its serial.
    pub origins: BTreeMap<u64, Key>,
    pub backup: Cluster,
    pub granted: BTreeSet<Key>,
    /// Of sources, by UID.
    created: BTreeMap<String, Timestamp>,
    serial: u64,
}

impl World {
    pub fn new(access: Access, defaulting: bool) -> Self {
        let mut world = Self {
            now: Timestamp::from_second(1_800_000_000).unwrap(),
            controller: Cluster::default(),
            shard: Cluster::default(),
            access,
            defaulting,
            epoch: 0,
            has_crd: true,
            definition: 0,
            terminating: false,
            has_coordinator: true,
            has_routes: false,
            said: None,
            origins: BTreeMap::new(),
            backup: Cluster::default(),
            granted: BTreeSet::new(),
            created: BTreeMap::new(),
            serial: 0,
        };
        world.define(&Stream::Fleet, FLEET, &json!({"spec": {}}));
        world.edit(&Stream::Fleet, FLEET, |fleet| {
            fleet.meta.annotations.insert(annotation::ACCEPT_OLDER.into(), "2100-01-01T00:00:00Z".into());
        });
        for (name, region) in [(SHARD, "eu"), ("other-eu", "eu"), ("other-us", "us")] {
            world.define(&Stream::Shards, name, &json!({"spec": {"access": access}}));
            world.edit(&Stream::Shards, name, |shard| _ = shard.meta.labels.insert("region".into(), region.into()));
        }
        world.backup = world.controller.clone();
        world
    }

    /// A number that was never used before, not even before a restore.
    pub fn fresh(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn cluster(&self, stream: &Stream) -> &Cluster {
        if stream.is_in_shard() { &self.shard } else { &self.controller }
    }

    pub fn get(&self, side: Side, key: &Key) -> State {
        let stream = stream(side, key);
        self.cluster(&stream).get(&stream, &key.name)
    }

    pub fn member(&self) -> Rc<Stored> {
        self.controller.get(&Stream::Shards, SHARD).unwrap()
    }

    /// Every key of these kinds that either cluster ever had.
    fn keys(&self, kinds: [Kind; 2]) -> BTreeSet<Key> {
        let mut keys = BTreeSet::new();
        for kind in kinds {
            let sources = self.controller.names(&Stream::Sources(kind.clone()));
            let names = sources.chain(self.shard.names(&Stream::Copies(kind.clone())));
            keys.extend(names.map(|name| Key::new(kind.clone(), name)));
        }
        keys
    }

    pub fn algorithms(&self) -> BTreeSet<Key> {
        self.keys([Kind::Mla, custom_kind()])
    }

    pub fn dependencies(&self) -> BTreeSet<Key> {
        self.keys(Kind::DEPENDENCIES)
    }

    pub fn put(&mut self, stream: &Stream, mut object: Object) -> Rc<Stored> {
        if object.meta.uid.is_empty() {
            object.meta.uid = format!("uid-{}", self.fresh());
        }
        if !stream.is_in_shard() {
            return self.controller.put(stream, object);
        }
        if self.defaulting && stream.kind().is_some_and(|kind| *kind != Kind::Secret) {
            let mut fields = body(&object.content);
            let field = if stream.kind() == Some(&Kind::ConfigMap) { "data" } else { "spec" };
            fields[field][DEFAULTED] = json!("yes");
            if self.shard.get(stream, &object.meta.name).is_none() {
                fields[field][ASSIGNED] = json!(object.meta.uid);
            }
            object.content = managed_content(&fields);
        }
        self.shard.put(stream, object)
    }

    /// Sets an object's content, and creates the object if need be.
    pub fn define(&mut self, stream: &Stream, name: &str, fields: &Value) {
        let old = self.cluster(stream).get(stream, name);
        let mut object = old.as_ref().map_or_else(|| Object::named(name), |old| old.object());
        object.content = content(fields);
        if !stream.is_in_shard() && stream.kind().is_some_and(Kind::is_dependency) {
            if old.is_none() && self.said.is_none() {
                let released = [(Guard::Export.annotation(), "true"), (annotation::PAUSED, "false")];
                object.meta.annotations.extend(released.map(|(name, value)| (name.into(), value.into())));
            }
            let created = old.map_or(self.second(), |old| self.created[&old.meta.uid]);
            object.meta.managed_fields = vec![Manager { manager: "owner".into(), time: Some(self.second()) }];
            return self.put_source(stream, object, created);
        }
        self.put(stream, object);
    }

    /// An API server's times have whole seconds.
    fn second(&self) -> Timestamp {
        Timestamp::from_second(self.now.as_second()).unwrap()
    }

    fn put_source(&mut self, stream: &Stream, mut object: Object, created: Timestamp) {
        let mut whole = body(&object.content);
        whole["metadata"] = json!({"creationTimestamp": created});
        object.content = content(&whole);
        let uid = self.put(stream, object).meta.uid.clone();
        self.created.insert(uid, created);
    }

    /// Creates an object again under a new UID, as a restore does unless its name is taken.
    pub fn bring_back(&mut self, stream: &Stream, old: &Stored, keeps_times: bool) {
        let (mut object, now) = (old.object(), self.second());
        object.meta.uid.clear();
        object.meta.managed_fields.iter_mut().filter(|_| !keeps_times).for_each(|manager| manager.time = Some(now));
        if self.controller.get(stream, &old.meta.name).is_none() {
            self.put_source(stream, object, now);
        }
    }

    pub fn edit(&mut self, stream: &Stream, name: &str, change: impl FnOnce(&mut Object)) {
        let Some(mut object) = self.cluster(stream).get(stream, name).map(|old| old.object()) else { return };
        change(&mut object);
        if object.meta.deletion_timestamp.is_some() && object.meta.finalizers.is_empty() {
            self.shard.remove(stream, name);
        } else {
            self.put(stream, object);
        }
    }

    /// Returns the object if a finalizer keeps it.
    pub fn delete(&mut self, stream: &Stream, name: &str) -> State {
        let now = self.now;
        if stream.is_in_shard() {
            self.edit(stream, name, |object| _ = object.meta.deletion_timestamp.get_or_insert(now));
        } else {
            self.controller.remove(stream, name);
        }
        self.cluster(stream).get(stream, name)
    }

    pub fn restore(&mut self) {
        self.controller = self.backup.clone();
        self.epoch += 1;
        (self.has_crd, self.terminating) = (true, false);
    }

    pub fn read(&self, side: Side, key: &Key) -> Result<State, Failure> {
        let guarded = side == Side::Source && key.kind.is_dependency() && self.access == Access::Referenced;
        if guarded && !self.granted.contains(key) {
            Err(Failure::Ungranted)
        } else if side == Side::Source && key.kind == Kind::Mla && !self.has_crd {
            Err(Failure::Error("404 page not found".into()))
        } else {
            Ok(self.get(side, key))
        }
    }

    /// One request. Of a `Replace` that is the dry run and the delete; the create is the caller's next request.
    pub fn write(&mut self, key: &Key, write: &Write) -> Result<State, Failure> {
        let (stream, stored) = (stream(Side::Copy, key), self.get(Side::Copy, key));
        let as_observed = |uid: &str, version: Version| {
            let matches = |old: &Rc<Stored>| (&*old.meta.uid, old.meta.resource_version) == (uid, version);
            stored.clone().filter(matches).ok_or(Failure::Stale)
        };
        let admit = |object: Object| match by_agent(object) {
            new if is_rejected(&new) => Err(refusal()),
            new => Ok(new),
        };
        match write {
            Write::Create(_) if stored.is_some() => Err(Failure::Stale),
            Write::Create(object) => {
                let manifest = serde_json::to_string(&object.manifest("v1", key.kind.name())).unwrap();
                let new = admit(serde_json::from_str(&manifest).unwrap())?;
                Ok(Some(self.put(&stream, new.object())))
            }
            Write::Edit(edit) => {
                let old = as_observed(&edit.uid, edit.resource_version)?;
                let new = admit(patched(&old, edit))?;
                assert_eq!(new.meta.resource_version, old.meta.resource_version, "the patch of {key} names no version");
                let assigned = |it: &Stored| ["spec", "data"].map(|field| body(&it.content)[field][ASSIGNED].clone());
                if assigned(&old) != assigned(&new) || !key.kind.is_dependency() && must_be_replaced(&old, &new) {
                    return Err(refusal());
                }
                assert!(!must_be_replaced(&old, &new), "the API server allows no such update of {key}");
                Ok(Some(self.put(&stream, new.object())))
            }
            Write::Replace { old, new } => {
                admit(new.clone())?;
                as_observed(&old.meta.uid, old.meta.resource_version)?;
                Ok(self.delete(&stream, &key.name))
            }
            Write::Delete { uid, resource_version, .. } => {
                as_observed(uid, *resource_version)?;
                Ok(self.delete(&stream, &key.name))
            }
        }
    }

    /// Deletes the dependencies whose owners are all gone, and takes dead owners off the others.
    pub fn collect_garbage(&mut self) -> usize {
        let copies = self.algorithms().into_iter().filter_map(|key| self.get(Side::Copy, &key));
        let alive: BTreeSet<_> = copies.map(|copy| copy.meta.uid.clone()).collect();
        let mut collected = 0;
        for key in self.dependencies() {
            let Some(copy) = self.get(Side::Copy, &key) else { continue };
            let (stream, owners) = (stream(Side::Copy, &key), &copy.meta.owner_references);
            let living = owners.iter().filter(|owner| alive.contains(&owner.uid)).count();
            if living == 0 && !owners.is_empty() {
                collected += usize::from(self.delete(&stream, &key.name).is_none());
            } else if living < owners.len() {
                self.edit(&stream, &key.name, |copy| copy.meta.owner_references.retain(|o| alive.contains(&o.uid)));
            }
        }
        collected
    }

    fn referenced(&self, by: impl Fn(&Stored) -> bool) -> BTreeSet<Key> {
        let sources = self.algorithms().into_iter().filter_map(|key| self.get(Side::Source, &key));
        sources.filter(|source| by(source)).flat_map(|source| source.uses.clone()).map(|(key, _)| key).collect()
    }

    /// What the coordinator sees.
    pub fn view(&self) -> View {
        let mut view = View::default();
        for stream in view.streams() {
            let objects = self
                .controller
                .list(&stream)
                .iter()
                .map(|it| Seen::new(&stream, it.object(), &Default::default()))
                .collect();
            view.observe(&stream, Change::Listed(objects, Version(self.controller.revision)));
        }
        view
    }

    fn granted_by_route(&self) -> BTreeSet<Key> {
        let grants = Grants::new(&self.view());
        let place = grants.shards().iter().position(|shard| shard == SHARD);
        let rules =
            place.into_iter().flat_map(|place| grants.rules(place).into_values().flatten()).map(|rule| json!(rule));
        let names = rules.flat_map(|rule| rule["resourceNames"].as_array().cloned().unwrap());
        names.map(|name| Key::new(Kind::Secret, name.as_str().unwrap())).collect()
    }

    /// A coordinator does nothing while it lacks a page of the record of guards.
    fn is_coordinated(&self) -> bool {
        self.has_coordinator && (self.said.is_none() || self.view().gap().is_none())
    }

    /// All that a coordinator does, by one that has just started and so remembers nothing.
    pub fn coordinate(&mut self) {
        if self.said.is_some() && self.is_coordinated() {
            let (pages, id) = (Stream::Sources(Kind::ConfigMap), Digest::of(&self.fresh()));
            for write in self.view().record_writes(self.now, || id) {
                let mut page =
                    self.controller.get(&pages, &write.name).map_or(Object::named(&write.name), |it| it.object());
                page.meta.annotations.insert(annotation::GUARDS.into(), json!(write.page).to_string());
                self.put(&pages, page);
            }
            let names = self.view().guards_in().join(",");
            self.edit(&Stream::Shards, SHARD, |it| _ = it.meta.annotations.insert(annotation::GUARDS_IN.into(), names));
        }
        self.grant();
        self.publish();
    }

    pub fn grant(&mut self) {
        if self.access == Access::Referenced && self.is_coordinated() {
            let member = self.member();
            let mut granted = self.referenced(|source| place(Some(source), &member) == Place::Here);
            granted.retain(|key| self.get(Side::Source, key).is_some_and(|source| is_exported(&source)));
            if self.has_routes {
                granted = self.granted_by_route();
            }
            let grants = [(SHARD.into(), Digest::of(&granted))].into();
            let spec = DependencyIndexSpec { grants, ..DependencyIndexSpec::default() };
            self.define(&Stream::Index, GRANTS_INDEX, &json!({"spec": spec}));
            self.granted = granted;
            if self.said.is_some() {
                crate::invariants::check_guarded_grants(self);
            }
        }
    }

    pub fn publish(&mut self) {
        if self.access == Access::Referenced && self.has_routes && self.is_coordinated() {
            // A slice for each name, since news of a base and of its variants need not come together.
            let view = self.view();
            let indexed = view.indexed();
            for key in self.dependencies().into_iter().chain(indexed.clone()) {
                let keys = Vec::from_iter(indexed.contains(&key).then(|| key.clone()));
                let spec = view.index_slice(&keys);
                self.define(&Stream::Index, &key.name, &json!({"spec": spec}));
            }
        } else if self.access == Access::Referenced && !self.has_routes && self.has_coordinator {
            let (view, keys) = (self.view(), Vec::from_iter(self.referenced(|_| true)));
            let spec = view.index_slice(&keys);
            self.define(&Stream::Index, &index_name(0), &json!({"spec": spec}));
        }
    }
}

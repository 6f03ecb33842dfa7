//! The storage of two API servers: every state that each object has had, and the events that a watch replays.

use std::{collections::BTreeMap, ops::Deref, rc::Rc};

use nexus_shared::{
    model::{
        Content, Meta, Object, Version,
        key::{Key, Kind},
        stream::Stream,
    },
    ownership::edit::Edit,
};
use serde_json::Value;

/// The key that the shard adds to specs and ConfigMaps, if it defaults.
pub const DEFAULTED: &str = "defaulted";
/// The key that its webhook then sets on each new one, and lets no update change.
pub const ASSIGNED: &str = "assigned";

pub struct Stored {
    object: Object,
    /// The dependencies in its `envFrom`, and whether each is optional.
    pub uses: Vec<(Key, bool)>,
    /// Those of which its `env` requires the key [`crate::facts::EXTRA`].
    pub reads: Vec<Key>,
    /// Its content without what the shard added.
    pub essence: Value,
}

impl Deref for Stored {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

impl Stored {
    pub fn new(object: Object) -> Self {
        let mut essence = body(&object.content);
        for field in ["spec", "data"] {
            let fields = essence.get_mut(field).and_then(Value::as_object_mut);
            fields.into_iter().for_each(|fields| fields.retain(|name, _| name != DEFAULTED && name != ASSIGNED));
        }
        let mut uses = Vec::new();
        for source in essence["spec"]["envFrom"].as_array().into_iter().flatten() {
            for (field, kind) in [("secretRef", Kind::Secret), ("configMapRef", Kind::ConfigMap)] {
                let optional = source[field]["optional"] == true;
                uses.extend(source[field]["name"].as_str().map(|name| (Key::new(kind, name), optional)));
            }
        }
        let read =
            |variable: &Value| Some(Key::new(Kind::Secret, variable["valueFrom"]["secretKeyRef"]["name"].as_str()?));
        let reads = essence["spec"]["env"].as_array().into_iter().flatten().filter_map(read).collect();
        Self { object, uses, reads, essence }
    }

    pub fn object(&self) -> Object {
        self.object.clone()
    }

    pub fn refers_to(&self, dependency: &Key) -> bool {
        self.uses.iter().any(|(key, _)| key == dependency)
    }

    pub fn requires(&self, dependency: &Key) -> bool {
        self.uses.iter().any(|(key, optional)| key == dependency && !optional)
    }
}

pub fn body(content: &Content) -> Value {
    serde_json::to_value(content).unwrap()
}

pub fn content(body: &Value) -> Content {
    serde_json::from_str::<Object>(&body.to_string()).unwrap().content
}

/// What the API server makes of the JSON patch that the agent sends, before it compares versions.
pub fn patched(old: &Object, edit: &Edit) -> Object {
    let mut whole = serde_json::to_value(old.manifest("", "")).unwrap();
    let patch: json_patch::Patch = serde_json::from_value(serde_json::to_value(edit.json_patch()).unwrap()).unwrap();
    json_patch::patch(&mut whole, &patch).expect("the patch fits the version that it names");
    let Object { meta: Meta { labels, annotations, owner_references, resource_version, .. }, content, .. } =
        serde_json::from_str(&whole.to_string()).unwrap();
    let meta = Meta { labels, annotations, owner_references, resource_version, ..old.meta.clone() };
    Object { meta, content, status: old.status.clone() }
}

/// With a record in which a manager owns every field but the assigned one.
pub fn managed_content(body: &Value) -> Content {
    fn owned(value: &Value) -> Value {
        let fields = value.as_object().into_iter().flatten().filter(|(name, _)| *name != ASSIGNED);
        Value::Object(fields.map(|(name, value)| (format!("f:{name}"), owned(value))).collect())
    }
    let mut whole = body.clone();
    whole["metadata"] = serde_json::json!({"managedFields": [{"fieldsV1": owned(body)}]});
    content(&whole)
}

/// `None` while no object has the name.
pub type State = Option<Rc<Stored>>;

#[derive(Clone)]
pub struct Event {
    pub revision: u64,
    pub deleted: bool,
    pub object: Rc<Stored>,
}

#[derive(Clone, Default)]
struct Collection {
    history: BTreeMap<String, Vec<(u64, State)>>,
    events: Vec<Event>,
}

#[derive(Clone, Default)]
pub struct Cluster {
    pub revision: u64,
    collections: BTreeMap<Stream, Collection>,
}

impl Cluster {
    fn history(&self, stream: &Stream, name: &str) -> &[(u64, State)] {
        self.collections.get(stream).and_then(|all| all.history.get(name)).map_or(&[], |history| history)
    }

    pub fn get(&self, stream: &Stream, name: &str) -> State {
        self.history(stream, name).last()?.1.clone()
    }

    pub fn get_at(&self, stream: &Stream, name: &str, revision: u64) -> State {
        self.history(stream, name).iter().rfind(|(at, _)| *at <= revision)?.1.clone()
    }

    /// What it was at `revision`, and everything that it has been since.
    pub fn since(&self, stream: &Stream, name: &str, revision: u64) -> Vec<State> {
        let later = self.history(stream, name).iter().filter(|(at, _)| *at > revision);
        std::iter::once(self.get_at(stream, name, revision)).chain(later.map(|(_, state)| state.clone())).collect()
    }

    /// Every name that was ever in use.
    pub fn names(&self, stream: &Stream) -> impl Iterator<Item = &str> + use<'_> {
        self.collections.get(stream).into_iter().flat_map(|all| all.history.keys()).map(String::as_str)
    }

    pub fn list_at(&self, stream: &Stream, revision: u64) -> Vec<Rc<Stored>> {
        self.names(stream).filter_map(|name| self.get_at(stream, name, revision)).collect()
    }

    pub fn list(&self, stream: &Stream) -> Vec<Rc<Stored>> {
        self.list_at(stream, self.revision)
    }

    pub fn event_after(&self, stream: &Stream, revision: u64) -> Option<&Event> {
        let events = &self.collections.get(stream)?.events;
        events.get(events.partition_point(|event| event.revision <= revision))
    }

    /// A write that changes nothing makes no new version.
    pub fn put(&mut self, stream: &Stream, object: Object) -> Rc<Stored> {
        match self.get(stream, &object.meta.name).filter(|old| is_same(old, &object)) {
            Some(old) => old,
            None => self.record(stream, object, false),
        }
    }

    pub fn remove(&mut self, stream: &Stream, name: &str) {
        if let Some(old) = self.get(stream, name) {
            self.record(stream, old.object(), true);
        }
    }

    fn record(&mut self, stream: &Stream, mut object: Object, deleted: bool) -> Rc<Stored> {
        self.revision += 1;
        object.meta.resource_version = Version(self.revision);
        let object = Rc::new(Stored::new(object));
        let collection = self.collections.entry(stream.clone()).or_default();
        let state = (!deleted).then(|| object.clone());
        collection.history.entry(object.meta.name.clone()).or_default().push((self.revision, state));
        collection.events.push(Event { revision: self.revision, deleted, object: object.clone() });
        object
    }
}

fn is_same(a: &Object, b: &Object) -> bool {
    let (x, y) = (&a.meta, &b.meta);
    (&x.uid, &x.labels, &x.annotations) == (&y.uid, &y.labels, &y.annotations)
        && (&x.owner_references, &x.finalizers) == (&y.owner_references, &y.finalizers)
        && x.deletion_timestamp == y.deletion_timestamp
        && a.status.as_ref().map(|raw| raw.get()) == b.status.as_ref().map(|raw| raw.get())
        && a.content.digest() == b.content.digest()
}

//! A Kubernetes object with typed metadata and everything else left as the server wrote it.

use std::{collections::BTreeMap, fmt, str::FromStr};

use jiff::Timestamp;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{
    Map, Value,
    value::{RawValue, to_raw_value},
};

use crate::Digest;

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Whether Kubernetes accepts `name` for a Secret, a ConfigMap or a custom resource (a DNS subdomain).
pub fn is_object_name(name: &str) -> bool {
    let part = |part: &str| {
        !part.is_empty()
            && !part.starts_with('-')
            && !part.ends_with('-')
            && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name.len() <= 253 && name.split('.').all(part)
}

/// Labels or annotations.
pub type Tags = BTreeMap<String, String>;

/// A `resourceVersion`. Within one kind of one cluster, a later write has a larger one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u64);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Version {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

crate::stored_as_string!(Version);

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub uid: String,
    pub resource_version: Version,
    pub generation: i64,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: Tags,
    /// Last-applied is present but empty: on a Secret it repeats the values.
    pub annotations: Tags,
    pub owner_references: Vec<OwnerReference>,
    pub finalizers: Vec<String>,
    pub managed_fields: Vec<Manager>,
}

/// Who wrote an object, and when by the API server's clock.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Manager {
    pub manager: String,
    pub time: Option<Timestamp>,
}

impl Meta {
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name).map(String::as_str)
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }

    /// When a field manager whose name passes `by` last changed the object.
    pub fn written(&self, by: impl Fn(&str) -> bool) -> Option<Timestamp> {
        self.managed_fields.iter().filter(|entry| by(&entry.manager)).filter_map(|entry| entry.time).max()
    }
}

/// The top-level fields that a copy takes from its source: `spec`, or `type`, `data` and so on.
/// It has no `Debug` that shows them.
#[derive(Clone, Default, Serialize)]
#[serde(transparent)]
pub struct Content(Fields, #[serde(skip)] Box<[Box<RawValue>]>, #[serde(skip)] Option<Timestamp>);

#[derive(Clone, Default)]
struct Fields(Vec<(Box<str>, Box<RawValue>)>);

impl Serialize for Fields {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl Content {
    pub fn fields(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// A field as JSON text. API servers write keys in order, so equal values have equal text.
    pub fn raw(&self, name: &str) -> Option<&str> {
        self.fields().find(|(field, _)| *field == name).map(|(_, value)| value.get())
    }

    /// A missing field gives the default.
    pub fn parse<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T, serde_json::Error> {
        self.raw(name).map_or_else(|| Ok(T::default()), serde_json::from_str)
    }

    pub fn size(&self) -> usize {
        self.fields().map(|(_, value)| value.get().len()).sum()
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self)
    }

    /// The fields that each manager owns, as `fieldsV1`. Empty if any manager wrote in another API version, whose
    /// paths may differ.
    pub fn managed(&self) -> Vec<Value> {
        self.1.iter().map(|set| serde_json::from_str(set.get())).collect::<Result<_, _>>().unwrap_or_default()
    }

    /// Without the record of who owns what.
    pub fn bare(&self) -> Self {
        Self(self.0.clone(), Box::default(), None)
    }

    pub fn to_map(&self) -> Map<String, Value> {
        self.fields().filter_map(|(name, value)| Some((name.into(), serde_json::from_str(value.get()).ok()?))).collect()
    }

    pub fn from_map(fields: &Map<String, Value>) -> Self {
        let fields = fields.iter().filter_map(|(name, value)| Some((name.as_str().into(), to_raw_value(value).ok()?)));
        Self(Fields(fields.collect()), Box::default(), None)
    }

    /// With one field set to a value, or taken out.
    pub fn with(&self, name: &str, value: Option<Value>) -> Self {
        let mut fields: Vec<_> = self.0.0.iter().filter(|(field, _)| **field != *name).cloned().collect();
        fields.extend(value.and_then(|value| Some((name.into(), to_raw_value(&value).ok()?))));
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        Self(Fields(fields), Box::default(), None)
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.fields().map(|(name, _)| name)).finish()
    }
}

#[derive(Clone, Default)]
pub struct Object {
    pub meta: Meta,
    pub content: Content,
    pub status: Option<Box<RawValue>>,
}

impl Object {
    pub fn named(name: &str) -> Self {
        Self { meta: Meta { name: name.into(), ..Meta::default() }, ..Self::default() }
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.content.2
    }

    pub fn spec<T: DeserializeOwned + Default>(&self) -> Result<T, serde_json::Error> {
        self.content.parse("spec")
    }

    /// The part of the spec that has this one field. A spec without it, as most are, is not parsed again.
    pub fn spec_part<T: DeserializeOwned + Default>(&self, field: &str) -> Result<T, serde_json::Error> {
        let has_it = self.content.raw("spec").is_some_and(|spec| spec.contains(&format!("\"{field}\":")));
        if has_it { self.spec() } else { Ok(T::default()) }
    }

    /// The status, or the default if there is none that reads as `T`.
    pub fn status<T: DeserializeOwned + Default>(&self) -> T {
        self.status.as_ref().and_then(|status| serde_json::from_str(status.get()).ok()).unwrap_or_default()
    }

    /// The body of a request that creates this object.
    pub fn manifest<'a>(&'a self, api_version: &'a str, kind: &'a str) -> impl Serialize + 'a {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata<'a> {
            name: &'a str,
            #[serde(skip_serializing_if = "Tags::is_empty")]
            labels: &'a Tags,
            #[serde(skip_serializing_if = "BTreeMap::is_empty")]
            annotations: BTreeMap<&'a String, &'a String>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            owner_references: &'a [OwnerReference],
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Manifest<'a> {
            api_version: &'a str,
            kind: &'a str,
            metadata: Metadata<'a>,
            #[serde(flatten)]
            content: &'a Content,
        }
        let Meta { name, labels, annotations, owner_references, .. } = &self.meta;
        let annotations = annotations.iter().filter(|(name, _)| *name != LAST_APPLIED).collect();
        let metadata = Metadata { name, labels, annotations, owner_references };
        Manifest { api_version, kind, metadata, content: &self.content }
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Object({} at {})", self.meta.name, self.meta.resource_version)
    }
}

/// [`Meta`] with its managers in full.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredMeta {
    name: String,
    uid: String,
    resource_version: Version,
    generation: i64,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    labels: Tags,
    annotations: Tags,
    owner_references: Vec<OwnerReference>,
    finalizers: Vec<String>,
    managed_fields: Vec<StoredManager>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredManager {
    manager: String,
    time: Option<Timestamp>,
    api_version: String,
    subresource: String,
    fields_v1: Option<Box<RawValue>>,
}

impl StoredMeta {
    /// Also returns what the managers own of the content, in their order. Those of the status come last, and own none.
    fn split(mut self, api_version: &str) -> (Meta, Box<[Box<RawValue>]>) {
        self.managed_fields.sort_by_key(|entry| entry.subresource == "status");
        let writers = self.managed_fields.iter_mut().filter(|entry| entry.subresource != "status");
        let owned = writers.map(|entry| entry.fields_v1.take().filter(|_| entry.api_version == api_version));
        let owned = owned.collect::<Option<_>>().unwrap_or_default();
        let managers =
            self.managed_fields.into_iter().map(|entry| Manager { manager: entry.manager, time: entry.time });
        let meta = Meta {
            name: self.name,
            uid: self.uid,
            resource_version: self.resource_version,
            generation: self.generation,
            deletion_timestamp: self.deletion_timestamp,
            labels: self.labels,
            annotations: self.annotations,
            owner_references: self.owner_references,
            finalizers: self.finalizers,
            managed_fields: managers.collect(),
        };
        (meta, owned)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Parts;

        impl<'de> Visitor<'de> for Parts {
            type Value = Object;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a Kubernetes object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
                let (mut object, mut meta, mut api_version) = (Object::default(), StoredMeta::default(), String::new());
                while let Some(name) = map.next_key::<Box<str>>()? {
                    match &*name {
                        "apiVersion" => api_version = map.next_value()?,
                        "kind" => _ = map.next_value::<IgnoredAny>()?,
                        "metadata" => meta = map.next_value()?,
                        "status" => object.status = Some(map.next_value()?),
                        _ => object.content.0.0.push((name, map.next_value()?)),
                    }
                }
                object.content.2 = meta.creation_timestamp;
                (object.meta, object.content.1) = meta.split(&api_version);
                object.content.0.0.sort_by(|a, b| a.0.cmp(&b.0));
                object.content.0.0.shrink_to_fit();
                if let Some(last_applied) = object.meta.annotations.get_mut(LAST_APPLIED) {
                    *last_applied = String::new();
                }
                Ok(object)
            }
        }

        deserializer.deserialize_map(Parts)
    }
}

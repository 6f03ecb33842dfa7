//! A change to an object in a shard, conditional on the version that was observed.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::{
    model::{
        Content, Object, OwnerReference, Tags, Version,
        names::{NCC, annotation, label},
    },
    ownership::{Marks, Observed, Ownership},
};

/// `None` removes the key.
type TagEdits = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, Default)]
pub struct Edit {
    pub uid: Box<str>,
    pub resource_version: Version,
    /// The new content, and the top-level fields that it no longer has.
    pub content: Option<(Content, Vec<Box<str>>)>,
    pub labels: TagEdits,
    pub annotations: TagEdits,
    pub owners: Option<Vec<OwnerReference>>,
    has_labels: bool,
    has_annotations: bool,
}

impl Edit {
    pub(crate) fn of(copy: &Observed) -> Self {
        Self {
            uid: copy.uid.clone(),
            resource_version: copy.resource_version,
            has_labels: copy.has_labels,
            has_annotations: copy.has_annotations,
            ..Self::default()
        }
    }

    /// Makes the object ours no more.
    pub fn release(copy: &Observed, orphaned: bool) -> Self {
        let mut edit = Self::of(copy);
        edit.labels.extend([(label::APP.into(), None), (label::OWNER.into(), None)]);
        edit.annotations.insert(annotation::MARKS.into(), None);
        if orphaned {
            edit.annotations.insert(annotation::ORPHANED.into(), Some("true".into()));
        }
        edit
    }

    pub fn is_empty(&self) -> bool {
        self.content.is_none() && self.labels.is_empty() && self.annotations.is_empty() && self.owners.is_none()
    }

    pub(crate) fn set_content<'a>(&mut self, content: Content, old_fields: impl Iterator<Item = &'a str>) {
        let gone = old_fields.filter(|field| content.raw(field).is_none()).map(Into::into).collect();
        self.content = Some((content, gone));
    }

    /// Three-way: what the source has is set, what it had before goes, and the shard's own keys stay.
    pub(crate) fn merge_tags(&mut self, source: [&Tags; 2], copy: [&Tags; 2], marks: Option<&Marks>) {
        let before = marks.map_or([&[][..]; 2], |marks| [&*marks.labels, &*marks.annotations]);
        for (index, edits) in [&mut self.labels, &mut self.annotations].into_iter().enumerate() {
            let (source, copy) = (source[index], copy[index]);
            let changed = source.iter().filter(|(key, value)| copy.get(*key) != Some(value));
            edits.extend(changed.map(|(key, value)| (key.clone(), Some(value.clone()))));
            let dropped = before[index].iter().filter(|key| !source.contains_key(*key) && copy.contains_key(*key));
            edits.extend(dropped.map(|key| (key.clone(), None)));
        }
    }

    /// Sets the ownership labels and the marks, where they differ.
    pub(crate) fn claim(&mut self, copy: Option<&Observed>, marks: &Marks) {
        if copy.is_none_or(|copy| copy.ownership != Ownership::Ours) {
            self.labels.insert(label::APP.into(), Some(NCC.into()));
            self.labels.insert(label::OWNER.into(), Some(marks.owner.to_string()));
        }
        if copy.is_none_or(|copy| copy.marks.as_ref() != Some(marks)) {
            self.annotations.insert(annotation::MARKS.into(), serde_json::to_string(marks).ok());
        }
    }

    /// What the object is after the edit, before any defaulting.
    pub fn applied_to(&self, mut object: Object) -> Object {
        for (tags, edits) in
            [(&mut object.meta.labels, &self.labels), (&mut object.meta.annotations, &self.annotations)]
        {
            for (key, value) in edits {
                match value {
                    Some(value) => tags.insert(key.clone(), value.clone()),
                    None => tags.remove(key),
                };
            }
        }
        if let Some((content, _)) = &self.content {
            object.content = content.clone();
        }
        if let Some(owners) = &self.owners {
            object.meta.owner_references.clone_from(owners);
        }
        object
    }

    /// As a JSON patch. Unlike a merge or an apply, it replaces `data` whole, so a key added on the shard goes.
    pub fn json_patch(&self) -> impl Serialize + use<> {
        let mut patch = Patch(Vec::new());
        // The API server answers 409 if the version that it is handed is not the stored one.
        patch.add("/metadata/resourceVersion".into(), &self.resource_version);
        if let Some((content, gone)) = &self.content {
            content.fields().for_each(|(name, value)| patch.add(pointer("", name), &value));
            gone.iter().for_each(|name| patch.remove(pointer("", name)));
        }
        for (parent, edits, exists) in [
            ("/metadata/labels", &self.labels, self.has_labels),
            ("/metadata/annotations", &self.annotations, self.has_annotations),
        ] {
            if !exists && !edits.is_empty() {
                patch.add(parent.into(), &Tags::new());
            }
            for (key, value) in edits {
                match value {
                    Some(value) => patch.add(pointer(parent, key), value),
                    None => patch.remove(pointer(parent, key)),
                }
            }
        }
        if let Some(owners) = &self.owners {
            patch.add("/metadata/ownerReferences".into(), owners);
        }
        patch.0
    }
}

struct Patch(Vec<Operation>);

#[derive(Serialize)]
struct Operation {
    op: &'static str,
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Box<RawValue>>,
}

impl Patch {
    fn add(&mut self, path: String, value: &impl Serialize) {
        self.0.push(Operation { op: "add", path, value: to_raw_value(value).ok() });
    }

    /// Removing what is not there would fail the patch with 422 before its version is compared.
    fn remove(&mut self, path: String) {
        self.add(path.clone(), &"");
        self.0.push(Operation { op: "remove", path, value: None });
    }
}

fn pointer(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

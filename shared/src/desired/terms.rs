//! What an algorithm says of its dependencies and its fields that the copy does not show.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Unreadable,
    fields::{FieldPath, taken_from},
    values::{list, read},
};
use crate::model::{
    Content, Digest, Key, Kind, Tags, is_default,
    names::{annotation, is_object_name},
};

const MOST_OWNED_FIELDS: usize = 32;

/// What it takes to read a copy rightly without its source. The marks hold it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Terms {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub provided: Vec<Key>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uses: Vec<Key>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shard_owned: Vec<FieldPath>,
    /// Each status of the copy counts, so it is judged as it arrives.
    #[serde(skip_serializing_if = "is_default")]
    pub watched: bool,
}

impl Terms {
    pub fn read(annotations: &Tags, watched: bool) -> Result<Self, Unreadable> {
        let dependencies = |name| Ok(read(annotations, name, |value| list(value, dependency))?.unwrap_or_default());
        let (uses, provided) = (dependencies(annotation::USES)?, dependencies(annotation::PROVIDED)?);
        let shard_owned = read(annotations, annotation::SHARD_OWNED, |value| match list(value, str::parse)? {
            paths if paths.len() > MOST_OWNED_FIELDS => Err(format!("list at most {MOST_OWNED_FIELDS} fields")),
            paths => Ok(paths),
        })?;
        Ok(Self { provided, uses, shard_owned: shard_owned.unwrap_or_default(), watched })
    }

    /// A digest of `content` but for what belongs to the shard. `None` if nothing does.
    pub fn digest(&self, content: &Content) -> Option<Digest> {
        (!self.shard_owned.is_empty()).then(|| taken_from(content, &Value::Null, &self.shard_owned).digest())
    }

    pub fn keeping_owned(&self, source: &Content, copy: &Content) -> Content {
        taken_from(source, &Value::Object(copy.to_map()), &self.shard_owned)
    }
}

fn dependency(item: &str) -> Result<Key, String> {
    let (kind, name) = item.split_once('/').unwrap_or_default();
    match &*kind.to_ascii_lowercase() {
        "secret" | "secrets" if is_object_name(name) => Ok(Key::new(Kind::Secret, name)),
        "configmap" | "configmaps" | "cm" if is_object_name(name) => Ok(Key::new(Kind::ConfigMap, name)),
        _ => Err("list secret/NAME or configmap/NAME, with commas between them".into()),
    }
}

#[cfg(test)]
mod tests {
    use crate::{desired::Reference, fixtures::mla};

    fn shown(references: &[Reference]) -> String {
        Vec::from_iter(references.iter().map(|reference| reference.key.to_string())).join(" ")
    }

    #[test]
    fn a_list_is_read_however_it_is_typed() {
        for list in
            ["secret/a,configmap/b", " cm/b , Secret/a, ", "secrets/a\nConfigMap/b\n", "'secret/a', \"cm/b\", cm/b"]
        {
            let algorithm = mla("x", &[("uses", list)], &[]);
            assert!(algorithm.controls.is_ok() && shown(&algorithm.references) == "secret/a configmap/b", "{list}");
        }
    }

    #[test]
    fn what_is_provided_is_no_reference() {
        let algorithm = mla("x", &[("provided", "secret/own, cm/unnamed"), ("uses", "secret/own")], &["db", "own"]);
        assert_eq!(shown(&algorithm.references), "secret/db");
        assert_eq!(shown(&*algorithm.provided), "secret/own configmap/unnamed");
    }

    #[test]
    fn an_annotation_that_cannot_be_read_names_itself() {
        for (name, value) in [
            ("uses", "db"),
            ("provided", "pod/db"),
            ("provided", "secret/../x"),
            ("shard-owned", "suspend"),
            ("run-once", "perhaps"),
            ("failure", "self.status =="),
        ] {
            let problem = mla("x", &[(name, value)], &[]).controls.unwrap_err().0;
            assert!(
                problem.starts_with(&format!("annotation nexus.sneaksanddata.com/{name} has the value")),
                "{problem}"
            );
        }
    }
}

//! The annotations of an algorithm that an agent of format 1 does not know.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    PausedOn, Readiness, References, Unreadable,
    controls::{flag, list, read},
    fields::{FieldPath, taken_from},
};
use crate::model::{
    Content, Digest, Key, Kind, Object, is_default,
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
    /// A digest of `content` but for what belongs to the shard. `None` if nothing does.
    pub fn digest(&self, content: &Content) -> Option<Digest> {
        (!self.shard_owned.is_empty()).then(|| taken_from(content, &Value::Null, &self.shard_owned).digest())
    }

    pub fn keeping_owned(&self, source: &Content, copy: &Content) -> Content {
        taken_from(source, &Value::Object(copy.to_map()), &self.shard_owned)
    }
}

/// What few algorithms have, so that the others do not pay for it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extras {
    pub terms: Terms,
    /// Under `run-once`: a digest of the UID and the whole spec, which names the run.
    pub run: Option<Digest>,
    pub failure: Option<Readiness>,
    pub paused_on: Option<PausedOn>,
    pub provided: References,
    pub tentative: Box<[Key]>,
    pub templated: Option<String>,
}

impl Extras {
    /// What the annotations say. The rest comes from the spec.
    pub fn read(object: &Object) -> Result<Self, Unreadable> {
        let annotations = &object.meta.annotations;
        let uses = read(annotations, annotation::USES, |value| list(value, dependency))?.unwrap_or_default();
        let provided = read(annotations, annotation::PROVIDED, |value| list(value, dependency))?.unwrap_or_default();
        let shard_owned = read(annotations, annotation::SHARD_OWNED, |value| match list(value, str::parse)? {
            paths if paths.len() > MOST_OWNED_FIELDS => Err(format!("list at most {MOST_OWNED_FIELDS} fields")),
            paths => Ok(paths),
        })?;
        let runs_once = read(annotations, annotation::RUN_ONCE, flag)?.unwrap_or(false);
        let failure = read(annotations, annotation::FAILURE, Readiness::compile)?;
        let watched = failure.is_some() || runs_once && annotations.contains_key(annotation::READINESS);
        Ok(Self {
            terms: Terms { provided, uses, shard_owned: shard_owned.unwrap_or_default(), watched },
            run: runs_once.then(|| Digest::of(&(&object.meta.uid, &object.content))),
            failure,
            paused_on: PausedOn::read(annotations)?,
            ..Self::default()
        })
    }

    /// The first annotation that it has of these. `paused-on` is left out: ignoring it only pauses more.
    pub fn annotation(&self) -> Option<&'static str> {
        let Terms { provided, uses, shard_owned, .. } = &self.terms;
        let has = [
            !provided.is_empty(),
            !uses.is_empty(),
            !shard_owned.is_empty(),
            self.run.is_some(),
            self.failure.is_some(),
        ];
        annotation::ON_ALGORITHMS_SINCE_2.iter().zip(has).find_map(|(name, has)| has.then_some(*name))
    }

    pub fn is_empty(&self) -> bool {
        self.annotation().is_none() && self.paused_on.is_none() && self.tentative.is_empty() && self.templated.is_none()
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
        assert_eq!(shown(algorithm.provided()), "secret/own configmap/unnamed");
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

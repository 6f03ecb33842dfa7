//! An [`Algorithm`] in a fraction of its room, with nothing lost, for one that is seldom looked at.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Algorithm, Controls, Outline, Reference, References, Token, Unreadable};
use crate::model::{Digest, Key, Kind, Tags, Version};

/// Enough for a selector for each shard of a full fleet.
const MOST_SHARED: usize = 512;

pub struct Packed {
    controls: Result<Arc<Controls>, Box<Unreadable>>,
    resource_version: Version,
    digests: [Digest; 4],
    outline: Option<Box<Outline>>,
    /// A [`Rest`] as JSON, which is one allocation in place of a dozen.
    rest: Box<str>,
}

/// Whether it is a Secret, and its name as the spec has it, which need not be a valid one.
#[derive(Serialize, Deserialize)]
struct Name(bool, Arc<str>);

#[derive(Serialize, Deserialize)]
struct Rest(
    [Tags; 2],
    [Vec<(Name, bool)>; 2],
    Vec<(Name, Box<str>)>,
    Vec<Name>,
    [Option<Box<str>>; 2],
    Option<Token>,
    bool,
);

impl From<Key> for Name {
    fn from(key: Key) -> Self {
        Self(key.kind == Kind::Secret, key.name)
    }
}

impl From<Name> for Key {
    fn from(Name(is_secret, name): Name) -> Self {
        Self { kind: if is_secret { Kind::Secret } else { Kind::ConfigMap }, name }
    }
}

/// Lets algorithms with the same annotations share their [`Controls`].
#[derive(Default)]
pub struct Packer(Vec<Arc<Controls>>);

impl Packer {
    pub fn pack(&mut self, algorithm: Algorithm) -> Packed {
        let Algorithm {
            key: _,
            resource_version,
            labels,
            annotations,
            references,
            provided,
            controls,
            resync,
            says_paused,
            data_keys,
            tentative,
            runs_on,
            templated,
            outline,
            identity,
            content,
            shape,
            version,
        } = algorithm;
        let listed = |all: References| all.iter().map(|it| (it.key.clone().into(), it.optional)).collect();
        let rest = Rest(
            [labels, annotations],
            [references, provided].map(listed),
            data_keys.into_iter().map(|(key, name)| (key.into(), name)).collect(),
            tentative.into_iter().map(Name::from).collect(),
            [runs_on, templated],
            resync,
            says_paused,
        );
        Packed {
            controls: controls.map(|controls| self.share(controls)).map_err(Box::new),
            resource_version,
            digests: [identity, content, shape, version],
            outline,
            rest: serde_json::to_string(&rest).expect("it has only text and flags").as_str().into(),
        }
    }

    pub(crate) fn share(&mut self, controls: Arc<Controls>) -> Arc<Controls> {
        if let Some(same) = self.0.iter().find(|known| Arc::ptr_eq(known, &controls) || **known == controls) {
            return same.clone();
        }
        self.0.retain(|known| Arc::strong_count(known) > 1);
        if self.0.len() < MOST_SHARED {
            self.0.push(controls.clone());
        }
        controls
    }
}

impl Packed {
    pub fn unpack(&self, key: &Key) -> Algorithm {
        let Rest([labels, annotations], lists, data_keys, tentative, [runs_on, templated], resync, says_paused) =
            serde_json::from_str(&self.rest).expect("the packer wrote it");
        let reference = |(name, optional): (Name, bool)| Reference { key: name.into(), optional };
        let [references, provided] = lists.map(|list| list.into_iter().map(reference).collect());
        let [identity, content, shape, version] = self.digests;
        Algorithm {
            key: key.clone(),
            resource_version: self.resource_version,
            controls: self.controls.clone().map_err(|problem| *problem),
            data_keys: data_keys.into_iter().map(|(name, key)| (name.into(), key)).collect(),
            tentative: tentative.into_iter().map(Key::from).collect(),
            outline: self.outline.clone(),
            labels,
            annotations,
            references,
            provided,
            resync,
            says_paused,
            runs_on,
            templated,
            identity,
            content,
            shape,
            version,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        desired::Profile,
        fixtures::{mla, object, ours},
    };

    #[test]
    fn an_algorithm_comes_back_as_it_was() {
        let kind = Kind::of_algorithm("ray.io/v1", "RayJob");
        let env = json!([
            {"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}},
            {"name": "B", "valueFrom": {"configMapKeyRef": {"name": "db", "key": "b", "optional": true}}},
            {"name": "C", "valueFrom": {"secretKeyRef": {"name": "{{tenant}}", "key": "c"}}},
        ]);
        let mut annotations = ours(&[("paused", "false"), ("resync", "1"), ("provided", "secret/local")]);
        annotations.insert("note".into(), "two\nlines".into());
        let metadata =
            json!({"name": "a", "resourceVersion": "7", "labels": {"team": "risk"}, "annotations": annotations});
        let job = object(json!({"metadata": metadata, "spec": {"containers": [{"env": env}]}}));
        let job = Algorithm::new(&kind, &job, &Arc::new(Profile::new(&kind, Default::default())));
        assert_eq!((job.references.len(), job.provided.len(), job.data_keys.len()), (2, 1, 1));
        for algorithm in [job, mla("b", &[("shard-selector", "a=b,")], &["db"]), mla("c", &[], &[])] {
            let back = Packer::default().pack(algorithm.clone()).unpack(&algorithm.key);
            assert_eq!(format!("{back:?}"), format!("{algorithm:?}"));
        }
    }

    #[test]
    fn only_equal_controls_are_shared() {
        let mut packer = Packer::default();
        let packed = ["eu", "us", "eu"].map(|site| packer.pack(mla("a", &[("partition", site)], &[])));
        let [first, other, same] = packed.map(|it| it.controls.unwrap());
        assert!(Arc::ptr_eq(&first, &same) && other.partition.as_deref() == Some("us"));
    }
}

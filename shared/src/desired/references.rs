//! Which Secrets and ConfigMaps an object refers to.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    desired::{
        Profile, Terms, Unreadable,
        shapes::{self, Found},
    },
    model::{Content, Key, Kind, Tags, limits, names::is_object_name, text},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub key: Key,
    /// Only if every mention of it is optional.
    pub optional: bool,
}

/// Sorted, with each dependency once.
pub type References = Arc<[Reference]>;

/// Those of a Job or a pod.
pub fn of_pods(content: &Content) -> References {
    Needs::of(None, &Profile::default(), content, &Tags::new(), None).references
}

/// The single keys that must exist in dependencies. Sorted.
pub(crate) type DataKeys = Box<[(Key, Box<str>)]>;

#[derive(Default)]
pub(crate) struct Needs {
    /// What is copied for it.
    pub references: References,
    pub keys: DataKeys,
    /// Those of `references` that only a rule names that may be wrong about it. Sorted.
    pub tentative: Box<[Key]>,
    /// What each shard has its own of.
    pub provided: References,
    /// The first name that an operator fills in.
    pub templated: Option<String>,
    pub problem: Option<Unreadable>,
}

impl Needs {
    pub fn of(
        kind: Option<&Kind>,
        profile: &Profile,
        content: &Content,
        annotations: &Tags,
        terms: Option<&Terms>,
    ) -> Self {
        let Ok(spec) = content.parse::<Value>("spec") else {
            return Self {
                problem: Some(Unreadable("its spec is nested too deeply to be read".into())),
                ..Self::default()
            };
        };
        // Anything else is a template that an operator fills in.
        let is_key =
            |key: &&str| !key.is_empty() && key.bytes().all(|c| c.is_ascii_alphanumeric() || b"-._".contains(&c));
        let (mut needs, mut keys) = (Self::default(), BTreeSet::new());
        let (mut firm, mut tentative) = (BTreeMap::<Key, bool>::new(), BTreeMap::new());
        shapes::find(
            kind,
            profile,
            spec,
            annotations,
            &mut |Found { kind, name, parent, is_optional, is_tentative }| {
                let shown = || format!("{} \"{}\"", kind.name(), text::capped(name, 80));
                if parent["namespace"].as_str().is_some_and(|namespace| !namespace.is_empty()) {
                    // A reference that names a namespace is not one of the standard shapes, which are all local.
                } else if is_object_name(name) {
                    let entry = if is_tentative { &mut tentative } else { &mut firm }.entry(Key::new(kind, name));
                    let listed = parent["items"].as_array().into_iter().flatten();
                    let named = [parent].into_iter().chain(listed).filter_map(|item| item["key"].as_str());
                    let required = named.filter(|key| !is_optional && !is_tentative && is_key(key));
                    keys.extend(required.map(|key| (entry.key().clone(), key.into())));
                    *entry.or_insert(true) &= is_optional;
                } else if ["{{", "$(", "${"].iter().any(|opening| name.contains(opening)) {
                    needs.templated.get_or_insert_with(shown);
                } else if !is_optional && !is_tentative {
                    needs.problem = Some(Unreadable(format!("it refers to {}, which is not a valid name", shown())));
                }
            },
        );
        if let Some(terms) = terms {
            firm.extend(terms.uses.iter().map(|key| (key.clone(), false)));
            let mut provide = |key: &Key| {
                let optional = [firm.remove(key), tentative.remove(key)].into_iter().flatten().min();
                Reference { key: key.clone(), optional: optional.unwrap_or(false) }
            };
            needs.provided = terms.provided.iter().map(&mut provide).collect();
            keys.retain(|(key, _)| firm.contains_key(key));
        }
        let (count, limit) = (firm.len() + needs.provided.len(), limits::REFERENCES);
        if count > limit {
            let problem = format!("it refers to {count} Secrets and ConfigMaps, and the limit is {limit}; merge some");
            needs.problem = Some(Unreadable(problem));
        }
        let tentative: Vec<_> = tentative.into_iter().filter(|(key, _)| !firm.contains_key(key)).take(limit).collect();
        needs.tentative = tentative.iter().map(|(key, _)| key.clone()).collect();
        firm.extend(tentative);
        let references = firm.into_iter().map(|(key, optional)| Reference { key, optional }).collect();
        Self { references, keys: keys.into_iter().collect(), ..needs }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::object;

    fn needs(kind: &Kind, spec: Value) -> Needs {
        let profile = Profile::new(kind, Default::default());
        Needs::of(Some(kind), &profile, &object(json!({"spec": spec})).content, &Tags::new(), None)
    }

    fn widget() -> Kind {
        Kind::of_algorithm("example.com/v1", "Widget")
    }

    fn found(kind: &Kind, spec: Value) -> (Vec<String>, Option<String>) {
        let Needs { references, problem, .. } = needs(kind, spec);
        let shown = references.iter().map(|r| format!("{}{}", r.key, if r.optional { "?" } else { "" }));
        (shown.collect(), problem.map(|problem| problem.0))
    }

    #[test]
    fn a_dependency_is_optional_only_if_every_mention_is() {
        let spec = json!({
            "env": [{"valueFrom": {"secretKeyRef": {"name": "db", "key": "k"}}}, {"value": "x"}, 7],
            "envFrom": [{"secretRef": {"name": "db", "optional": true}}, {"configMapRef": {"name": "c", "optional": true}}],
            "elsewhere": {"secretRef": {"name": "ignored"}},
        });
        assert_eq!(found(&Kind::Mla, spec).0, ["secret/db", "configmap/c?"]);
    }

    #[test]
    fn a_template_refers_through_the_keys_of_its_file_mounts() {
        let spec = json!({"runtimeEnvironment": {
            "environmentVariables": [{"valueFrom": {"configMapKeyRef": {"name": "a", "key": "k"}}}],
            "mappedEnvironmentVariables": [{"secretRef": {"name": "b"}}, {"secretRef": {"name": ""}}],
            "secretFileMounts": {"c": "/run/c"},
            "configurationFileMounts": {"d": "/etc/d"},
        }});
        assert_eq!(found(&Kind::Template, spec).0, ["secret/b", "secret/c", "configmap/a", "configmap/d"]);
    }

    #[test]
    fn a_custom_kind_refers_through_standard_shapes_at_any_depth() {
        let spec = json!({"workers": [{"pod": {
            "imagePullSecrets": [{"name": "pull"}],
            "volumes": [
                {"secret": {"secretName": "tls"}},
                {"configMap": {"name": "files"}},
                {"projected": {"sources": [{"secret": {"name": "part", "optional": true}}]}},
            ],
            "remote": {"secretRef": {"name": "far", "namespace": "other"}},
        }}]});
        let kind = Kind::of_algorithm("example.com/v1", "Widget");
        assert_eq!(found(&kind, spec).0, ["secret/part?", "secret/pull", "secret/tls", "configmap/files"]);
    }

    #[test]
    fn a_key_is_required_unless_its_mention_is_optional_or_a_template() {
        let spec = json!({"uses": [
            {"secretKeyRef": {"name": "db", "key": "password"}},
            {"secretKeyRef": {"name": "db", "key": "hint", "optional": true}},
            {"secretKeyRef": {"name": "db", "key": "{{inputs.key}}"}},
            {"configMap": {"name": "files", "items": [{"key": "app.toml", "path": "x"}]}},
        ]});
        let Needs { keys, .. } = needs(&widget(), spec);
        let keys: Vec<_> = keys.iter().map(|(dependency, key)| format!("{dependency} {key}")).collect();
        assert_eq!(keys, ["secret/db password", "configmap/files app.toml"]);
    }

    #[test]
    fn the_shapes_of_other_operators_are_followed_tentatively() {
        let key = |name: &str| json!({"name": name, "key": "k"});
        for (spec, expected) in [
            (json!({"volumes": [{"azureFile": {"secretName": "s"}}]}), "secret/s"),
            (json!({"volumes": [{"csi": {"nodePublishSecretRef": {"name": "s"}}}]}), "secret/s"),
            (json!({"imagePullSecrets": ["s"]}), "secret/s"),
            (json!({"sparkConfigMap": "a", "hadoopConfigMap": "b"}), "configmap/a configmap/b"),
            (json!({"driver": {"secrets": [{"name": "s", "path": "/s"}, {"name": "of-a-vault"}]}}), "secret/s"),
            (json!({"executor": {"configMaps": [{"name": "c", "path": "/c"}]}}), "configmap/c"),
            (json!({"driver": {"envSecretKeyRefs": {"A": key("a"), "B": key("b")}}}), "secret/a secret/b"),
            (json!({"sparkUIOptions": {"ingressTLS": [{"secretName": "s"}]}}), "secret/s"),
            (json!({"s3": {"accessKeySecret": key("a"), "secretKeySecret": key("b")}}), "secret/a secret/b"),
            (json!({"hdfs": {"krbConfigConfigMap": key("c"), "outputSecret": {"name": "made"}}}), "configmap/c"),
            (json!({"artifactRepositoryRef": {"configMap": "c", "key": "default"}}), "configmap/c"),
            (json!({"model": {"storage": {"key": "minio", "path": "m"}}}), "secret/storage-config"),
            (json!({"imagePullSecrets": ["No Name"], "storage": {"key": "of-something-else"}}), ""),
        ] {
            let needs = needs(&widget(), spec);
            assert_eq!(Vec::from_iter(needs.tentative.iter().map(Key::to_string)).join(" "), expected);
            assert!(
                needs.references.len() == needs.tentative.len() && needs.keys.is_empty() && needs.problem.is_none()
            );
        }
    }

    #[test]
    fn a_later_shape_does_not_make_an_optional_reference_required() {
        let spec = json!({"secretRef": {"name": "s", "optional": true}, "imagePullSecrets": ["s"]});
        assert_eq!(found(&Kind::of_algorithm("example.com/v1", "Widget"), spec).0, ["secret/s?"]);
    }

    #[test]
    fn a_name_that_an_operator_fills_in_is_skipped() {
        for name in ["{{workflow.parameters.login}}", "db-$(REGION)"] {
            let needs = needs(&widget(), json!({"secretRef": {"name": name}}));
            assert!(needs.references.is_empty() && needs.problem.is_none());
            assert_eq!(needs.templated, Some(format!("Secret \"{name}\"")));
        }
    }

    #[test]
    fn a_name_that_could_steer_a_url_is_never_a_reference() {
        let (references, problem) = found(&Kind::Mla, json!({"envFrom": [{"secretRef": {"name": "../../x"}}]}));
        assert!(references.is_empty());
        assert_eq!(problem.unwrap(), r#"it refers to Secret "../../x", which is not a valid name"#);
    }

    #[test]
    fn too_many_references_are_refused() {
        let many: Vec<_> = (0..=limits::REFERENCES).map(|n| json!({"secretRef": {"name": format!("s{n}")}})).collect();
        assert!(found(&Kind::Mla, json!({"envFrom": many})).1.unwrap().contains("the limit is 500"));
    }
}

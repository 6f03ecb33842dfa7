//! Which Secrets and ConfigMaps an object refers to.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    desired::{
        Terms, Unreadable,
        shapes::{self, Since},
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

/// One place in a spec that names a dependency.
pub struct Mention<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub optional: bool,
    /// The one key that is read, for `secretKeyRef`, `configMapKeyRef` and each of a volume's `items`.
    pub data_key: Option<&'a str>,
}

/// The references of an algorithm of `kind`, or of a Job if `None`, and what is wrong with them.
pub fn of(kind: Option<&Kind>, content: &Content) -> (References, Option<Unreadable>) {
    let Needs { references, problem, .. } = Needs::of(kind, content, &Tags::new(), None);
    (references, problem)
}

/// The single keys that must exist in dependencies. Sorted.
pub(crate) type DataKeys = Box<[(Key, Box<str>)]>;

#[derive(Default)]
pub(crate) struct Needs {
    /// What is copied for it.
    pub references: References,
    pub keys: DataKeys,
    /// Those of `references` that only a shape names which format 1 did not follow. Sorted.
    pub tentative: Box<[Key]>,
    /// What each shard has its own of.
    pub provided: References,
    /// The first name that an operator fills in.
    pub templated: Option<String>,
    pub problem: Option<Unreadable>,
}

impl Needs {
    pub fn of(kind: Option<&Kind>, content: &Content, annotations: &Tags, terms: Option<&Terms>) -> Self {
        let Ok(spec) = content.parse::<Value>("spec") else {
            return Self {
                problem: Some(Unreadable("its spec is nested too deeply to be read".into())),
                ..Self::default()
            };
        };
        let annotated = annotations.get(shapes::KSERVE_SECRET).filter(|_| kind.is_some_and(Kind::is_custom));
        let annotated =
            annotated.map(|name| (Mention { kind: Kind::Secret, name, optional: false, data_key: None }, Since::Later));
        // Anything else is a template that an operator fills in.
        let is_key =
            |key: &&str| !key.is_empty() && key.bytes().all(|c| c.is_ascii_alphanumeric() || b"-._".contains(&c));
        let (mut needs, mut keys) = (Self::default(), BTreeSet::new());
        let (mut firm, mut tentative) = (BTreeMap::<Key, bool>::new(), BTreeMap::new());
        for (Mention { kind, name, optional, data_key }, since) in
            dated_mentions(kind, &spec).into_iter().chain(annotated)
        {
            let shown = || format!("{} \"{}\"", kind.name(), text::capped(name, 80));
            if is_object_name(name) {
                let entry = if since == Since::First { &mut firm } else { &mut tentative }.entry(Key::new(kind, name));
                keys.extend(
                    data_key.filter(|key| !optional && is_key(key)).map(|key| (entry.key().clone(), key.into())),
                );
                *entry.or_insert(true) &= optional;
            } else if ["{{", "$(", "${"].iter().any(|opening| name.contains(opening)) {
                needs.templated.get_or_insert_with(shown);
            } else if !optional && since == Since::First {
                needs.problem = Some(Unreadable(format!("it refers to {}, which is not a valid name", shown())));
            }
        }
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

pub fn mentions<'a>(kind: Option<&Kind>, spec: &'a Value) -> Vec<Mention<'a>> {
    dated_mentions(kind, spec).into_iter().map(|(mention, _)| mention).collect()
}

fn dated_mentions<'a>(kind: Option<&Kind>, spec: &'a Value) -> Vec<(Mention<'a>, Since)> {
    let mut found = Vec::new();
    shapes::find(kind, spec, |shape, name, reference| {
        // A reference that names a namespace is not one of the standard shapes, which are all local.
        if reference["namespace"].as_str().is_none_or(str::is_empty) {
            let optional = reference["optional"] == true;
            let listed = reference["items"].as_array().into_iter().flatten().map(|item| item["key"].as_str());
            for data_key in [reference["key"].as_str()].into_iter().chain(listed) {
                let data_key = data_key.filter(|_| shape.since == Since::First);
                found.push((Mention { kind: shape.kind.clone(), name, optional, data_key }, shape.since));
            }
        }
    });
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::object;

    fn found(kind: &Kind, spec: Value) -> (Vec<String>, Option<String>) {
        let (references, problem) = of(Some(kind), &object(json!({"spec": spec})).content);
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
        let Needs { keys, .. } = Needs::of(None, &object(json!({"spec": spec})).content, &Tags::new(), None);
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
            let needs = Needs::of(None, &object(json!({"spec": spec})).content, &Tags::new(), None);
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
            let content = object(json!({"spec": {"secretRef": {"name": name}}})).content;
            let needs = Needs::of(None, &content, &Tags::new(), None);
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

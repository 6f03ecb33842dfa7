//! Which Secrets and ConfigMaps an object refers to.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    desired::Unreadable,
    model::{Content, Key, Kind, limits, names::is_object_name, text},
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
    let (references, _, problem) = with_keys(kind, content);
    (references, problem)
}

/// The single keys that must exist in dependencies. Sorted.
pub(crate) type DataKeys = Box<[(Key, Box<str>)]>;

pub(crate) fn with_keys(kind: Option<&Kind>, content: &Content) -> (References, DataKeys, Option<Unreadable>) {
    let Ok(spec) = content.parse::<Value>("spec") else {
        let problem = Unreadable("its spec is nested too deeply to be read".into());
        return (References::default(), DataKeys::default(), Some(problem));
    };
    // Anything else is a template that an operator fills in.
    let is_key = |key: &&str| !key.is_empty() && key.bytes().all(|c| c.is_ascii_alphanumeric() || b"-._".contains(&c));
    let mut keys = BTreeSet::new();
    let mut found = BTreeMap::<Key, bool>::new();
    let mut problem = None;
    for Mention { kind, name, optional, data_key } in mentions(kind, &spec) {
        if is_object_name(name) {
            let entry = found.entry(Key::new(kind, name));
            keys.extend(data_key.filter(|key| !optional && is_key(key)).map(|key| (entry.key().clone(), key.into())));
            *entry.or_insert(true) &= optional;
        } else if !optional {
            let name = text::capped(name, 80);
            problem = Some(format!("it refers to {} \"{name}\", which is not a valid name", kind.name()));
        }
    }
    if found.len() > limits::REFERENCES {
        let (count, limit) = (found.len(), limits::REFERENCES);
        problem = Some(format!("it refers to {count} Secrets and ConfigMaps, and the limit is {limit}; merge some"));
    }
    let references = found.into_iter().map(|(key, optional)| Reference { key, optional }).collect();
    (references, keys.into_iter().collect(), problem.map(Unreadable))
}

pub fn mentions<'a>(kind: Option<&Kind>, spec: &'a Value) -> Vec<Mention<'a>> {
    let mut found = Found(Vec::new());
    match kind {
        Some(Kind::Mla) => found.environment(&spec["env"], &spec["envFrom"]),
        Some(Kind::Template) => {
            let runtime = &spec["runtimeEnvironment"];
            found.environment(&runtime["environmentVariables"], &runtime["mappedEnvironmentVariables"]);
            found.file_mounts(runtime);
        }
        Some(Kind::Workgroup | Kind::Secret | Kind::ConfigMap) => {}
        Some(Kind::Custom(_)) | None => found.anywhere(spec),
    }
    found.0
}

struct Found<'a>(Vec<Mention<'a>>);

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl<'a> Found<'a> {
    fn add(&mut self, kind: Kind, reference: &'a Value, name_field: &str) {
        // A reference that names a namespace is not one of the standard shapes, which are all local.
        if let Some(name) = reference[name_field].as_str().filter(|name| !name.is_empty())
            && reference["namespace"].as_str().is_none_or(str::is_empty)
        {
            let optional = reference["optional"] == true;
            let listed = items(&reference["items"]).map(|item| item["key"].as_str());
            for data_key in [reference["key"].as_str()].into_iter().chain(listed) {
                self.0.push(Mention { kind: kind.clone(), name, optional, data_key });
            }
        }
    }

    fn key_references(&mut self, value_from: &'a Value) {
        self.add(Kind::Secret, &value_from["secretKeyRef"], "name");
        self.add(Kind::ConfigMap, &value_from["configMapKeyRef"], "name");
    }

    fn whole_references(&mut self, source: &'a Value) {
        self.add(Kind::Secret, &source["secretRef"], "name");
        self.add(Kind::ConfigMap, &source["configMapRef"], "name");
    }

    fn environment(&mut self, env: &'a Value, env_from: &'a Value) {
        items(env).for_each(|variable| self.key_references(&variable["valueFrom"]));
        items(env_from).for_each(|source| self.whole_references(source));
    }

    fn file_mounts(&mut self, parent: &'a Value) {
        for (field, kind) in [("secretFileMounts", Kind::Secret), ("configurationFileMounts", Kind::ConfigMap)] {
            for name in parent[field].as_object().into_iter().flat_map(|mounts| mounts.keys()) {
                self.0.push(Mention { kind: kind.clone(), name, optional: false, data_key: None });
            }
        }
    }

    fn anywhere(&mut self, value: &'a Value) {
        items(value).for_each(|item| self.anywhere(item));
        let Some(fields) = value.as_object() else { return };
        self.key_references(value);
        self.whole_references(value);
        self.file_mounts(value);
        self.add(Kind::Secret, &value["secret"], "secretName");
        self.add(Kind::ConfigMap, &value["configMap"], "name");
        items(&value["projected"]["sources"]).for_each(|source| self.add(Kind::Secret, &source["secret"], "name"));
        items(&value["imagePullSecrets"]).for_each(|secret| self.add(Kind::Secret, secret, "name"));
        fields.values().for_each(|field| self.anywhere(field));
    }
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
        let (_, keys, _) = with_keys(None, &object(json!({"spec": spec})).content);
        let keys: Vec<_> = keys.iter().map(|(dependency, key)| format!("{dependency} {key}")).collect();
        assert_eq!(keys, ["secret/db password", "configmap/files app.toml"]);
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

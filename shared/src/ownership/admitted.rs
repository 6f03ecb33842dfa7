//! The fields that a shard's admission added to a copy, which survive our updates.
//!
//! The API server credits each field to its writer before admission runs. So a field that no manager owns was set by
//! admission, while drift is owned by whoever caused it, and what the source has dropped is owned by us.
//!
//! A field that admission derived from one of ours must not outlive that. It shows in two ways: a field of ours is
//! missing beside it, having been moved, or it repeats the value of one.

use serde_json::{Map, Value};

use crate::model::{Content, Digest, Object, names::AGENT_MANAGER};

/// Shorter values are alike by chance.
const SHORTEST_REPEATED: usize = 6;

/// Lists are not looked into.
#[derive(Clone, Default)]
pub(crate) struct Admitted(Box<[Field]>);

#[derive(Clone)]
struct Field {
    path: Vec<String>,
    value: Value,
    /// The fields of ours whose values it repeats, each with a digest of that.
    origins: Vec<(Vec<String>, Digest)>,
}

#[derive(Default)]
struct Survey<'a> {
    path: Vec<String>,
    admitted: Vec<(Vec<String>, &'a Value)>,
    /// The strings that we wrote.
    ours: Vec<(Vec<String>, &'a str)>,
}

impl Admitted {
    pub fn of(copy: &Object) -> Self {
        let owned = copy.content.managed();
        // A record that was cleared, or never kept, tells nothing.
        if owned.is_empty() {
            return Self::default();
        }
        let managers =
            copy.meta.managed_fields.iter().map(|entry| entry.manager == AGENT_MANAGER).chain(std::iter::repeat(false));
        let (content, mut survey) = (copy.content.to_map(), Survey::default());
        survey.collect(&content, &Vec::from_iter(managers.zip(&owned)));
        let field = |(path, value): (Vec<String>, &Value)| {
            let text = value.to_string();
            let origins = survey.ours.iter().filter(|(_, ours)| text.contains(ours));
            Field {
                path,
                value: value.clone(),
                origins: origins.map(|(path, ours)| (path.clone(), Digest::of(ours))).collect(),
            }
        };
        Self(survey.admitted.into_iter().map(field).collect())
    }

    /// `source` with each field that it does not set itself, and whose parent it still has. `was_refused` says that the
    /// shard would not have it without those that repeat an old value, which are then not derived but fixed.
    pub fn added_to(&self, source: &Content, was_refused: bool) -> Content {
        if self.0.is_empty() {
            return source.clone();
        }
        let mut content = source.to_map();
        let whole = Value::Object(content.clone());
        let stands = |(path, digest): &(Vec<String>, Digest)| {
            Digest::of(path.iter().fold(&whole, |value, name| &value[name])) == *digest
        };
        for Field { path, value, .. } in self.0.iter().filter(|field| was_refused || field.origins.iter().all(stands)) {
            let Some((name, parents)) = path.split_last() else { continue };
            if let Some(parent) = parents.iter().try_fold(&mut content, |map, name| map.get_mut(name)?.as_object_mut())
            {
                parent.entry(name).or_insert_with(|| value.clone());
            }
        }
        Content::from_map(&content)
    }
}

impl std::fmt::Debug for Admitted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.iter().map(|field| &field.path)).finish()
    }
}

impl<'a> Survey<'a> {
    /// `owned` has what each manager owns of `fields`, with whether that manager is us.
    fn collect(&mut self, fields: &'a Map<String, Value>, owned: &[(bool, &Value)]) {
        let written = owned.iter().filter(|(is_ours, _)| *is_ours).filter_map(|(_, set)| set.as_object());
        let mut written = written.flat_map(Map::keys).filter_map(|name| name.strip_prefix("f:"));
        let has_moved = !self.path.is_empty() && written.any(|name| !fields.contains_key(name));
        for (name, value) in fields {
            // An apply owns a Secret's keys under the name by which it wrote them.
            let alias = (self.path.is_empty() && name == "data").then(|| "f:stringData".to_owned());
            let spellings = Vec::from_iter([format!("f:{name}")].into_iter().chain(alias));
            let below = owned
                .iter()
                .flat_map(|(is_ours, set)| spellings.iter().filter_map(|it| Some((*is_ours, set.get(it)?))));
            let below = Vec::from_iter(below);
            self.path.push(name.clone());
            match value {
                _ if below.is_empty() => self.admitted.extend((!has_moved).then(|| (self.path.clone(), value))),
                // An empty set owns the value whole.
                Value::Object(inner)
                    if below.iter().any(|(_, set)| set.as_object().is_some_and(|set| !set.is_empty())) =>
                {
                    self.collect(inner, &below);
                }
                Value::String(text) if text.len() >= SHORTEST_REPEATED && below.iter().any(|(is_ours, _)| *is_ours) => {
                    self.ours.push((self.path.clone(), text));
                }
                _ => {}
            }
            self.path.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::object;

    fn updated(managers: Value, copy: Value, source: Value) -> Value {
        let copy = object(json!({"apiVersion": "v1", "metadata": {"managedFields": managers}, "data": copy}));
        json!(Admitted::of(&copy).added_to(&object(json!({"data": source})).content, false))["data"].take()
    }

    fn entry(manager: &str, fields: Value) -> Value {
        json!({"manager": manager, "apiVersion": "v1", "fieldsV1": fields})
    }

    #[test]
    fn only_what_no_manager_owns_survives_an_update() {
        let ours = json!({"dropped": {}, "kept": {"f:a": {}}, "gone": {"f:a": {}}, "atomic": {}});
        let ours: Map<_, _> = ours.as_object().unwrap().iter().map(|(k, v)| (format!("f:{k}"), v.clone())).collect();
        let managers = json!([
            entry("nexus-agent", json!({"f:data": ours})),
            entry("kubectl", json!({"f:data": {"f:drift": {}}})),
            entry("applier", json!({"f:stringData": {"f:applied": {}}})),
        ]);
        let copy = json!({
            "dropped": 1, "drift": 1, "applied": 1, "set": 1, "overruled": 1,
            "kept": {"a": 1, "set": 1}, "gone": {"a": 1, "set": 1}, "atomic": {"dropped": 1},
        });
        assert_eq!(
            updated(managers, copy, json!({"overruled": 2, "kept": {"a": 2}, "atomic": {}})),
            json!({"set": 1, "overruled": 2, "kept": {"a": 2, "set": 1}, "atomic": {}})
        );
    }

    #[test]
    fn a_field_that_was_derived_from_ours_goes_with_that() {
        let moved = json!([entry("nexus-agent", json!({"f:data": {"f:sklearn": {"f:uri": {}}}}))]);
        let source = json!({"containers": []});
        assert_eq!(updated(moved, json!({"model": {"uri": "s3://1"}}), source.clone()), source);

        let repeated = json!([entry("nexus-agent", json!({"f:data": {"f:image": {}}}))]);
        let copy = json!({"image": "train:1", "pinned": "mirror/train:1", "id": "7"});
        for (source, expected) in [
            (json!({"image": "train:1"}), copy.clone()),
            (json!({"image": "train:2"}), json!({"image": "train:2", "id": "7"})),
            (json!({}), json!({"id": "7"})),
        ] {
            assert_eq!(updated(repeated.clone(), copy.clone(), source), expected);
        }
        let copy = object(json!({"apiVersion": "v1", "metadata": {"managedFields": repeated}, "data": copy}));
        let insisted = Admitted::of(&copy).added_to(&object(json!({"data": {}})).content, true);
        assert_eq!(json!(insisted)["data"]["pinned"], "mirror/train:1");
    }

    #[test]
    fn a_record_that_is_empty_or_speaks_of_another_version_keeps_nothing() {
        let other_version = json!({"manager": "nexus-agent", "apiVersion": "v2", "fieldsV1": {"f:data": {".": {}}}});
        for managers in [json!([]), json!([other_version])] {
            assert_eq!(updated(managers, json!({"old": 1}), json!({"new": 1})), json!({"new": 1}));
        }
    }
}

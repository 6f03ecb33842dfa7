//! The fields that a shard's admission added to a copy, which survive our updates.
//!
//! The API server credits each field to its writer before admission runs. So a field that no manager owns was set by
//! admission, while drift is owned by whoever caused it, and what the source has dropped is owned by us.

use serde_json::{Map, Value};

use crate::model::{Content, Object};

/// Each field with the path to it. Lists are not looked into.
#[derive(Clone, Default)]
pub(crate) struct Admitted(Box<[(Vec<String>, Value)]>);

impl Admitted {
    pub fn of(copy: &Object) -> Self {
        let (owned, mut found) = (copy.content.managed(), Vec::new());
        // A record that was cleared, or never kept, tells nothing.
        if !owned.is_empty() {
            collect(&copy.content.to_map(), &owned.iter().collect::<Vec<_>>(), &mut Vec::new(), &mut found);
        }
        Self(found.into())
    }

    /// `source` with each field that it does not set itself, and whose parent it still has.
    pub fn added_to(&self, source: &Content) -> Content {
        if self.0.is_empty() {
            return source.clone();
        }
        let mut content = source.to_map();
        for (path, value) in &self.0 {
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
        f.debug_set().entries(self.0.iter().map(|(path, _)| path)).finish()
    }
}

fn collect(
    fields: &Map<String, Value>,
    owned: &[&Value],
    path: &mut Vec<String>,
    found: &mut Vec<(Vec<String>, Value)>,
) {
    for (name, value) in fields {
        // An apply owns a Secret's keys under the name by which it wrote them.
        let alias = (path.is_empty() && name == "data").then(|| "f:stringData".to_owned());
        let spellings = [Some(format!("f:{name}")), alias];
        let below: Vec<_> =
            owned.iter().flat_map(|set| spellings.iter().filter_map(|it| set.get(it.as_ref()?))).collect();
        path.push(name.clone());
        match value {
            _ if below.is_empty() => found.push((path.clone(), value.clone())),
            // An empty set owns the value whole.
            Value::Object(inner) if below.iter().any(|set| set.as_object().is_some_and(|set| !set.is_empty())) => {
                collect(inner, &below, path, found);
            }
            _ => {}
        }
        path.pop();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::object;

    fn updated(managers: Value, copy: Value, source: Value) -> Value {
        let copy = object(json!({"apiVersion": "v1", "metadata": {"managedFields": managers}, "data": copy}));
        json!(Admitted::of(&copy).added_to(&object(json!({"data": source})).content))["data"].take()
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
    fn a_record_that_is_empty_or_speaks_of_another_version_keeps_nothing() {
        let other_version = json!({"manager": "nexus-agent", "apiVersion": "v2", "fieldsV1": {"f:data": {".": {}}}});
        for managers in [json!([]), json!([other_version])] {
            assert_eq!(updated(managers, json!({"old": 1}), json!({"new": 1})), json!({"new": 1}));
        }
    }
}

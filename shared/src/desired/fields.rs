//! Paths to fields of a spec, as in `shard-owned`.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde_json::{Map, Value};

use crate::model::Content;

/// `spec.suspend`, or `spec.groups[].replicas` for that field of each item. `*` is each field of a map.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath(Box<str>);

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = text.trim_start_matches('.').replace("[*]", "[]");
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let is_step = |step: &str| step == "*" || is_name(step.strip_suffix("[]").unwrap_or(step));
        if path.starts_with("spec.") && !path.ends_with(']') && path.split('.').all(is_step) && path.len() <= 200 {
            return Ok(Self(path.into()));
        }
        Err("list fields of the spec, such as spec.suspend, spec.groups[].replicas".into())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

crate::model::stored_as_string!(FieldPath);

impl FieldPath {
    /// Whether the field is there, and neither false nor empty.
    pub(super) fn is_set_in(&self, content: &Content) -> bool {
        let whole = Value::Object(content.to_map());
        let value = self.0.split('.').fold(&whole, |value, field| &value[field]);
        !value.is_null() && *value != false && value.as_array().is_none_or(|items| !items.is_empty())
    }
}

/// `content` with each of `paths` as `from` has it, which may be not at all. `keys` has the key of each list.
pub(super) fn taken_from(
    content: &Content,
    from: &Value,
    paths: &[FieldPath],
    keys: &BTreeMap<String, String>,
) -> Content {
    let mut whole = Value::Object(content.to_map());
    paths.iter().for_each(|path| take(&mut whole, from, &path.0, keys));
    whole.as_object().map(Content::from_map).unwrap_or_default()
}

/// The item of `others` that stands for the one at `index` of `count`. Without a key, only its position can tell, and
/// that says nothing once an item has been dropped.
pub(super) fn partner<'a>(
    item: &Value,
    (index, count): (usize, usize),
    others: &'a [Value],
    key: Option<&String>,
) -> Option<&'a Value> {
    let key = key.map_or("name", String::as_str);
    match item.get(key) {
        Some(name) => others.iter().find(|other| other.get(key) == Some(name)),
        None => others.get(index).filter(|_| count >= others.len()),
    }
}

/// A parent that is left empty goes too, or it would tell whether the field had been there.
fn take(into: &mut Value, from: &Value, path: &str, keys: &BTreeMap<String, String>) {
    let Some(fields) = into.as_object_mut() else { return };
    if let Some(rest) = path.strip_prefix('*') {
        let theirs = from.as_object().into_iter().flat_map(|theirs| theirs.keys()).filter(|_| rest.is_empty());
        let names = Vec::from_iter(fields.keys().chain(theirs).cloned());
        // As with an item of a list, what the shard does not have yet is being created.
        let names = names.iter().filter(|name| rest.is_empty() || from.is_null() || from.get(name).is_some());
        return names.for_each(|name| take_field(fields, from, name, rest.strip_prefix('.'), keys));
    }
    let (step, rest) = path.split_once('.').map_or((path, None), |(step, rest)| (step, Some(rest)));
    let Some((list, rest)) = step.strip_suffix("[]").zip(rest) else {
        return take_field(fields, from, step, rest, keys);
    };
    let Some(items) = fields.get_mut(list).and_then(Value::as_array_mut) else { return };
    let (count, others) = (items.len(), from[list].as_array().map_or(&[][..], |others| others));
    for (index, item) in items.iter_mut().enumerate() {
        // An item that the shard does not have yet is being created, and keeps its value.
        let other = if from.is_null() { Some(from) } else { partner(item, (index, count), others, keys.get(list)) };
        other.into_iter().for_each(|other| take(item, other, rest, keys));
    }
}

fn take_field(
    fields: &mut Map<String, Value>,
    from: &Value,
    name: &str,
    rest: Option<&str>,
    keys: &BTreeMap<String, String>,
) {
    let Some(rest) = rest else {
        match from.get(name) {
            Some(value) => fields.insert(name.into(), value.clone()),
            None => fields.remove(name),
        };
        return;
    };
    let inner = fields.entry(name).or_insert_with(|| Value::Object(Map::new()));
    take(inner, &from[name], rest, keys);
    if inner.as_object().is_some_and(Map::is_empty) && name != "spec" {
        fields.remove(name);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::object;

    #[test]
    fn an_owned_field_is_as_the_shard_has_it() {
        let groups = |sizes: &[u8]| json!({"groups": Vec::from_iter(sizes.iter().map(|size| json!({"size": size})))});
        let keyed = |key: &str, sizes: &[(&str, u8)]| {
            let list = if key == "name" { "groups" } else { "pools" };
            json!({list: Vec::from_iter(sizes.iter().map(|(name, size)| json!({key: name, "size": size})))})
        };
        let (both, gpu) = ([("cpu", 60), ("gpu", 2)], [("gpu", 1), ("new", 3)]);
        let keys = BTreeMap::from([("pools".into(), "pool".into())]);
        for (path, source, copy, expected) in [
            (
                "spec.suspend",
                json!({"a": 2, "suspend": true}),
                json!({"a": 1, "suspend": false}),
                json!({"a": 2, "suspend": false}),
            ),
            (".spec.suspend", json!({"a": 2, "suspend": true}), json!({"a": 1}), json!({"a": 2})),
            (
                "spec.run.suspend",
                json!({}),
                json!({"run": {"suspend": true, "b": 1}}),
                json!({"run": {"suspend": true}}),
            ),
            ("spec.run.suspend", json!({"run": {"suspend": true}}), Value::Null, json!({})),
            ("spec.groups[*].size", groups(&[1, 1]), groups(&[5]), groups(&[5, 1])),
            ("spec.groups[].size", groups(&[1]), Value::Null, json!({"groups": [{}]})),
            ("spec.groups[].size", groups(&[1]), groups(&[60, 2]), groups(&[1])),
            ("spec.groups[].size", keyed("name", &gpu), keyed("name", &both), keyed("name", &[("gpu", 2), ("new", 3)])),
            ("spec.pools[].size", keyed("pool", &gpu), keyed("pool", &both), keyed("pool", &[("gpu", 2), ("new", 3)])),
            ("spec.*", json!({"a": 1, "b": 1}), json!({"a": 2, "c": 2}), json!({"a": 2, "c": 2})),
            (
                "spec.*.n",
                json!({"a": {"n": 1}, "b": {"n": 1}}),
                json!({"a": {"n": 2}}),
                json!({"a": {"n": 2}, "b": {"n": 1}}),
            ),
            ("spec.a.b", json!({"a": 7}), json!({"a": {"b": 1}}), json!({"a": 7})),
        ] {
            let source = object(json!({"spec": source})).content;
            let updated = taken_from(&source, &json!({"spec": copy}), &[path.parse().unwrap()], &keys);
            assert_eq!(updated.parse::<Value>("spec").unwrap(), expected, "{path}");
        }
    }

    #[test]
    fn only_a_field_below_the_spec_can_be_owned() {
        for path in ["spec", "suspend", "status.phase", "spec..a", "spec.a[0].b", "spec.a[]", "metadata.labels.a"] {
            assert!(path.parse::<FieldPath>().is_err(), "{path}");
        }
    }
}

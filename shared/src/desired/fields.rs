//! The fields of a spec that `shard-owned` leaves to the shard.

use std::{fmt, str::FromStr};

use serde_json::Value;

use crate::model::Content;

/// `spec.suspend`, or `spec.groups[].replicas` for that field of each item, paired by position.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FieldPath(Box<str>);

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = text.trim_start_matches('.').replace("[*]", "[]");
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let is_step = |step: &str| is_name(step.strip_suffix("[]").unwrap_or(step));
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

/// `content` with each of `paths` as `from` has it, which may be not at all.
pub(super) fn taken_from(content: &Content, from: &Value, paths: &[FieldPath]) -> Content {
    let mut whole = Value::Object(content.to_map());
    paths.iter().for_each(|path| take(&mut whole, from, &path.0));
    whole.as_object().map(Content::from_map).unwrap_or_default()
}

/// A parent that is left empty goes too, or it would tell whether the field had been there.
fn take(into: &mut Value, from: &Value, path: &str) {
    let Some(fields) = into.as_object_mut() else { return };
    let Some((step, rest)) = path.split_once('.') else {
        match from.get(path) {
            Some(value) => fields.insert(path.into(), value.clone()),
            None => fields.remove(path),
        };
        return;
    };
    if let Some(list) = step.strip_suffix("[]") {
        let items = fields.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        // An item that the shard does not have yet is being created, and keeps its value.
        let is_new = |index| !from.is_null() && from[list].get(index).is_none();
        items.enumerate().filter(|(index, _)| !is_new(*index)).for_each(|(i, item)| take(item, &from[list][i], rest));
        return;
    }
    let inner = fields.entry(step).or_insert_with(|| Value::Object(Default::default()));
    take(inner, &from[step], rest);
    if inner.as_object().is_some_and(|inner| inner.is_empty()) && step != "spec" {
        fields.remove(step);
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
            ("spec.a.b", json!({"a": 7}), json!({"a": {"b": 1}}), json!({"a": 7})),
        ] {
            let source = object(json!({"spec": source})).content;
            let updated = taken_from(&source, &json!({"spec": copy}), &[path.parse().unwrap()]);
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

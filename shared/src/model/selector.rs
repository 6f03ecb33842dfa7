//! Kubernetes label selectors, from their string form or their structured form.

use std::str::FromStr;

pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::model::{Tags, names::is_object_name};

/// Holds only valid keys and values. The empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Box<[(String, Test)]>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

impl Selector {
    pub fn matches(&self, labels: &Tags) -> bool {
        self.0.iter().all(|(key, test)| {
            let value = labels.get(key);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::In(values) => value.is_some_and(|value| values.contains(value)),
                Test::NotIn(values) => !value.is_some_and(|value| values.contains(value)),
                Test::Exists => value.is_some(),
                Test::Absent => value.is_none(),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }

    fn checked(requirements: Vec<(String, Test)>) -> Result<Self, String> {
        for (key, test) in &requirements {
            if !is_label_key(key) {
                return Err(format!("{key:?} is not a label key"));
            }
            if let Test::In(values) | Test::NotIn(values) = test
                && let Some(value) = values.iter().find(|value| !is_label_value(value))
            {
                return Err(format!("{value:?} is not a label value"));
            }
        }
        Ok(Self(requirements.into()))
    }
}

pub fn is_label_value(value: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    value.is_empty()
        || value.len() <= 63
            && value.starts_with(edge)
            && value.ends_with(edge)
            && value.chars().all(|c| edge(c) || "-_.".contains(c))
}

pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_object_name) && !name.is_empty() && is_label_value(name)
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut inside = false;
        let terms = text.split(|c| {
            inside = (inside || c == '(') && c != ')';
            c == ',' && !inside
        });
        Self::checked(terms.map(|term| requirement(term.trim())).collect::<Result<_, _>>()?)
    }
}

fn requirement(term: &str) -> Result<(String, Test), String> {
    if term.is_empty() {
        return Err("a comma has no requirement beside it".into());
    }
    if let Some(key) = term.strip_prefix('!') {
        return Ok((key.trim().into(), Test::Absent));
    }
    let (key, rest) =
        term.split_at(term.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(term.len()));
    let rest = rest.trim();
    let after = |operator: &str| rest.strip_prefix(operator).map(str::trim);
    let set = |values: &str| match values.strip_prefix('(').and_then(|values| values.strip_suffix(')')) {
        Some(values) => Ok(values.split(',').map(|value| value.trim().to_owned()).collect()),
        None => Err(format!("the values in {term:?} need parentheses")),
    };
    let number = |bound: &str| bound.parse().map_err(|_| format!("{term:?} needs a whole number"));
    let test = if rest.is_empty() {
        Test::Exists
    } else if let Some(value) = after("==").or_else(|| after("=")) {
        Test::In(vec![value.into()])
    } else if let Some(value) = after("!=") {
        Test::NotIn(vec![value.into()])
    } else if let Some(values) = after("in") {
        Test::In(set(values)?)
    } else if let Some(values) = after("notin") {
        Test::NotIn(set(values)?)
    } else if let Some(bound) = after(">") {
        Test::Above(number(bound)?)
    } else if let Some(bound) = after("<") {
        Test::Below(number(bound)?)
    } else {
        return Err(format!("{term:?} needs one of =, !=, in, notin after the key"));
    };
    Ok((key.into(), test))
}

impl TryFrom<&LabelSelector> for Selector {
    type Error = String;

    fn try_from(selector: &LabelSelector) -> Result<Self, String> {
        let labels = selector.match_labels.iter().flatten();
        let mut requirements: Vec<_> =
            labels.map(|(key, value)| (key.clone(), Test::In(vec![value.clone()]))).collect();
        for expression in selector.match_expressions.iter().flatten() {
            let values = expression.values.clone().unwrap_or_default();
            let test = match (expression.operator.as_str(), values.is_empty()) {
                ("In", false) => Test::In(values),
                ("NotIn", false) => Test::NotIn(values),
                ("Exists", true) => Test::Exists,
                ("DoesNotExist", true) => Test::Absent,
                (operator @ ("In" | "NotIn"), true) => return Err(format!("operator {operator} needs values")),
                (operator @ ("Exists" | "DoesNotExist"), false) => {
                    return Err(format!("operator {operator} takes no values"));
                }
                (other, _) => return Err(format!("operator {other:?} is not In, NotIn, Exists or DoesNotExist")),
            };
            requirements.push((expression.key.clone(), test));
        }
        Self::checked(requirements)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::tags;

    #[test]
    fn every_form_that_kubectl_takes_is_understood() {
        let labels = tags(&[("region", "eu"), ("example.com/gpus", "4"), ("blank", "")]);
        for (text, expected) in [
            ("", true),
            (" region = eu ", true),
            ("region==eu,!spot", true),
            ("region!=eu", false),
            ("tier!=gold", true),
            ("region in (us, eu), example.com/gpus", true),
            ("region in(us)", false),
            ("region notin (us,asia)", true),
            ("! region", false),
            ("blank=", true),
            ("example.com/gpus>3,example.com/gpus<5", true),
            ("region>3", false),
        ] {
            assert_eq!(text.parse::<Selector>().unwrap().matches(&labels), expected, "{text}");
        }
    }

    #[test]
    fn a_bad_selector_says_which_part_is_wrong() {
        for (text, error) in [
            ("region=eu,", "a comma has no requirement beside it"),
            ("region in eu", r#"the values in "region in eu" need parentheses"#),
            ("region: eu", r#""region: eu" needs one of =, !=, in, notin after the key"#),
            ("region=eu tier=gold", r#""eu tier=gold" is not a label value"#),
            ("=eu", r#""" is not a label key"#),
            ("gpus>many", r#""gpus>many" needs a whole number"#),
        ] {
            assert_eq!(text.parse::<Selector>().unwrap_err(), error);
        }
    }
}

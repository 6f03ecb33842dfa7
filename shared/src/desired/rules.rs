//! `Fleet.spec.rules`: guards for the sources whose names match, without touching them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Dependency, Guard, Guards, terms::dependency_kind};
use crate::model::{Key, Kind, Tags, names::annotation, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RuleSpec {
    /// `secret/NAME` or `configmap/NAME`, where `*` stands for any characters.
    #[serde(rename = "match")]
    #[schemars(length(max = 270))]
    pub pattern: String,
    /// Guards by the names of their annotations, such as `export: "false"`.
    pub set: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub pattern: String,
    /// `None` if it may mean either.
    kind: Option<Kind>,
    glob: String,
    /// What it gives, or why it cannot be read.
    pub guards: Result<Guards, String>,
}

impl Rule {
    /// Each part of the pattern that cannot be read matches everything.
    pub fn new(RuleSpec { pattern, set }: RuleSpec) -> Self {
        let typed = pattern.trim().trim_matches(['"', '\'']).to_ascii_lowercase();
        let (kind, glob) = typed.split_once('/').unwrap_or(("", &typed));
        let is_glob = !glob.is_empty() && glob.chars().all(|c| c.is_ascii_alphanumeric() || "-.*".contains(c));
        let (kind, pattern) = (dependency_kind(kind.trim()), text::capped(&typed, 100));
        let guards = match kind.is_some() && is_glob {
            true => given(&pattern, &set),
            false => Err("write secret/NAME or configmap/NAME, with * for any characters".into()),
        };
        let guards = guards.map_err(|why| format!("the Fleet's rule for \"{pattern}\" cannot be read: {why}"));
        Self { kind, glob: if is_glob { glob } else { "*" }.into(), guards, pattern }
    }

    pub fn matches(&self, key: &Key) -> bool {
        self.kind.as_ref().is_none_or(|kind| *kind == key.kind) && is_match(&self.glob, &key.name)
    }
}

fn given(pattern: &str, set: &Tags) -> Result<Guards, String> {
    let settable = || Guard::all().filter(|guard| *guard != Guard::Paused);
    let named = |(name, value): (&String, &String)| {
        let guard = settable().find(|guard| guard.name().eq_ignore_ascii_case(annotation::short(name.trim())));
        let known = || Vec::from_iter(settable().map(|guard| guard.name())).join(", ");
        let guard = guard.ok_or_else(|| format!("it sets \"{}\"; set one of {}", text::capped(name, 60), known()))?;
        Ok((guard.annotation().to_owned(), value.clone()))
    };
    let annotations = set.iter().map(named).collect::<Result<Tags, String>>()?;
    match Dependency::guarded("", &annotations).unreadable {
        Some(why) => Err(why.into()),
        None if annotations.is_empty() => Err("it sets nothing".into()),
        None => Ok(Guards::read(&annotations).by_rule(pattern)),
    }
}

fn is_match(glob: &str, name: &str) -> bool {
    let Some((start, rest)) = glob.split_once('*') else { return glob == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

/// What the rules give a source. One that cannot be read might have set anything, so then the others give nothing.
pub fn ruled<'a>(rules: &'a [Rule], key: &Key) -> Result<Guards, &'a str> {
    let mut matching = rules.iter().filter(|rule| rule.matches(key));
    matching.try_fold(Guards::default(), |earlier, rule| Ok(earlier.over(rule.guards.as_ref().map_err(|it| &**it)?)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::tags;

    fn rule(pattern: &str, set: &[(&str, &str)]) -> Rule {
        Rule::new(RuleSpec { pattern: pattern.into(), set: tags(set) })
    }

    #[test]
    fn a_pattern_matches_whole_names_and_what_cannot_be_read_of_it_matches_all() {
        let keys = ["secret/admin-db", "secret/db", "secret/db-admin", "configmap/admin-db"];
        let rows = [
            ("secret/admin-*", true, "secret/admin-db"),
            (" Secrets/ADMIN-* ", true, "secret/admin-db"),
            ("secret/db", true, "secret/db"),
            ("secret/*db*", true, "secret/admin-db secret/db secret/db-admin"),
            ("secret/d*-*n", true, "secret/db-admin"),
            ("secret/db*db", true, ""),
            ("cm/*", true, "configmap/admin-db"),
            ("admin-*", false, "secret/admin-db configmap/admin-db"),
            ("secrt/admin-*", false, "secret/admin-db configmap/admin-db"),
            ("secret/admin-[a-z]+", false, "secret/admin-db secret/db secret/db-admin"),
            ("", false, "secret/admin-db secret/db secret/db-admin configmap/admin-db"),
        ];
        for (pattern, is_readable, matched) in rows {
            let rule = rule(pattern, &[("export", "false")]);
            let found = Vec::from_iter(keys.into_iter().filter(|key| rule.matches(&key.parse().unwrap()))).join(" ");
            assert_eq!((rule.guards.is_ok(), &*found), (is_readable, matched), "{pattern}");
        }
    }

    #[test]
    fn the_first_rule_that_sets_a_guard_gives_it_unless_one_that_matches_cannot_be_read() {
        let rules = [
            rule("secret/db", &[("nexus.sneaksanddata.com/rollout", "careful")]),
            rule("secret/*", &[("rollout", "history-only"), ("Restart", "yes")]),
            rule("secret/a", &[("exprot", "false")]),
            rule("secret/b", &[("export", "maybe")]),
            rule("secret/c", &[]),
        ];
        let of = |name| ruled(&rules, &Key::new(Kind::Secret, name));
        let db = of("db").unwrap();
        assert_eq!((db.value(Guard::Rollout), db.rule(Guard::Rollout)), (Some("careful"), Some("secret/db")));
        assert_eq!((db.value(Guard::Restart), db.rule(Guard::Restart)), (Some("yes"), Some("secret/*")));
        for (name, cause) in [("a", "set one of export,"), ("b", "use true or false"), ("c", "sets nothing")] {
            assert!(of(name).unwrap_err().contains(cause), "{name}");
        }
    }
}

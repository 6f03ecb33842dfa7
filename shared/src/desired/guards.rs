//! The guards of one source as they were written, which is how they are remembered and published.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Guard,
    values::{flag, is_none, trimmed},
};
use crate::model::{Tags, names::annotation};

/// A longer value is kept as [`TOO_LONG`], so that any guard fits in the record.
const LONGEST_VALUE: usize = 8192;
/// No guard can be read with this value, so it lets nothing out.
const TOO_LONG: &str = "(too long)";

/// After the name of a guard, names the pattern of the rule that gave it.
const RULE: &str = "-rule";

/// Annotations, without their prefix.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Tags", into = "Tags")]
pub struct Guards(
    // Sorted. A map would take half a kilobyte for its first entry.
    Box<[(Box<str>, Box<str>)]>,
);

impl From<Tags> for Guards {
    fn from(tags: Tags) -> Self {
        Self(tags.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl From<Guards> for Tags {
    fn from(guards: Guards) -> Self {
        guards.0.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
    }
}

impl Guards {
    /// What an object says, releases included.
    pub fn read(annotations: &Tags) -> Self {
        let said = Guard::all().filter(|guard| annotations.contains_key(guard.annotation()));
        let kept = |name: &str| {
            let value = annotations.get(name)?;
            Some((annotation::short(name).into(), if value.len() > LONGEST_VALUE { TOO_LONG } else { value }.into()))
        };
        Tags::from_iter(said.flat_map(Guard::annotations).filter_map(kept)).into()
    }

    pub fn annotations(&self) -> Tags {
        self.0.iter().map(|(name, value)| (format!("{}{name}", annotation::PREFIX), value.to_string())).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(other, _)| **other == *name).map(|(_, value)| &**value)
    }

    pub fn value(&self, guard: Guard) -> Option<&str> {
        self.get(guard.name())
    }

    pub fn has(&self, guard: Guard) -> bool {
        self.value(guard).is_some()
    }

    /// The name of a guard that a later release added.
    pub fn unknown(&self) -> Option<&str> {
        let known = || Guard::all().flat_map(Guard::annotations).map(annotation::short);
        self.0.iter().map(|(name, _)| &**name).find(|name| known().all(|known| known != name.trim_end_matches(RULE)))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Guard, &str)> {
        Guard::all().filter_map(|guard| Some((guard, self.value(guard)?)))
    }

    pub fn only(&self, keep: impl Fn(Guard) -> bool) -> Self {
        let kept = Guard::all().filter(|guard| self.has(*guard) && keep(*guard));
        let names = Vec::from_iter(kept.flat_map(Guard::annotations).map(annotation::short));
        let kept = self.0.iter().filter(|(name, _)| names.contains(&name.trim_end_matches(RULE)));
        Self(kept.cloned().collect())
    }

    pub(super) fn by_rule(self, pattern: &str) -> Self {
        let rules = Tags::from_iter(self.iter().map(|(guard, _)| (format!("{}{RULE}", guard.name()), pattern.into())));
        self.with(rules.into())
    }

    fn with(self, more: Self) -> Self {
        Tags::from_iter([self, more].into_iter().flat_map(Tags::from)).into()
    }

    /// The pattern of the rule that gave it, unless the source did.
    pub fn rule(&self, guard: Guard) -> Option<&str> {
        self.get(&format!("{}{RULE}", guard.name()))
    }

    /// With the guards of `earlier` on which it is silent.
    pub fn over(&self, earlier: &Self) -> Self {
        earlier.only(|guard| !self.has(guard)).with(self.clone())
    }

    pub fn releases(&self, guard: Guard) -> bool {
        let Some(value) = self.value(guard) else { return false };
        let flag = || flag(trimmed(value));
        match guard {
            Guard::Export => flag() == Ok(true),
            Guard::Restart | Guard::Distribute | Guard::Paused => flag() == Ok(false),
            _ => is_none(trimmed(value)),
        }
    }

    /// Without the releases.
    pub fn binding(&self) -> Self {
        self.only(|guard| !self.releases(guard))
    }

    /// Whether both bind alike in this guard.
    pub fn agrees(&self, other: &Self, guard: Guard) -> bool {
        self.only(|it| it == guard).binding() == other.only(|it| it == guard).binding()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::ours;

    #[test]
    fn a_guard_lasts_until_it_is_given_another_value() {
        type Said = &'static [(&'static str, &'static str)];
        let rows: [(Said, Said, Said); 9] = [
            (&[("export", "false")], &[], &[("export", "false")]),
            (&[("export", "false")], &[("export", " 'True'\n")], &[]),
            (&[("export", "false")], &[("export", "flase")], &[("export", "flase")]),
            (&[("export-to", "a=b")], &[("export-to", "c=d")], &[("export-to", "c=d")]),
            (&[("export-to", "a=b"), ("rollout", "slow")], &[("rollout", "None")], &[("export-to", "a=b")]),
            (&[("variant-by", "region")], &[("variant-by", "\"none\"")], &[]),
            (&[("paused", "true"), ("paused-on", "a=b")], &[("paused", "true")], &[("paused", "true")]),
            (&[("paused", "true")], &[("paused-on", "a=b"), ("bypass-pauses", "true")], &[("paused", "true")]),
            (&[("paused", "true"), ("paused-by", "ada")], &[("paused", "no")], &[]),
        ];
        for (earlier, later, expected) in rows {
            let in_force = Guards::read(&ours(later)).over(&Guards::read(&ours(earlier))).binding();
            assert_eq!(in_force.annotations(), ours(expected), "{earlier:?}, then {later:?}");
        }
    }
}

//! Absence permits nothing: what was meant as one of our annotations, and is not one, cannot be read.

use strsim::damerau_levenshtein as distance;

use super::{Guard, Unreadable};
use crate::model::{
    Meta,
    names::{self, annotation},
    text,
};

/// What users may set on a Secret or ConfigMap.
pub fn on_dependencies() -> impl Iterator<Item = &'static str> {
    let guards = Guard::all().flat_map(Guard::annotations);
    guards.chain([annotation::BYPASS_PAUSES, annotation::ACCEPT_OLDER])
}

fn by_users() -> impl Iterator<Item = &'static str> {
    on_dependencies().chain(annotation::ON_ALGORITHMS.iter().chain(annotation::ON_OUR_KINDS).copied())
}

/// The first slip on an object, with its likely spelling.
pub fn slip(meta: &Meta) -> Option<Unreadable> {
    let in_annotations = meta.annotations.keys().find_map(|key| {
        let shown = || text::capped(key, 120);
        match key.strip_prefix(annotation::PREFIX) {
            Some(_) if by_users().any(|known| known == key) || annotation::BY_US.contains(&&**key) => None,
            Some(name) => Some(match likeliest(name) {
                Some(likely) => format!("annotation {} is unknown; did you mean {likely}?", shown()),
                None => format!("annotation {} is unknown; remove it", shown()),
            }),
            None => meant(key).map(|likely| format!("annotation {} is unknown; did you mean {likely}?", shown())),
        }
    });
    let in_labels = || {
        let (key, likely) = meta.labels.keys().find_map(|key| Some((key, meant(key)?)))?;
        Some(format!("label {} does nothing; did you mean the annotation {likely}?", text::capped(key, 120)))
    };
    in_annotations.or_else(in_labels).map(Unreadable)
}

fn likeliest(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    let scored = by_users().map(|known| (strsim::jaro_winkler(&name, annotation::short(known)), known));
    scored
        .filter(|(score, _)| *score > 0.7)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|it| it.1)
}

/// Outside our prefix, and among labels, others choose names too. So only ours count, and a guard's with one typo.
fn meant(key: &str) -> Option<&'static str> {
    let key = key.to_ascii_lowercase();
    let (prefix, name) =
        key.split_once('/').or_else(|| Some((names::GROUP, key.strip_prefix(names::GROUP)?.get(1..)?)))?;
    let is_near = prefix.len().abs_diff(names::GROUP.len()) <= 3 && distance(prefix, names::GROUP) <= 3;
    if !is_near && ![names::NEXUS_GROUP, "nexus.sneaksanddata", "sneaksanddata.com"].contains(&prefix) {
        return None;
    }
    let exact = by_users().find(|known| annotation::short(known) == name);
    exact.or_else(|| Guard::all().find(|guard| distance(name, guard.name()) <= 1).map(Guard::annotation))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::tags;

    fn slip_in(annotation: Option<&str>, label: Option<&str>) -> Option<String> {
        let [annotations, labels] = [annotation, label].map(|key| tags(&Vec::from_iter(key.map(|key| (key, "x")))));
        slip(&Meta { annotations, labels, ..Meta::default() }).map(|slip| slip.0)
    }

    #[test]
    fn a_slip_is_told_with_its_likely_spelling() {
        for (key, likely) in [
            ("nexus.sneaksanddata.com/exprot", "export"),
            ("nexus.sneaksanddata.com/Export", "export"),
            ("nexus.sneaksanddata.com/export_to", "export-to"),
            ("nexus.sneaksanddata.com/pause", "paused"),
            ("science.sneaksanddata.com/export", "export"),
            ("science.sneaksanddata.com/shard-selector", "shard-selector"),
            ("nexus.sneakanddata.com/rollout", "rollout"),
            ("nexus.sneaksanddata.io/variant-by", "variant-by"),
            ("nexus.sneaksanddata/exprot", "export"),
            ("nexus.sneaksanddata.com.export", "export"),
        ] {
            let expected = format!("annotation {key} is unknown; did you mean nexus.sneaksanddata.com/{likely}?");
            assert_eq!(slip_in(Some(key), None), Some(expected));
        }
        assert!(slip_in(Some("nexus.sneaksanddata.com/zzz"), None).unwrap().ends_with("is unknown; remove it"));
        for key in
            ["nexus.sneaksanddata.com/export", "nexus.sneaksanddata.com/exprot", "science.sneaksanddata.com/export"]
        {
            assert!(slip_in(None, Some(key)).unwrap().ends_with("the annotation nexus.sneaksanddata.com/export?"));
        }
    }

    #[test]
    fn what_others_and_we_ourselves_write_is_no_slip() {
        for key in ["example.com/export", "export", "science.sneaksanddata.com/algorithm-name", names::GROUP] {
            assert_eq!(slip_in(Some(key), Some(key)), None, "{key}");
        }
        for key in by_users().chain(annotation::BY_US.iter().copied()) {
            assert_eq!(slip_in(Some(key), None), None, "{key}");
        }
        for key in [names::label::SHARD, names::label::REVISION, "nexus.sneaksanddata.com/region"] {
            assert_eq!(slip_in(None, Some(key)), None, "{key}");
        }
    }
}

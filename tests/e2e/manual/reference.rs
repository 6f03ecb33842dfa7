//! The reference pages, and the links of all.

use std::{collections::BTreeSet, fs};

use nexus_shared::{desired::Guard, model::names::annotation};
use nexus_tests::workspace_root;

use super::page;
use crate::common::product;

/// For each row of its tables, what the first two cells have in backticks.
fn rows(name: &str) -> Vec<[Vec<String>; 2]> {
    let quoted = |cell: Option<&str>| cell.unwrap_or_default().split('`').skip(1).step_by(2).map(Into::into).collect();
    let row = |line: &str| [1, 2].map(|index| quoted(line.split('|').nth(index)));
    page(name).lines().filter(|line| line.starts_with("| `")).map(row).collect()
}

fn named(name: &str) -> BTreeSet<String> {
    rows(name).into_iter().flat_map(|[names, _]| names).map(|it| it.split(':').next().unwrap().into()).collect()
}

#[test]
fn the_agents_flags_and_their_defaults() {
    let help = ["sync", "coordinate"].map(|it| product().agent().args([it, "--help"]).run().success().stdout).concat();
    let (help, rows) = (Vec::from_iter(help.split_whitespace()).join(" "), rows("agent.md"));
    let mut flags = BTreeSet::new();
    // Each flag is followed by its variable, and then by any default.
    for after in help.split("[env: NEXUS_").skip(1) {
        let (variable, rest) = after.split_once(']').unwrap();
        let flag = format!("--{}", variable.trim_end_matches('=').to_lowercase().replace('_', "-"));
        if let Some(default) = rest.strip_prefix(" [default: ").and_then(|rest| rest.split(']').next()) {
            assert!(
                rows.iter().any(|[names, defaults]| names.contains(&flag) && defaults.contains(&default.into())),
                "{flag}"
            );
        }
        flags.insert(flag);
    }
    assert_eq!(named("agent.md"), flags);
}

#[test]
fn the_annotations() {
    let guards = Guard::all().map(|guard| guard.annotation());
    let others = [annotation::BYPASS_PAUSES, annotation::ACCEPT_OLDER, annotation::RELOADS];
    let all = [annotation::ON_ALGORITHMS, annotation::ON_OUR_KINDS, &others].concat().into_iter().chain(guards);
    assert_eq!(named("annotations.md"), all.map(|name| annotation::short(name).into()).collect());
}

#[test]
fn the_metrics() {
    let source = fs::read_to_string(workspace_root().join("agent/src/telemetry/metrics.rs")).unwrap();
    let registered = source.split(".register(").skip(1).map(|rest| rest.split('"').nth(1).unwrap());
    let listed = named("telemetry.md");
    let listed =
        listed.iter().filter(|name| name.starts_with(char::is_lowercase)).map(|name| name.trim_end_matches("_total"));
    assert_eq!(BTreeSet::from_iter(listed), registered.collect());
}

#[test]
fn every_link_leads_somewhere() {
    let pages = fs::read_dir(workspace_root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for path in pages.chain(["README.md", "CHANGELOG.md"].map(|name| workspace_root().join(name))) {
        let text = fs::read_to_string(&path).unwrap();
        for link in text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|it| !it.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let is_it = |line: &str| {
                line.starts_with('#') && line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-") == anchor
            };
            assert!(
                target.exists() && (anchor.is_empty() || fs::read_to_string(target).unwrap().lines().any(is_it)),
                "{path:?}: {link}"
            );
        }
    }
}

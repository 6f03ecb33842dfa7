//! What stays in force when a source is written without its guards.

use serde_json::{Value, json};

use super::*;
use crate::{
    fixtures::{at, object, ours},
    model::{Change, Stream},
};

fn db() -> Key {
    Key::new(Kind::Secret, "db")
}

fn write(book: &mut Book, version: u64, annotations: &[(&str, &str)]) {
    let metadata = json!({"name": "db", "resourceVersion": version.to_string(), "annotations": ours(annotations)});
    book.note(&db(), Some(Reading::new(&Kind::Secret, &object(json!({"metadata": metadata})))));
}

fn page(book: &mut Book, name: &str, text: &str) {
    page_at(book, name, 1, &[("guards", text)]);
}

fn page_at(book: &mut Book, name: &str, version: u64, annotations: &[(&str, &str)]) {
    let metadata = json!({"name": name, "resourceVersion": version.to_string(), "annotations": ours(annotations)});
    let page = object(json!({"metadata": metadata}));
    book.note(&Key::new(Kind::ConfigMap, name), Some(Reading::new(&Kind::ConfigMap, &page)));
}

fn record(book: &mut Book, name: &str, version: u64, guards: Value) {
    page(book, name, &json!({"secret/db": {"guards": guards, "version": version.to_string()}}).to_string());
}

fn exported_to(book: &Book) -> Option<String> {
    book.in_force(&db(), &Topology::default())
        .narrowings
        .first()?
        .1
        .bars(&Default::default())
        .map(|why| why.replace("is exported only to ", ""))
}

#[test]
fn a_rewritten_source_reads_as_it_did_with_its_guards() {
    let topology = Topology::default();
    for guards in [
        &[("export", "false")][..],
        &[("export", "flase")],
        &[("export-to", "region=eu"), ("variant-by", "region"), ("rollout", "careful")],
        &[("paused", "true"), ("paused-on", "region=eu"), ("paused-reason", "why")],
    ] {
        let mut book = Book::for_an_agent();
        write(&mut book, 5, guards);
        let before = book.in_force(&db(), &topology);
        assert_ne!(before, Dependency::default());
        book.note(&db(), None);
        write(&mut book, 5, &[]);
        assert_eq!(book.in_force(&db(), &topology), before, "{guards:?}");
    }
}

#[test]
fn the_later_of_what_an_agent_saw_and_what_is_recorded_binds() {
    let mut book = Book::for_an_agent();
    write(&mut book, 6, &[("export-to", "b")]);
    write(&mut book, 7, &[]);
    record(&mut book, "nexus-guards.a", 5, json!({"export-to": "a"}));
    assert_eq!(exported_to(&book).unwrap(), "b");
    record(&mut book, "nexus-guards.a", 8, json!({"export-to": "c"}));
    assert_eq!(exported_to(&book).unwrap(), "c");
}

#[test]
fn a_release_that_is_erased_before_it_is_recorded_counts_only_for_the_keeper_of_the_record() {
    for (mut book, expected) in [(Book::default(), None), (Book::for_an_agent(), Some("a".to_owned()))] {
        record(&mut book, "nexus-guards.a", 5, json!({"export-to": "a"}));
        write(&mut book, 6, &[("export-to", "none")]);
        assert_eq!(exported_to(&book), None);
        write(&mut book, 7, &[]);
        assert_eq!(exported_to(&book), expected);
        page(&mut book, "nexus-guards.a", "{}");
        assert_eq!((exported_to(&book), book.unrecorded(&db())), (None, None));
    }
}

#[test]
fn a_page_binds_until_it_says_something_else_and_one_that_was_never_read_is_a_gap() {
    let (mut book, listed) = (Book::for_an_agent(), ["nexus-guards.a".to_owned()]);
    assert!(book.gap(listed.iter()).unwrap().contains("\"nexus-guards.a\""));
    record(&mut book, "nexus-guards.a", 5, json!({"export-to": "a"}));
    page(&mut book, "nexus-guards.a", "{\"secret/db\":");
    page_at(&mut book, "nexus-guards.a", 2, &[]);
    book.note(&Key::new(Kind::ConfigMap, "nexus-guards.a"), None);
    assert_eq!((exported_to(&book).as_deref(), book.gap(listed.iter())), (Some("a"), None));
    for annotations in [&[("guards", "[")][..], &[]] {
        page_at(&mut book, "nexus-guards.b", 3, annotations);
        assert!(book.gap(listed.iter()).unwrap().contains("\"nexus-guards.b\""));
    }
}

#[test]
fn a_guard_that_a_restore_takes_out_of_the_record_binds_for_whoever_saw_it() {
    let guarded = json!({"secret/db": {"guards": {"export-to": "a"}, "version": "5"}}).to_string();
    for (mut book, version, expected) in
        [(Book::default(), 20, true), (Book::for_an_agent(), 2, true), (Book::for_an_agent(), 20, false)]
    {
        page_at(&mut book, "nexus-guards.a", 10, &[("guards", &guarded)]);
        page_at(&mut book, "nexus-guards.a", version, &[("guards", "{}")]);
        assert_eq!(exported_to(&book).is_some(), expected, "{version}");
    }
}

#[test]
fn only_a_remembered_guard_that_cannot_be_read_is_blamed_for_that() {
    let mut book = Book::for_an_agent();
    write(&mut book, 5, &[("export-to", "a"), ("export", "flase")]);
    write(&mut book, 6, &[("pausd", "true")]);
    let blamed = [Guard::Export, Guard::Narrowing(crate::resolve::narrowing::EXPORT_TO)]
        .map(|it| book.remembers_nonsense(&db(), it, &Topology::default()));
    assert_eq!(blamed, [true, false]);
}

#[test]
fn what_only_an_agent_remembers_of_a_deleted_source_lasts_thirty_days_or_while_it_is_needed() {
    let mut book = Book::for_an_agent();
    write(&mut book, 5, &[("export-to", "a")]);
    book.note(&db(), None);
    for (day, is_needed, expected) in [(0, false, true), (30, false, true), (31, true, true), (31, false, false)] {
        book.age(at(day * 86_400), |_| false, |_| is_needed);
        assert_eq!(exported_to(&book).is_some(), expected, "day {day}");
    }
}

#[test]
fn the_plugins_pause_holds_unless_a_later_version_has_spoken_or_an_author_wrote_it() {
    for (keeper, paused_in, version, said, expected) in [
        ("pauses", "6", 7, &[][..], true),
        ("pauses", "6", 5, &[("paused", "false")], true),
        ("pauses", "6", 7, &[("paused", "false")], false),
        ("algorithm-pauses", "6", 7, &[], false),
        // Restored from a cluster with higher versions.
        ("pauses", "5000", 7, &[], true),
        ("pauses", "5000", 7, &[("paused", "false")], false),
    ] {
        let (mut book, mut topology) = (Book::for_an_agent(), Topology::default());
        let pauses = json!({"secret/db": {"guards": {"paused": "true"}, "version": paused_in}});
        let fleet = object(json!({"metadata": {"name": keeper, "resourceVersion": "8"}, "spec": {"pauses": pauses}}));
        topology.observe(&Stream::Fleet, Change::Applied(fleet));
        write(&mut book, version, said);
        assert_eq!(book.in_force(&db(), &topology).pause.is_some(), expected, "{keeper} {version} {said:?}");
    }
}

#[test]
fn a_remembered_guard_of_a_later_release_lets_nothing_out() {
    let mut book = Book::for_an_agent();
    record(&mut book, "nexus-guards.a", 5, json!({"of-a-later-release": "region=eu"}));
    assert!(book.in_force(&db(), &Topology::default()).unreadable.unwrap().contains("\"of-a-later-release\""));
}

#[test]
fn a_rule_gives_way_to_a_guard_that_the_source_had_whichever_is_heard_of_first() {
    let rules = |value: &str| {
        let set = crate::fixtures::tags(&[("export-to", value)]);
        [Rule::new(crate::desired::RuleSpec { pattern: "secret/*".into(), set })]
    };
    for (recorded, expected) in
        [(json!({"export-to": "own"}), "own"), (json!({"export-to": "old", "export-to-rule": "secret/*"}), "new")]
    {
        for (mut book, is_record_first) in
            [(Book::for_an_agent(), true), (Book::for_an_agent(), false), (Book::default(), false)]
        {
            write(&mut book, 9, &[]);
            if !is_record_first {
                book.apply_rules(&db(), Some(Version(9)), &rules("new"));
            }
            record(&mut book, "nexus-guards.a", 5, recorded.clone());
            book.apply_rules(&db(), Some(Version(9)), &rules("new"));
            assert_eq!(exported_to(&book).as_deref(), Some(expected));
            book.apply_rules(&db(), Some(Version(9)), &[]);
            assert_eq!(exported_to(&book).as_deref(), Some(expected), "without the rule");
        }
    }
}

//! `recover`: writes a shard's copy back to the source that it came from. Values pass through memory only.

use std::collections::BTreeSet;

use jiff::Timestamp;
use nexus_shared::{
    catalog::Member,
    cluster::{Detail, Filter, Mode},
    desired::{Guards, ruled},
    fleet::View,
    model::{
        Key, Kind, Object, Tags,
        names::{self, label},
        text,
    },
    ownership::recovery::Survivor,
};
use serde_json::{Value, json};

use crate::{
    connection::{Connection, ConnectionArgs},
    failure::{Doing, Failure, Outcome},
    fleet::Fleet,
    output,
    setup::Presence,
};

/// Write a shard's copy of a Secret or ConfigMap back to its source, which is created if need be
///
/// A variant's copy goes to that variant. The source gets the guards that were in force on it.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true).args(["names", "all"]))]
#[command(after_help = "Examples:
  kubectl nexus recover secret/db --shard-context eu-1
  kubectl nexus recover --all --shard-context eu-1")]
pub struct Args {
    /// The name of a copy or of its source: secret/db, configmap/settings
    #[arg(value_name = "NAME", value_parser = dependency)]
    names: Vec<Key>,
    /// Every source that is missing, or older than the copy
    #[arg(long)]
    all: bool,
    /// The kubeconfig context of the shard
    #[arg(long, value_name = "CONTEXT")]
    shard_context: String,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

fn dependency(typed: &str) -> Result<Key, String> {
    let (kind, name) = typed.trim().split_once('/').filter(|(_, name)| names::is_object_name(name)).unwrap_or_default();
    let kind = Kind::DEPENDENCIES.into_iter().find(|it| crate::flags::is_called(it, kind));
    kind.map(|kind| Key::new(kind, name)).ok_or_else(|| "use secret/NAME or configmap/NAME".into())
}

/// One source to write.
struct Recovery {
    copy: Survivor,
    source: Key,
    stored: Option<Object>,
    is_named: bool,
}

impl Recovery {
    /// Those that it changes.
    fn keys(&self) -> BTreeSet<String> {
        self.copy.difference(self.stored.as_ref()).1
    }
}

/// It holds values, so only a test may show it.
#[cfg_attr(test, derive(Debug, PartialEq))]
enum Step {
    Warn(String),
    Patch(Key, Value),
    Create(Value),
}

impl Args {
    pub async fn run(self, flags: &ConnectionArgs) -> Outcome {
        let fleet = Fleet::load(flags.controller().await?).await?;
        let (controller, shard) = (&fleet.connection, flags.shard(&self.shard_context, &fleet.connection).await?);
        let presence = Presence::find(&fleet, &shard).await?;
        let copies = self.copies(&fleet, &shard, &presence).await?;
        let (mut candidates, mut faults) = self.match_up(&fleet, &shard.place, &presence, copies);
        for Recovery { source, stored, .. } in &mut candidates {
            let found =
                controller.cluster.get(&controller.collection(source.kind.name()), &source.name, Detail::Whole).await;
            *stored = found.doing(format_args!("read {source}"))?;
        }
        let recoveries = due(candidates, &fleet.view, &presence);
        for it @ Recovery { copy, source, stored, .. } in &recoveries {
            let what = if stored.is_some() { "to update" } else { "to create" };
            output::say(&format!(
                "{what}: {source} from the copy {}; keys: {}",
                copy.key,
                text::some_of(it.keys(), 20)
            ))?;
        }
        let count = text::count(recoveries.len(), "source");
        output::confirm(
            &format!("Write {count} in {}? Other shards will get the content.", controller.place),
            self.yes || recoveries.is_empty(),
        )?;
        for recovery in &recoveries {
            match write(&fleet, recovery).await {
                Ok(()) => output::say(&format!("{} recovered", recovery.source))?,
                Err(failure) => faults.push(failure.into_message()),
            }
        }
        if recoveries.is_empty() && faults.is_empty() {
            output::say("nothing to recover from this shard")?;
        }
        if faults.is_empty() { Ok(()) } else { Err(Failure::listing("not recovered:", faults)) }
    }

    async fn copies(&self, fleet: &Fleet, shard: &Connection, presence: &Presence) -> Outcome<Vec<Survivor>> {
        let (owner, mut copies) = (presence.owner(fleet, presence.shard.as_deref().unwrap_or_default()), Vec::new());
        for kind in Kind::DEPENDENCIES.iter().filter(|kind| self.all || self.names.iter().any(|it| it.kind == **kind)) {
            let read = |object: Object| Survivor::new(Key::new(kind.clone(), &object.meta.name), object, &owner);
            let ours = Filter::Labelled(label::APP.into());
            let listed = shard.cluster.list(&shard.collection(kind.name()), &ours, Detail::Whole, read).await;
            copies.extend(listed.doing(format_args!("list {}s on the shard", kind.name()))?.0.into_iter().flatten());
        }
        Ok(copies)
    }

    /// The copies that were asked for, each with its source, and why anything else cannot be recovered.
    fn match_up(
        &self,
        fleet: &Fleet,
        place: &str,
        presence: &Presence,
        copies: Vec<Survivor>,
    ) -> (Vec<Recovery>, Vec<String>) {
        let (mut recoveries, mut faults, mut unmatched) = (Vec::new(), Vec::new(), BTreeSet::from_iter(&self.names));
        for copy in copies {
            let source =
                copy.source(routed(&fleet.view, &copy.key, member(&fleet.view, presence), fleet.now()).as_ref());
            let names_it = |name: &Key| *name == copy.key || Some(name) == source.as_ref();
            let is_named = self.names.iter().any(names_it);
            unmatched.retain(|name| !names_it(name));
            match source {
                _ if !self.all && !is_named => {}
                Some(source) => recoveries.push(Recovery { copy, source, stored: None, is_named }),
                None => faults.push(format!(
                    "{}: its copy does not say whether it is a variant's; pause the shard, create the source with its \
                     annotations, and name it again",
                    copy.key
                )),
            }
        }
        faults.extend(
            unmatched.iter().map(|key| format!("{key}: no copy of ours in {place} comes from it; try another shard")),
        );
        (recoveries, faults)
    }
}

fn member<'a>(view: &'a View, presence: &Presence) -> Option<&'a Member> {
    view.catalog.topology.shards.get(presence.shard.as_ref()?)
}

/// Each source once, if it is missing, or differs and was named or is older than the copy.
fn due(mut candidates: Vec<Recovery>, view: &View, presence: &Presence) -> Vec<Recovery> {
    let epoch = member(view, presence).filter(|it| it.uid == presence.ledger.shard_uid).map(|_| presence.ledger.epoch);
    let mut sources = BTreeSet::new();
    candidates.retain(|it| {
        let is_behind = |stored| !it.keys().is_empty() && (it.is_named || it.copy.is_ahead_of(stored, epoch));
        it.stored.as_ref().is_none_or(is_behind) && sources.insert(it.source.clone())
    });
    candidates
}

/// The source that the shard would get now, if the controller cluster knows enough to tell.
fn routed(view: &View, key: &Key, member: Option<&Member>, now: Timestamp) -> Option<Key> {
    match member.and_then(|member| view.route(key, member)) {
        Some(route) => route.origin.source().cloned(),
        None => {
            view.version(key, now).filter(|_| member.is_some() || !view.catalog.is_routed(key)).map(|_| key.clone())
        }
    }
}

/// The annotations for those of `had` on which the controller cluster says nothing, and remembers nothing.
fn lost_guards(view: &View, key: &Key, had: &Guards) -> Tags {
    let (said, remembered) = view.said_and_remembered(key);
    // A rule of the Fleet makes up only for what a rule gave.
    let by_rules = ruled(&view.catalog.topology.fleet.rules, key).unwrap_or_default();
    let is_given =
        |guard| said.has(guard) && said.rule(guard).is_none() || had.rule(guard).is_some() && by_rules.has(guard);
    let lost = had.iter().filter(|(guard, _)| !is_given(*guard));
    lost.map(|(guard, value)| (guard.annotation().into(), remembered.value(guard).unwrap_or(value).into())).collect()
}

fn steps(fleet: &Fleet, Recovery { copy, source, stored, .. }: &Recovery) -> Outcome<Vec<Step>> {
    let (mut steps, mut guards) = (Vec::new(), Tags::new());
    // The base goes first: without its guards, a variant would be a Secret like any other.
    for (key, had) in copy.guards().iter().filter(|(key, _)| [source, &copy.key].contains(key)) {
        let lost = lost_guards(&fleet.view, key, had);
        if key == source {
            guards = lost;
        } else if fleet.view.version(key, fleet.now()).is_none() {
            let lost = Vec::from_iter(lost.iter().map(|(name, value)| format!("{name}={value}"))).join(", ");
            steps.push(Step::Warn(format!(
                "{key}, the base of {source}, is missing; recover it from a shard that gets it, or create it with: {lost}"
            )));
        } else if !lost.is_empty() {
            steps.push(Step::Patch(key.clone(), json!({"metadata": {"annotations": lost}})));
        }
    }
    steps.push(match stored {
        Some(it)
            if it.content.raw("immutable") == Some("true")
                || it.content.raw("type") != copy.object.content.raw("type") =>
        {
            let why = format!("{source} is immutable or of another type; delete it, and recover it again");
            return Err(Failure::not_so(why));
        }
        Some(stored) => {
            let (mut patch, _) = copy.difference(Some(stored));
            patch.insert(
                "metadata".into(),
                json!({"resourceVersion": stored.meta.resource_version, "annotations": guards}),
            );
            Step::Patch(source.clone(), patch.into())
        }
        None => {
            let mut new = Object::named(&source.name);
            [new.meta.labels, new.meta.annotations] = copy.tags();
            new.meta.annotations.extend(guards);
            new.content = copy.object.content.bare();
            Step::Create(json!(new.manifest("v1", source.kind.name())))
        }
    });
    Ok(steps)
}

async fn write(fleet: &Fleet, recovery: &Recovery) -> Outcome {
    let (cluster, source) = (&fleet.connection.cluster, &recovery.source);
    let sources = fleet.connection.collection(source.kind.name());
    for step in steps(fleet, recovery)? {
        match step {
            Step::Warn(line) => output::warn(&line),
            Step::Patch(key, patch) => {
                _ = cluster.merge_patch(&sources, &key.name, &patch).await.doing(format_args!("write {key}"))?
            }
            Step::Create(body) => {
                _ = cluster.create(&sources, &body, Mode::Real).await.doing(format_args!("write {source}"))?
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use nexus_shared::{api::FORMAT, model::Digest};

    use super::*;
    use crate::fixtures::{args, assert_lines, assert_refusal, at, fleet, key, object, view};

    /// One that says nothing of its source, as NCC leaves it.
    fn copy(name: &str) -> Survivor {
        let labels = json!({label::APP: names::NCC, label::OWNER: "us"});
        let copy = object(&json!({"metadata": {"name": name, "labels": labels}, "data": {"a": "new"}}));
        Survivor::new(Key::new(Kind::Secret, name), copy, "us").unwrap()
    }

    #[test]
    fn a_source_that_exists_is_overwritten_by_a_copy_of_unknown_age_only_if_it_was_named() {
        for (typed, stored, expected, faults) in [
            ("secret/db", Some("old"), 1, &["!secret/"][..]),
            ("secret/db", Some("new"), 0, &["!secret/"]),
            ("--all", Some("old"), 0, &["secret/lost: its copy does not say"]),
            ("--all", None, 1, &["secret/lost: its copy does not say"]),
            ("secret/other", None, 0, &["secret/other: no copy of ours in there", "!secret/lost"]),
        ] {
            let (fleet, presence) = (fleet(view("fleet", &[])), Presence::unseen("nexus"));
            let args = args::<Args>(&format!("{typed} --shard-context there"));
            let (mut candidates, found) = args.match_up(&fleet, "there", &presence, vec![copy("db"), copy("lost")]);
            candidates.iter_mut().for_each(|it| it.stored = stored.map(|value| object(&json!({"data": {"a": value}}))));
            assert_eq!(due(candidates, &fleet.view, &presence).len(), expected, "{typed} {stored:?}");
            assert_lines(&found, faults, typed);
        }
    }

    /// Of `db` at second 0, or of its variant, while `db` had `variant-by`.
    fn marked(source: &str) -> Survivor {
        let source = key(source);
        let lineage = json!({"name": Digest::of(&source), "uid": "1", "version": "5", "time": at(0), "epoch": "1"});
        let ancestry = json!({"source": source, "guards": {"secret/db": {"variant-by": "region"}}});
        let marks =
            json!({"format": FORMAT, "owner": "us", "of": "secret/db", "source": lineage, "ancestry": ancestry});
        let mut object = copy("db").object;
        object.meta.annotations.insert(names::annotation::MARKS.into(), marks.to_string());
        Survivor::new(key("secret/db"), object, "us").unwrap()
    }

    #[test]
    fn all_takes_a_source_that_a_backup_has_turned_back_and_not_one_that_was_written_since() {
        for (written, expected) in [(-60, 1), (60, 0)] {
            let managers =
                json!([{"manager": "a", "time": at(written), "apiVersion": "v1", "fieldsV1": {"f:data": {}}}]);
            let metadata = json!({"creationTimestamp": at(30), "managedFields": managers});
            let stored = Some(object(&json!({"apiVersion": "v1", "metadata": metadata, "data": {"a": "other"}})));
            let it = Recovery { copy: marked("secret/db"), source: key("secret/db"), stored, is_named: false };
            assert_eq!(due(vec![it], &view("fleet", &[]), &Presence::unseen("nexus")).len(), expected, "{written}");
        }
    }

    #[test]
    fn the_base_of_a_variant_gets_its_guards_first() {
        for (source, has_base, expected) in [
            ("secret/db", false, &["Create"][..]),
            ("secret/db.eu", true, &["Patch(Key { kind: Secret, name: \"db\" }", "Create"]),
            ("secret/db.eu", false, &["the base of secret/db.eu, is missing", "Create"]),
        ] {
            let mut view = view("fleet", &[]);
            view.dependencies.retain(|_, _| has_base);
            let it = Recovery { copy: marked(source), source: key(source), stored: None, is_named: true };
            let steps = Vec::from_iter(steps(&fleet(view), &it).unwrap().iter().map(|step| format!("{step:?}")));
            assert_lines(&steps, expected, source);
            assert!(steps.len() == expected.len() && steps[0].contains("variant-by"), "{steps:?}");
        }
    }

    #[test]
    fn a_source_is_created_or_patched_at_the_version_that_was_shown() {
        let patch = json!({"data": {"a": "new", "b": null}, "metadata": {"resourceVersion": "7", "annotations": {}}});
        let new = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": {"a": "new"}});
        for (stored, expected) in [
            (None, Ok(Step::Create(new))),
            (
                Some(json!({"metadata": {"resourceVersion": "7"}, "data": {"b": "x"}})),
                Ok(Step::Patch(key("secret/db"), patch)),
            ),
            (Some(json!({"immutable": true})), Err("delete it, and recover it again")),
            (Some(json!({"type": "kubernetes.io/tls"})), Err("of another type")),
        ] {
            let recovery = Recovery {
                copy: copy("db"),
                source: key("secret/db"),
                stored: stored.as_ref().map(object),
                is_named: true,
            };
            match (steps(&fleet(view("fleet", &[])), &recovery), expected) {
                (steps, Ok(expected)) => assert_eq!(steps.unwrap(), [expected]),
                (steps, Err(words)) => assert_refusal(steps, Some(words), words),
            }
        }
    }

    #[test]
    fn a_guard_comes_back_only_where_the_source_has_no_word_on_it() {
        let export = nexus_shared::desired::Guard::Export.annotation();
        let had = Guards::read(&Tags::from([(export.into(), "false".into())]));
        for (annotations, expected) in [(&[][..], Some("false")), (&[("export", "true")], None)] {
            let lost = lost_guards(&view("secret/db", annotations), &key("secret/db"), &had);
            assert_eq!(lost.get(export).map(String::as_str), expected, "{annotations:?}");
        }
    }
}

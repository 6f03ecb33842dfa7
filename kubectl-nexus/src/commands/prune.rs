//! `prune`: releases held removals, exactly those that it listed.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use nexus_shared::{
    api::State,
    catalog::Member,
    fleet::{Among, Scope, View},
    model::{Digest, Key, Outage, Stream, names::annotation, text},
};

use crate::{
    connection::ConnectionArgs,
    failure::{Failure, Outcome},
    fleet::Fleet,
    output::{self, Page, Table},
    select::{OnShards, Selection, Shared},
    waiting::{self, Progress},
};

/// The annotations of an object may total 256 KiB, and an id takes 17 bytes.
const MOST_PER_SHARD: usize = 10_000;

/// Remove the copies whose removal is held
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus prune                   # lists them, then asks
  kubectl nexus prune forecast --shard eu-1 --yes")]
pub struct Args {
    /// Only these: forecast, mla/forecast, secret/db
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    shards: OnShards,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// How long to wait for the shards
    #[arg(long, default_value = "2m", value_parser = crate::flags::duration, value_name = "DURATION")]
    timeout: Duration,
}

type Holds = BTreeMap<String, Vec<(Key, Digest)>>;

fn copies(count: usize) -> String {
    if count == 1 { "1 copy".into() } else { format!("{count} copies") }
}

/// The value of a shard's annotation that releases `more`. What an earlier prune released stays so while it is held.
fn releasing(view: &View, shard: &Member, more: &[(Key, Digest)]) -> Option<String> {
    let earlier = view.entries(shard).filter_map(|entry| entry.hold).filter(|id| shard.pruned.contains(id));
    let ids = BTreeSet::from_iter(earlier.chain(more.iter().map(|(_, id)| *id)));
    (!ids.is_empty()).then(|| Vec::from_iter(ids.iter().map(Digest::to_string)).join(","))
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let mut fleet = Fleet::follow(connection.controller().await?).await?.require()?;
        let keys = Selection { names: self.names.clone(), selector: None }.keys(&fleet, Shared::Refuse)?;
        let choice = choose(&fleet.view, &keys, &self.shards.among(&fleet)?, fleet.now())?;
        show(&fleet.view, &choice)?;
        let Choice { holds, unconfirmable, .. } = choice;
        let rest = || {
            let names = text::some_of(&unconfirmable, 8);
            let why = format!(
                "cannot prune {names}: without its CRD the controller cluster cannot say that a source is gone; \
                 install the CRD again, or delete the copies on the shards"
            );
            if unconfirmable.is_empty() { Ok(()) } else { Err(Failure::not_so(why)) }
        };
        let count = holds.values().map(Vec::len).sum::<usize>();
        if count == 0 {
            rest()?;
            return output::say(&match self.names.is_empty() {
                true => "nothing is held".into(),
                false => format!(
                    "nothing is held as {}; a copy that a held algorithm uses goes when that is pruned",
                    text::printable(&text::some_of(&self.names, 8))
                ),
            });
        }
        output::confirm(&format!("Remove {}, and what only they use?", copies(count)), self.yes)?;
        for (shard, holds) in &holds {
            let ids = releasing(&fleet.view, fleet.shard(shard)?, holds);
            fleet.annotate(&Scope::Shard(shard.clone()), &[(annotation::PRUNE, ids)]).await?;
        }
        let progress = waiting::until(&mut fleet, self.timeout, |view, now| look(view, &holds, now));
        let late = |names| format!("{names} did not finish; the removal stays released, and happens when it can");
        progress.await?.conclude("some copies could not be removed; the agents keep trying", late)?;
        let (mut removed, mut shards) = (0, BTreeSet::new());
        for (name, holds) in &holds {
            if releasing(&fleet.view, fleet.shard(name)?, &[]).is_none() {
                fleet.annotate(&Scope::Shard(name.clone()), &[(annotation::PRUNE, None)]).await?;
            }
            for (key, _) in holds {
                if fleet.view.entry(fleet.shard(name)?, key).is_some() {
                    output::warn(&format!("{name} keeps {key}: its source came back after it was listed"));
                } else {
                    removed += 1;
                    shards.insert(name);
                }
            }
        }
        output::say(&format!("removed {} from {}", copies(removed), text::count(shards.len(), "shard")))?;
        rest()
    }
}

#[derive(Default)]
struct Choice {
    /// What can be released.
    holds: Holds,
    /// What is held, and no agent would remove.
    unconfirmable: BTreeSet<Key>,
    /// The shards that hold more than one run can release.
    overfull: Vec<String>,
}

fn choose(view: &View, keys: &[Key], among: &Among, now: Timestamp) -> Outcome<Choice> {
    let mut choice = Choice::default();
    let lacks_crd =
        |key: &Key| matches!(view.listing(&Stream::Sources(key.kind.clone())), Some(Err(Outage::NotInstalled)));
    for shard in view.among(among) {
        let held = keys.iter().filter_map(|key| Some((key.clone(), view.entry(shard, key)?.hold?)));
        let (stuck, mut held): (Vec<_>, Vec<_>) = held.partition(|(key, _)| lacks_crd(key));
        choice.unconfirmable.extend(stuck.into_iter().map(|(key, _)| key));
        if held.is_empty() {
            continue;
        } else if let Some(why) = view.catalog.topology.freeze(shard, now) {
            let name = &shard.name;
            return Err(Failure::not_so(format!(
                "cannot prune {name} while {why}; resume it, or choose another --shard"
            )));
        }
        choice.overfull.extend((held.len() > MOST_PER_SHARD).then(|| shard.name.clone()));
        held.truncate(MOST_PER_SHARD);
        choice.holds.insert(shard.name.clone(), held);
    }
    Ok(choice)
}

fn show(view: &View, choice: &Choice) -> Outcome {
    for name in &choice.overfull {
        output::warn(&format!("taking the first {MOST_PER_SHARD} on {name}; run prune again for the rest"));
    }
    let (mut page, mut table) = (Page::new(), Table::with_header(&["SHARD", "NAME", "WHY"]));
    for shard in view.members(None) {
        for (key, _) in choice.holds.get(&shard.name).into_iter().flatten() {
            let why = view.entry(shard, key).and_then(|entry| entry.message.as_deref()).unwrap_or_default();
            table.row([shard.name.as_str(), &key.to_string(), why].map(Into::into));
        }
    }
    if !choice.holds.is_empty() {
        table.write(&mut page);
    }
    page.print().map(drop)
}

/// How far the shards are with the holds that were released.
fn look(view: &View, holds: &Holds, now: Timestamp) -> Progress {
    let mut progress = Progress::default();
    for (name, holds) in holds {
        let Some(shard) = view.catalog.topology.shards.get(name) else { continue };
        for entry in holds.iter().filter_map(|(key, id)| view.entry(shard, key).filter(|entry| entry.hold == Some(*id)))
        {
            let cause = || format!("{}: {}", entry.name, entry.message.as_deref().unwrap_or_default());
            match entry.state {
                State::Failed => progress.failed.push(format!("{name}: {}", cause())),
                _ => progress.awaits(view, name, now, cause),
            }
        }
    }
    progress
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{among, at, key, report, view};

    #[test]
    fn only_holds_that_an_agent_would_act_on_are_released() {
        // `eu` holds `mla/gone` for its removal, and `us` holds `mla/a` for a newer Secret.
        for (paused, shards, has_crd, expected) in [
            ("mla/a", "", true, Ok(["eu", ""])),
            ("mla/a", "us", true, Ok(["", ""])),
            ("mla/a", "", false, Ok(["", "mla/gone"])),
            ("shard/us", "", true, Ok(["eu", ""])),
            ("shard/eu", "", true, Err("cannot prune eu while the shard is paused")),
            ("fleet", "", true, Err("cannot prune eu while the fleet is paused")),
        ] {
            let (mut view, keys) = (view(paused, &[("paused", "true")]), ["mla/a", "mla/gone"].map(key));
            report(&mut view, "eu", "mla/gone", json!({"state": "Held", "hold": "1"}));
            report(&mut view, "us", "mla/a", json!({"state": "Held"}));
            if !has_crd {
                view.lose(&Stream::Sources(keys[0].kind.clone()), Outage::NotInstalled);
            }
            match (choose(&view, &keys, &among(shards), at(1)), expected) {
                (Ok(choice), Ok(expected)) => {
                    let found = [text::some_of(choice.holds.keys(), 9), text::some_of(&choice.unconfirmable, 9)];
                    assert_eq!(found, expected, "{paused} {shards}");
                }
                (Err(refusal), Err(words)) => assert!(refusal.into_message().starts_with(words), "{paused}"),
                (choice, _) => panic!("{paused} {shards}: refused is {}", choice.is_err()),
            }
        }
    }

    #[test]
    fn a_released_hold_is_awaited_for_as_long_as_the_shard_reports_it() {
        let holds = Holds::from([("eu".into(), vec![(key("mla/gone"), "1".parse().unwrap())])]);
        for (state, hold, expected) in [("Held", "1", (1, 0)), ("Failed", "1", (0, 1)), ("Held", "2", (0, 0))] {
            let mut view = view("fleet", &[]);
            report(&mut view, "eu", "mla/gone", json!({"state": state, "hold": hold}));
            let progress = look(&view, &holds, at(1));
            assert_eq!((progress.waiting.len(), progress.failed.len()), expected, "{state} {hold}");
        }
    }

    #[test]
    fn an_earlier_release_stays_for_as_long_as_its_hold() {
        let id = |text: &str| text.parse::<Digest>().unwrap();
        for (pruned, more, expected) in
            [("1", "2", &["1", "2"][..]), ("3", "2", &["2"]), ("1", "", &["1"]), ("3", "", &[])]
        {
            let mut view = view("shard/eu", &[("prune", pruned)]);
            report(&mut view, "eu", "mla/gone", json!({"state": "Held", "hold": "1"}));
            let more = Vec::from_iter((!more.is_empty()).then(|| (key("mla/other"), id(more))));
            let ids = releasing(&view, &view.catalog.topology.shards["eu"], &more);
            assert!(
                ids.iter().flat_map(|ids| ids.split(',')).map(id).eq(expected.iter().map(|it| id(it))),
                "{pruned}: {ids:?}"
            );
        }
    }
}

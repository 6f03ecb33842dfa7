//! `prune`: releases held removals, exactly those that it listed.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use nexus_shared::{
    api::State,
    fleet::Scope,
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
    #[arg(long, default_value = "2m", value_parser = crate::cli::duration, value_name = "DURATION")]
    timeout: Duration,
}

type Holds = BTreeMap<String, Vec<(Key, Digest)>>;

fn copies(count: usize) -> String {
    if count == 1 { "1 copy".into() } else { format!("{count} copies") }
}

/// The holds that a shard's annotation releases, and that it still reports.
fn released(fleet: &Fleet, shard: &str) -> Outcome<Vec<Digest>> {
    let shard = fleet.shard(shard)?;
    Ok(fleet.view.entries(shard).filter_map(|entry| entry.hold).filter(|id| shard.pruned.contains(id)).collect())
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let mut fleet = Fleet::follow(connection.controller().await?).await?.require()?;
        let (holds, unconfirmable) = self.list(&fleet)?;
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
            // What an earlier prune released on a shard that has not acted yet stays released.
            let ids: BTreeSet<_> = holds.iter().map(|(_, id)| *id).chain(released(&fleet, shard)?).collect();
            let ids = Vec::from_iter(ids.iter().map(Digest::to_string)).join(",");
            fleet.annotate(&Scope::Shard(shard.clone()), &[(annotation::PRUNE, Some(ids))]).await?;
        }
        let progress = waiting::until(&mut fleet, self.timeout, |view, now| {
            let mut progress = Progress::default();
            for (name, holds) in &holds {
                let Some(shard) = view.topology.shards.get(name) else { continue };
                for entry in
                    holds.iter().filter_map(|(key, id)| view.entry(shard, key).filter(|entry| entry.hold == Some(*id)))
                {
                    let cause = || format!("{}: {}", entry.name, entry.message.as_deref().unwrap_or_default());
                    match entry.state {
                        State::Failed => progress.failed.push(format!("{name}: {}", cause())),
                        _ => progress.awaits(view, name, now, cause),
                    }
                }
            }
            progress
        });
        let late = |names| format!("{names} did not finish; the removal stays released, and happens when it can");
        progress.await?.conclude("some copies could not be removed; the agents keep trying", late)?;
        let (mut removed, mut shards) = (0, BTreeSet::new());
        for (name, holds) in &holds {
            if released(&fleet, name)?.is_empty() {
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

    /// Prints and returns what can be released, and returns what is held but no agent would remove.
    fn list(&self, fleet: &Fleet) -> Outcome<(Holds, BTreeSet<Key>)> {
        let (view, now, among) = (&fleet.view, fleet.now(), self.shards.among(fleet)?);
        let keys = Selection { names: self.names.clone(), selector: None }.keys(fleet, Shared::Refuse)?;
        let (mut holds, mut table) = (Holds::new(), Table::with_header(&["SHARD", "NAME", "WHY"]));
        let mut unconfirmable = BTreeSet::new();
        let lacks_crd =
            |key: &Key| matches!(view.listing(&Stream::Sources(key.kind.clone())), Some(Err(Outage::NotInstalled)));
        for shard in view.among(&among) {
            let (name, entries) = (&shard.name, keys.iter().filter_map(|key| view.entry(shard, key)));
            let held = entries.filter_map(|entry| Some((entry, entry.hold?)));
            let (stuck, held): (Vec<_>, Vec<_>) = held.partition(|(entry, _)| lacks_crd(&entry.name));
            unconfirmable.extend(stuck.into_iter().map(|(entry, _)| entry.name.clone()));
            if let Some(why) = view.topology.freeze(shard, now).filter(|_| !held.is_empty()) {
                let refusal = format!("cannot prune {name} while {why}; resume it, or choose another --shard");
                return Err(Failure::not_so(refusal));
            }
            if held.len() > MOST_PER_SHARD {
                output::warn(&format!("taking the first {MOST_PER_SHARD} on {name}; run prune again for the rest"));
            }
            for (entry, id) in held.into_iter().take(MOST_PER_SHARD) {
                let why = entry.message.as_deref().unwrap_or_default();
                table.row([name.as_str(), &entry.name.to_string(), why].map(Into::into));
                holds.entry(name.clone()).or_default().push((entry.name.clone(), id));
            }
        }
        if !holds.is_empty() {
            let mut page = Page::new();
            table.write(&mut page);
            page.print()?;
        }
        Ok((holds, unconfirmable))
    }
}

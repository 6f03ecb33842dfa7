//! `diff`: what the agent would do on a shard.

mod budget;
mod rehearsal;
mod render;
mod trial;
mod unlisted;

use std::collections::BTreeSet;

use nexus_shared::{
    api::{Assignment, Entry, State},
    catalog::Member,
    desired::Shards,
    fleet::{Among, View},
    model::{Key, Tags, names, text},
};

use self::rehearsal::{Premise, Rehearsal};
use crate::{
    connection::ConnectionArgs,
    failure::{Failure, Outcome},
    fleet::Fleet,
    output::{self, Page, Tone},
    select::{self, OnShards, Shared},
    setup::Presence,
};

/// Show what the agent would create, change, delete or refuse on a shard; exit 1 if anything
///
/// It changes nothing, and works before `join`, as the preview of a takeover. Of a Secret it shows only which keys
/// differ.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus diff --shard-context eu-1
  kubectl nexus diff forecast --shard-context eu-1
  kubectl nexus diff --shard-context eu-1 --resumed           # before resume
  kubectl nexus diff --shard-context new --label region=eu    # before join")]
pub struct Args {
    /// Only these, with their dependencies: forecast, mla/forecast, secret/db
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The kubeconfig context of the shard
    #[arg(long, value_name = "CONTEXT")]
    shard_context: String,
    /// The Shard that the cluster is [default: the one that it has joined as, else the context's name]
    #[arg(long, value_name = "SHARD")]
    shard: Option<String>,
    /// The same, by labels that only one Shard has
    #[arg(long, value_name = "SELECTOR", conflicts_with = "shard")]
    shard_selector: Option<Shards>,
    /// Suppose that the Shard has this label; can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = crate::flags::label)]
    label: Vec<(String, String)>,
    /// The agent's --owner [default: the running agent's, else controller-cluster]
    #[arg(long, value_name = "NAME", value_parser = names::parse_owner)]
    owner: Option<String>,
    /// Suppose that nothing is paused, to see what `resume` would let through
    #[arg(long)]
    resumed: bool,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let controller = connection.controller().await?;
        let shard = connection.shard(&self.shard_context, &controller).await?;
        let fleet = Fleet::snapshot(controller).await;
        let presence = Presence::find(&fleet, &shard).await?;
        let among = OnShards { shard: None, shard_selector: self.shard_selector.clone() }.among(&fleet)?;
        let name = self.shard_meant(&among, presence.shard.as_deref())?.to_owned();
        let name = &name;
        let member = fleet.view.catalog.topology.shards.get(name);
        if member.is_none() {
            output::note(&format!(
                "{name} has not joined; supposing a new Shard with {}",
                text::count(self.label.len(), "label")
            ));
        }
        let mut labels: Tags = member.map(|member| member.own_labels.clone()).unwrap_or_default();
        labels.extend(self.label.iter().cloned());
        let (named, only) = extent(&fleet.view, &select::resolve(&self.names, &fleet, Shared::All)?);
        let owner = self.owner.clone().unwrap_or_else(|| presence.owner(&fleet, name));
        let budget = budget::of_agent(&shard, member.is_some()).await?;
        let premise =
            Premise { name, member, labels, owner, budget, ledger: presence.ledger, only, resumed: self.resumed };
        let Rehearsal { changes, mut entries } = rehearsal::run(&fleet, &shard, &premise).await?;
        // What is wrong with a dependency is told in the entries of its users.
        entries.retain(|entry| premise.concerns(&entry.name) || entry.behind.iter().any(|key| named.contains(key)));
        let obstacles = Vec::from_iter(entries.iter().filter_map(|entry| Some((obstacle(entry)?, entry))));
        show(&changes, &obstacles)?;
        if let behind @ [_, ..] = &*behind(&fleet.view, member, |key| premise.concerns(key)) {
            let names = text::some_of(behind, 5);
            output::note(&format!(
                "compared with this shard's revision, which is not the newest: {names}; see `kubectl nexus rollout status`"
            ));
        }
        if differs(changes.len(), &obstacles) {
            return Err(Failure::NotSo(Vec::new()));
        }
        output::note(&format!("no differences in {}", shard.place));
        Ok(())
    }

    /// `joined_as` is the Shard that the cluster's agent syncs.
    fn shard_meant<'a>(&'a self, among: &'a Among, joined_as: Option<&'a str>) -> Outcome<&'a str> {
        match among.names() {
            Some(names) if names.len() == 1 => Ok(names.first().map_or("", |name| name)),
            // The cluster itself says which of them it is.
            Some(names) => joined_as.filter(|name| names.contains(*name)).ok_or_else(|| {
                let (names, context) = (text::some_of(names, 5), &self.shard_context);
                Failure::Error(format!("that selects {names}, and {context} has joined as none of them; use --shard"))
            }),
            None => Ok(self.shard.as_deref().or(joined_as).unwrap_or(&self.shard_context)),
        }
    }
}

/// Why the agent would leave something as it is.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Obstacle {
    Refused,
    Held,
    Frozen,
}

fn obstacle(entry: &Entry) -> Option<Obstacle> {
    match entry.state {
        State::Failed => Some(Obstacle::Refused),
        State::Held => Some(Obstacle::Held),
        State::Paused if !entry.behind.is_empty() || entry.inputs.is_none() => Some(Obstacle::Frozen),
        _ => None,
    }
}

/// The names that algorithms know the `named` by, and those with all that they refer to.
fn extent(view: &View, named: &[Key]) -> (Vec<Key>, BTreeSet<Key>) {
    let sources = named.iter().filter_map(|key| view.algorithms.get(key));
    let references = sources.flat_map(|source| source.algorithm.references.iter().chain(&*source.algorithm.provided));
    let names = Vec::from_iter(named.iter().flat_map(|key| view.catalog.names_of(key)));
    let all = references.map(|reference| &reference.key).chain(&names).cloned().collect();
    (names, all)
}

/// The staged sources whose newest revision is not yet for this shard.
fn behind(view: &View, member: Option<&Member>, concerns: impl Fn(&Key) -> bool) -> Vec<Key> {
    let is_behind = |it: &Assignment| member.is_none_or(|member| member.revision_in(it) != Some(it.newest));
    let staged = view.staged().into_iter().filter(|key| view.catalog.names_of(key).iter().any(&concerns));
    staged.filter(|key| view.catalog.assignment(key).is_none_or(is_behind)).collect()
}

/// A hold that stands already is no difference, and a new one is among the changes.
fn differs(changes: usize, obstacles: &[(Obstacle, &Entry)]) -> bool {
    changes > 0 || obstacles.iter().any(|(obstacle, _)| *obstacle != Obstacle::Held)
}

fn show(changes: &[rehearsal::Change], obstacles: &[(Obstacle, &Entry)]) -> Outcome {
    let mut page = Page::new();
    changes.iter().try_for_each(|change| render::change(change, &mut page))?;
    for (obstacle, entry) in obstacles {
        let lead = match obstacle {
            Obstacle::Refused => Tone::Bad.of("refuse "),
            Obstacle::Held => Tone::Warning.of("hold "),
            Obstacle::Frozen => Tone::Notice.of("frozen "),
        };
        page.hanging(vec![lead], &format!("{}: {}", entry.name, entry.message.as_deref().unwrap_or_default()).into());
    }
    page.print()?;
    if obstacles.iter().any(|(obstacle, _)| *obstacle == Obstacle::Frozen) {
        output::note("pass --resumed to see the changes that the pause holds back");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use nexus_shared::model::Digest;

    use super::*;
    use crate::fixtures::{among, key, roll_out, view};

    #[test]
    fn the_shard_is_the_one_that_is_named_or_else_the_one_that_the_cluster_joined_as() {
        for (named, selected, joined_as, expected) in [
            (Some("eu"), "", Some("us"), Some("eu")),
            (None, "", Some("us"), Some("us")),
            (None, "", None, Some("context")),
            (None, "eu", Some("us"), Some("eu")),
            (None, "eu us", Some("us"), Some("us")),
            (None, "eu us", Some("ap"), None),
        ] {
            let args = Args {
                names: Vec::new(),
                shard_context: "context".into(),
                shard: named.map(Into::into),
                shard_selector: None,
                label: Vec::new(),
                owner: None,
                resumed: false,
            };
            assert_eq!(args.shard_meant(&among(selected), joined_as).ok(), expected, "{named:?} {selected}");
        }
    }

    #[test]
    fn a_pause_is_an_obstacle_only_if_it_keeps_something_back() {
        for (state, behind, expected) in [
            (State::Synced, None, None),
            (State::Paused, None, None),
            (State::Paused, Some("secret/db"), Some(Obstacle::Frozen)),
            (State::Failed, None, Some(Obstacle::Refused)),
            (State::Held, None, Some(Obstacle::Held)),
        ] {
            let (inputs, behind) = (Some(Digest::default()), Vec::from_iter(behind.map(key)));
            assert_eq!(obstacle(&Entry { inputs, behind, ..Entry::new(key("mla/a"), state) }), expected, "{state}");
        }
    }

    #[test]
    fn a_name_brings_its_dependencies_and_a_variant_its_base() {
        let view = view("secret/db", &[("variant-by", "region")]);
        for (named, expected) in [("mla/a", "secret/db, mla/a"), ("secret/db.eu", "secret/db, secret/db.eu")] {
            assert!(extent(&view, &[key(named)]).1.into_iter().eq(expected.split(", ").map(key)), "{named}");
        }
    }

    #[test]
    fn a_revision_that_is_not_the_newest_is_pointed_out() {
        for (newest, shard, is_named, expected) in
            [(1, "eu", true, 0), (2, "eu", true, 1), (2, "eu", false, 0), (1, "new", true, 1)]
        {
            let mut view = view("secret/db", &[("rollout", "careful")]);
            roll_out(&mut view, "Progressing", newest, serde_json::json!({}));
            assert_eq!(
                behind(&view, view.members(Some(shard)).next(), |_| is_named).len(),
                expected,
                "{newest} {shard}"
            );
        }
    }

    #[test]
    fn only_a_hold_that_stands_already_is_no_difference() {
        let entry = Entry::new(key("mla/a"), State::Held);
        for (changes, obstacle, expected) in
            [(0, Obstacle::Held, false), (1, Obstacle::Held, true), (0, Obstacle::Frozen, true)]
        {
            assert_eq!(differs(changes, &[(obstacle, &entry)]), expected, "{changes} {obstacle:?}");
        }
    }
}

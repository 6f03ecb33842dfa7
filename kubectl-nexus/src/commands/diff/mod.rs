//! `diff`: what the agent would do on a shard.

mod budget;
mod rehearsal;
mod render;

use std::collections::BTreeSet;

use nexus_shared::{
    api::{Assignment, State},
    desired::Shards,
    model::{Tags, names, text},
    sync::Action,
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
    #[arg(long, value_name = "KEY=VALUE", value_parser = crate::cli::label)]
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
        let picked = match among.names() {
            Some(names) if names.len() == 1 => names.first(),
            // The cluster itself says which of them it is.
            Some(names) => Some(presence.shard.as_ref().filter(|name| names.contains(*name)).ok_or_else(|| {
                let names = text::some_of(names, 5);
                Failure::Error(format!(
                    "that selects {names}, and {} has joined as none of them; use --shard",
                    self.shard_context
                ))
            })?),
            None => self.shard.as_ref(),
        };
        let name = picked.or(presence.shard.as_ref()).unwrap_or(&self.shard_context);
        let member = fleet.view.topology.shards.get(name);
        if member.is_none() {
            output::note(&format!(
                "{name} has not joined; supposing a new Shard with {}",
                text::count(self.label.len(), "label")
            ));
        }
        let mut labels: Tags = member.map(|member| member.labels.clone()).unwrap_or_default();
        labels.extend(self.label.iter().cloned());
        let named = select::resolve(&self.names, &fleet, Shared::All)?;
        let sources = named.iter().filter_map(|key| fleet.view.algorithms.get(key));
        let references =
            sources.flat_map(|source| source.algorithm.references.iter().chain(source.algorithm.provided()));
        let references: Vec<_> = references.map(|reference| reference.key.clone()).collect();
        let named: Vec<_> = named.iter().flat_map(|key| fleet.view.names_of(key)).collect();
        let only: BTreeSet<_> = references.into_iter().chain(named.iter().cloned()).collect();
        let owner = self.owner.clone().unwrap_or_else(|| presence.owner(&fleet, name));
        let budget = budget::of_agent(&shard, member.is_some()).await?;
        let premise =
            Premise { name, member, labels, owner, budget, ledger: presence.ledger, only, resumed: self.resumed };
        let Rehearsal { changes, mut entries } = rehearsal::run(&fleet, &shard, &premise).await?;
        // What is wrong with a dependency is told in the entries of its users.
        entries.retain(|entry| premise.concerns(&entry.name) || entry.behind.iter().any(|key| named.contains(key)));
        let mut is_frozen = false;

        let mut page = Page::new();
        changes.iter().try_for_each(|change| render::change(change, &mut page))?;
        let mut differs = !changes.is_empty();
        for entry in entries {
            let is_new_hold = changes.iter().any(|change| change.key == entry.name && change.action == Action::Hold);
            let lead = match entry.state {
                State::Failed => Tone::Bad.of("refuse "),
                State::Held => Tone::Warning.of("hold "),
                State::Paused if !entry.behind.is_empty() || entry.inputs.is_none() => Tone::Notice.of("frozen "),
                _ => continue,
            };
            is_frozen |= entry.state == State::Paused;
            differs |= entry.state != State::Held || is_new_hold;
            page.hanging(vec![lead], &format!("{}: {}", entry.name, entry.message.unwrap_or_default()).into());
        }
        page.print()?;
        if is_frozen {
            output::note("pass --resumed to see the changes that the pause holds back");
        }
        let behind = fleet.view.staged().into_iter().filter(|key| {
            let is_behind = |it: &Assignment| member.is_none_or(|member| member.revision_in(it) != Some(it.newest));
            fleet.view.names_of(key).iter().any(|name| premise.concerns(name))
                && fleet.view.assignment(key).is_none_or(is_behind)
        });
        if let behind @ [_, ..] = &*Vec::from_iter(behind) {
            let names = text::some_of(behind, 5);
            output::note(&format!(
                "compared with this shard's revision, which is not the newest: {names}; see `kubectl nexus rollout status`"
            ));
        }
        if differs {
            return Err(Failure::NotSo(Vec::new()));
        }
        output::note(&format!("no differences in {}", shard.place));
        Ok(())
    }
}

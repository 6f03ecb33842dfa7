//! What `join` refuses, before it changes anything.

use nexus_shared::model::{limits, text};

use super::{args::Args, seat::Seat};
use crate::{
    failure::{Failure, Outcome},
    setup::{self, Kin},
};

impl Args {
    /// Fails if that cluster may not be this shard.
    pub(super) fn check(&self, seat: &Seat) -> Outcome {
        let Seat { fleet, presence, stored, shard: Some(shard), is_foreign, .. } = seat else { return Ok(()) };
        let (is_foreign, name, shards) = (*is_foreign, &self.shard, &fleet.view.catalog.topology.shards);
        if is_foreign && !self.issue.take_over {
            return Err(setup::refuse_foreign(shard, stored, "pass --take-over to move the shard to this one"));
        }
        let refusal = match presence.shard.as_ref().filter(|other| *other != name && !is_foreign) {
            Some(other) => format!(
                "that cluster is already shard {other}{}; first run `kubectl nexus leave {other} --shard-context {}`",
                if shards.contains_key(other) { "" } else { ", which has left this fleet" },
                self.context()
            ),
            None if presence.is_replaced(fleet, name) => {
                format!(
                    "another cluster is already shard {name}; choose another name, or first run `kubectl nexus leave {name}`"
                )
            }
            None if shards.len() >= limits::SHARDS && !shards.contains_key(name) => {
                format!("a fleet has at most {} shards; start another in a namespace of its own", limits::SHARDS)
            }
            None if seat.is_a_controller => format!(
                "that cluster is a controller cluster, with a coordinator for {}; correct \
                 --shard-context, or first run `kubectl nexus uninstall --context {}`",
                shard.place,
                self.context()
            ),
            None => return Ok(()),
        };
        Err(Failure::not_so(refusal))
    }

    /// For a fleet that moves to the agent whose copies have this `owner`.
    pub(super) fn check_owner(&self, seat: &Seat, owner: &str) -> Outcome {
        let (namespace, its) = (seat.namespace(), seat.presence.owner(&seat.fleet, &self.shard));
        if its == owner {
            return Ok(());
        }
        Err(Failure::not_so(format!(
            "the copies of {namespace} have the owner \"{its}\", and one agent has one, here \"{owner}\"; leave {namespace} its own agent"
        )))
    }

    /// A token of the cluster that had this identity would open the fleets of its `kin` again.
    pub(super) fn check_identity(&self, first: &Seat, kin: &Kin, served: &[String]) -> Outcome {
        let (name, deployed) = (&self.shard, &first.presence.deployed);
        let is_same_account =
            !deployed.exists() && kin.host.as_ref() == Some(&deployed.host) && self.subject.is_empty();
        match &*Vec::from_iter(kin.sharing.iter().filter(|it| is_same_account && !served.contains(it))) {
            [] => Ok(()),
            others => Err(Failure::not_so(format!(
                "shard {name} has the same identity in {}, and this cluster has no agent for it; add those to --fleets, or first run `kubectl nexus leave {name}` there",
                text::some_of(others, 10)
            ))),
        }
    }
}

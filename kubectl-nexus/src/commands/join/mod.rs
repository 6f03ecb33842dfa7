//! `join`: makes a cluster a shard, or upgrades one and reissues its credential.

mod args;
mod checks;
mod course;
mod identity;
mod membership;
mod seat;
mod site;

use futures::future::try_join_all;
use nexus_shared::model::names;

pub use self::args::Args;
use self::{
    args::Sides,
    course::{Admission, Course},
    seat::Seat,
    site::Site,
};
use crate::{
    connection::{Connection, ConnectionArgs},
    exposure,
    failure::{Failure, Outcome},
    fleet::Fleet,
    setup::{Deployed, Plan, Search, Side},
    waiting::{self, Progress},
};

impl Args {
    pub async fn run(self, flags: &ConnectionArgs) -> Outcome {
        let controller = &flags.controller().await?;
        let named = self.fleets.named(&controller.namespace)?;
        let shard = match &self.shard_context {
            _ if self.dry_run == Some(Sides::Controller) => None,
            Some(context) => Some(flags.shard(context, controller).await?),
            None => return Err(Failure::Error("name the shard's kubeconfig context with --shard-context".into())),
        };
        let (seats, mut plan) = (self.seats(controller, shard.as_ref(), &named).await?, Plan::default());
        let course = Course::new(&self, &seats, &mut plan)?;
        let perform = async |plan: Plan| plan.perform(controller, shard.as_ref()).await.map(drop);
        let Some(shard) = &shard else {
            plan.print(Side::Controller, course.for_controller());
            return perform(plan).await;
        };
        controller.refuse_if_too_old(Side::Controller).await?;
        shard.refuse_if_too_old(Side::Shard).await?;
        let site = Site::survey(&self.shard, &seats, shard).await?;
        let (foundation, there) = course.for_shard(&site, &mut plan);
        if self.prepare {
            plan.apply(Side::Shard, foundation.manifests);
            return perform(plan).await;
        }
        perform(plan).await?;
        let first = &seats[0];
        let way = self.way(&first.fleet, &first.stored).await?;
        if self.dry_run.is_some() {
            return perform(course.draft(foundation, there)).await;
        }

        let search =
            if course.needs_a_search() { Search::for_shards(flags, controller).await? } else { Search::default() };
        let Admission { expel, narrowed, admit } = course.admission(&site, &search)?;
        perform(expel).await?;
        for (fleet, member) in narrowed {
            exposure::note_unrecorded(fleet, member).await?;
        }
        perform(admit).await?;
        let secret = match self.credential(course.has_token(), &first.fleet, &first.stored, way).await {
            Ok(secret) => secret,
            Err(failure) => return perform(course.take_back()).await.and(Err(failure)),
        };
        perform(course.settle(&search, foundation, there, secret)?).await?;
        let awaited = seats.iter().filter(|seat| self.wait && seat.is_named);
        try_join_all(awaited.map(|it| self.await_heartbeat(it.fleet.connection.clone(), &first.presence.deployed)))
            .await?;
        perform(course.farewell()).await
    }

    /// The `named`, and then those that the agent of the first serves besides, if they still have the Shard. Each is
    /// checked before the next is read: with the wrong cluster, that would fail for a reason that misleads.
    async fn seats(&self, controller: &Connection, shard: Option<&Connection>, named: &[String]) -> Outcome<Vec<Seat>> {
        let take = async |fleet, is_named| {
            let mut seat = self.seat(fleet, shard, is_named).await?;
            self.check(&seat)?;
            self.fill_in(&mut seat).await.map(|()| seat)
        };
        let mut seats = Vec::new();
        for namespace in named {
            seats.push(take(Fleet::snapshot(controller.in_namespace(namespace)).await, true).await?);
        }
        for namespace in seats[0].presence.deployed.fleets().iter().filter(|it| !named.contains(it)) {
            let fleet = Fleet::snapshot(controller.in_namespace(namespace)).await;
            fleet.check()?;
            if fleet.view.catalog.topology.shards.contains_key(&self.shard) {
                seats.push(take(fleet, false).await?);
            }
        }
        Ok(seats)
    }

    async fn await_heartbeat(&self, controller: Connection, deployed: &Deployed) -> Outcome {
        let mut fleet = Fleet::follow(controller).await?;
        let sequence = |view: &nexus_shared::fleet::View| {
            view.heartbeats.get(&self.shard).map(|heartbeat| heartbeat.beat.sequence)
        };
        let before = sequence(&fleet.view);
        let progress = waiting::until(&mut fleet, self.timeout, |view, now| {
            let mut progress = Progress::default();
            if view.offline(&self.shard, now).is_some() || sequence(view) == before {
                progress.awaits(view, &self.shard, now, || "no new heartbeat yet".into());
            }
            progress
        });
        let (context, deployment) = (self.context(), deployed.name());
        let look = format!("kubectl --context {context} -n {} logs deployment/{deployment}", names::SYSTEM_NAMESPACE);
        progress
            .await?
            .conclude("", |_| format!("everything is applied, but the agent is not healthy yet; see `{look}`"))
    }
}

#[cfg(test)]
mod tests;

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
use self::{args::Sides, course::Course, site::Site};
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
        let site = Site::survey(&self.shard, &seats, shard).await?;
        let (foundation, there) = course.for_shard(&site, &mut plan)?;
        if self.prepare {
            plan.apply(Side::Shard, foundation.manifests);
            return perform(plan).await;
        }
        perform(plan).await?;
        let (first, mut plan) = (&seats[0], Plan::default());
        let way = self.way(&first.fleet, &first.stored).await?;
        if self.dry_run.is_some() {
            return perform(course.draft(foundation, there)).await;
        }

        let search =
            if course.needs_a_search() { Search::for_shards(flags, controller).await? } else { Search::default() };
        course.check(&site, &search, &mut plan)?;
        course.admit(&mut plan);
        for (fleet, member) in course.losing_access() {
            exposure::note_unrecorded(fleet, member).await?;
        }
        perform(plan).await?;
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

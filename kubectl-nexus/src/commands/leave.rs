//! `leave`: revokes a shard's access, and removes its agent if the shard can be reached.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use nexus_shared::{
    cluster::{self, Collection, Detail, Error, Filter, Mode},
    fleet::{Scope, View},
    model::{
        Kind, Meta, Outage, Stream,
        names::{self, label},
        text,
    },
};
use tokio::time::{Instant, sleep, timeout};

use super::exposure::Exposure;
use crate::{
    connection::{Connection, ConnectionArgs},
    exposure,
    failure::{Doing, Failure, Outcome},
    fleet::Fleet,
    output,
    output::Page,
    pauses,
    setup::{self, Kin, Manifest, Names, Part, Plan, Presence, Search, Side, crds, credential},
};

/// A shard that hangs must not put off the end of its access.
const PATIENCE: Duration = Duration::from_secs(5);

/// Take a shard out of the fleet and revoke its access; its copies stay unless --purge
///
/// Without --shard-context it touches only the controller cluster, so it works for a shard that is gone. It ends with
/// the Secrets that the shard could read. An agent that serves other fleets goes on with those.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus leave eu-1                            # revoke its access
  kubectl nexus leave eu-1 --shard-context eu-1       # and remove its agent
  kubectl nexus leave eu-1 --shard-context eu-1 --purge")]
pub struct Args {
    /// The name of the Shard
    #[arg(value_name = "SHARD", value_parser = names::parse_shard)]
    shard: String,
    /// The kubeconfig context of the shard
    #[arg(long, value_name = "CONTEXT")]
    shard_context: Option<String>,
    /// Also delete our copies of algorithms, Secrets and ConfigMaps there
    #[arg(long, requires = "shard_context")]
    purge: bool,
    /// The owner label of the copies to purge [default: the agent's, else controller-cluster]
    #[arg(long, value_name = "NAME", requires = "purge", value_parser = names::parse_owner)]
    owner: Option<String>,
    /// Do not ask before purging
    #[arg(long, short)]
    yes: bool,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let fleet = Fleet::snapshot(connection.controller().await?).await;
        // After `uninstall` there is still an agent to remove.
        if fleet.view.listing(&Stream::Shards) != Some(Err(&Outage::NotInstalled)) || self.shard_context.is_none() {
            fleet.check()?;
        }
        let Some(context) = &self.shard_context else {
            self.revoke_unseen(connection, &fleet).await?;
            return output::say(&format!("{} has left. Its agent and copies are still on the shard.", self.shard));
        };
        let shard = connection.shard(context, &fleet.connection).await?;
        let silence = |_| Error::Unreachable(format!("no answer within {} s", PATIENCE.as_secs()).into());
        let look = async {
            if let Err(error) = shard.namespace_uid().await {
                return Ok(Err(error));
            }
            let presence = Presence::find(&fleet, &shard).await?;
            let stored =
                credential::Stored::read(&shard, &presence.deployed.host).await.doing("read the shard's credential")?;
            Outcome::Ok(Ok((presence, stored)))
        };
        let (presence, stored) =
            match timeout(PATIENCE, look).await.unwrap_or_else(|elapsed| Ok(Err(silence(elapsed))))? {
                Ok(found) => found,
                Err(error) => {
                    self.revoke_unseen(connection, &fleet).await?;
                    output::say(&format!("{} has left: its access is revoked.", self.shard))?;
                    let left = format!(
                        "cannot reach the shard ({error}), so its agent and copies stay; run this again if it returns"
                    );
                    output::warn(&left);
                    return if self.purge { Err(Failure::Error("nothing was purged".into())) } else { Ok(()) };
                }
            };
        if presence.is_foreign(&fleet, &stored).await? {
            let otherwise =
                "drop --shard-context to touch only this one. If that one is lost, first `join --take-over`";
            return Err(setup::refuse_foreign(&shard, &stored, otherwise));
        }
        self.check_it_is_the_one(&fleet.view, &fleet.connection.place, &presence)?;
        let copies = if self.purge { self.choose_copies(&fleet, &shard, &presence).await? } else { Vec::new() };

        let who = if presence.is_replaced(&fleet, &self.shard) {
            output::warn(&format!("another cluster is now shard {}, and it keeps its access", self.shard));
            format!("The former {}", self.shard)
        } else {
            self.revoke(connection, &fleet).await?;
            self.shard.clone()
        };
        self.without_agent(&shard.namespace, &presence)?.perform(&fleet.connection, Some(&shard)).await?;
        stream::iter(&copies)
            .map(Ok)
            .try_for_each_concurrent(8, |(collection, meta)| purge(&shard, collection, meta))
            .await?;
        let copies = if self.purge { format!("Copies deleted: {}.", copies.len()) } else { "Its copies stay.".into() };
        output::say(&format!("{who} has left. {copies}"))
    }

    fn without_agent(&self, namespace: &str, presence: &Presence) -> Outcome<Plan> {
        let (names, mut plan) = (Names { namespace, shard: &self.shard }, Plan::default());
        presence.deployed.take_off(&[namespace.into()], &mut plan)?;
        let lease = (cluster::resource("Lease").within(namespace), names::AGENT_LEASE.into());
        let agent = names.hosted_by(&presence.deployed.host, &[Part::Agent]);
        plan.remove(Side::Shard, agent.iter().rev().map(Manifest::address).chain([lease]));
        Ok(plan)
    }

    /// Its pause goes too, or that would hold for the next Shard of its name. Returns how many objects were removed.
    async fn revoke(&self, flags: &ConnectionArgs, fleet: &Fleet) -> Outcome<usize> {
        let member = fleet.view.catalog.topology.shards.get(&self.shard);
        // Before the evidence goes, but a failure must not keep the shard's access.
        let noted = match member {
            Some(member) => exposure::note_unrecorded(fleet, member).await,
            None => Ok(()),
        };
        let (mut removed, mut kept) =
            (setup::revoke(&fleet.connection, &self.shard).await?, pauses::Changes::default());
        let mut search = Search::for_shards(flags, &fleet.connection).await?;
        if fleet.view.heartbeats.get(&self.shard).is_some_and(|it| it.beat.site.is_some()) {
            search = search.with_heartbeats(flags, &fleet.connection).await?;
        }
        let (kin, mut plan) = (Kin::of(fleet, &self.shard, &search), Plan::default());
        kin.retire(&self.shard, &mut plan);
        removed += plan.perform(&fleet.connection, None).await?;
        kept.end(fleet, &Scope::Shard(self.shard.clone()));
        kept.write(fleet).await.doing(format_args!("end the pause of shard/{}", self.shard))?;
        noted?;
        if member.is_some() {
            self.show_exposure(&fleet.connection).await?;
        }
        still_open(&kin).iter().filter(|_| removed > 0).for_each(|warning| output::warn(warning));
        Ok(removed)
    }

    /// Once the coordinator has noted the end of its access, so that a rotation right after this counts.
    async fn show_exposure(&self, controller: &Connection) -> Outcome {
        let (fleet, deadline) = (Fleet::without_reports(controller.clone()).await, Instant::now() + PATIENCE * 2);
        let is_awaited = fleet.view.has_coordinator(fleet.now());
        let mut record = exposure::record(controller).await?;
        while is_awaited && !record.has_seen_leave(&self.shard) && Instant::now() < deadline {
            sleep(Duration::from_millis(200)).await;
            record = exposure::record(controller).await?;
        }
        if !record.shards(&fleet.view).contains(&*self.shard) {
            return Ok(());
        }
        if !record.has_seen_leave(&self.shard) {
            output::warn("no coordinator has noted that it left, so a rotation does not count in `exposure` yet");
        }
        let (exposed, mut page) = (Exposure::new(&fleet, &record, &self.shard), Page::new());
        page.blank();
        exposed.write(controller, &mut page);
        page.blank();
        exposed.warn();
        page.print().map(drop)
    }

    /// With no shard to look at, only the controller cluster can tell a mistyped name.
    async fn revoke_unseen(&self, flags: &ConnectionArgs, fleet: &Fleet) -> Outcome {
        let removed = self.revoke(flags, fleet).await?;
        if removed == 0 && !fleet.view.catalog.topology.shards.contains_key(&self.shard) {
            return Err(self.unknown(&fleet.connection.place));
        }
        Ok(())
    }

    /// Suggests no name: after eu-1 has left, the nearest is eu-2, which is at work.
    fn unknown(&self, place: &str) -> Failure {
        Failure::not_so(format!(
            "found no shard \"{}\" in {place}; it may have left already; see `kubectl nexus status`",
            self.shard
        ))
    }

    fn check_it_is_the_one(&self, view: &View, place: &str, presence: &Presence) -> Outcome {
        let (name, shards) = (&self.shard, &view.catalog.topology.shards);
        match &presence.shard {
            Some(other) if other != name => {
                Err(Failure::Error(format!("that cluster is shard {other}, not {name}; correct --shard-context")))
            }
            None if presence.is_other_than(view, name) => Err(Failure::Error(format!(
                "shard {name} is another cluster; correct --shard-context, or leave it out"
            ))),
            // Purging a cluster that left earlier is fine, and is asked about.
            None if !shards.contains_key(name) && !self.purge => Err(self.unknown(place)),
            _ => Ok(()),
        }
    }

    /// Dependencies first, since the garbage collector would change them once their owners go.
    async fn choose_copies(
        &self,
        fleet: &Fleet,
        shard: &Connection,
        presence: &Presence,
    ) -> Outcome<Vec<(Collection, Meta)>> {
        let owner = self.owner.clone().unwrap_or_else(|| presence.owner(fleet, &self.shard));
        let ours = Filter::Labelled(format!("{}={},{}={owner}", label::APP, names::NCC, label::OWNER));
        let dependencies = Kind::DEPENDENCIES.map(|kind| cluster::resource(kind.name()));
        let mut copies = Vec::new();
        for resource in dependencies.into_iter().chain(crds::served(shard, &fleet.view.catalog.topology).await?) {
            let collection = resource.within(&shard.namespace);
            let listed = shard.metadata(&collection, &ours).await;
            let listed = listed.doing(format_args!("list {} on the shard", collection.resource.plural))?;
            copies.extend(listed.into_iter().map(|meta| (collection.clone(), meta)));
        }
        for (collection, meta) in &copies {
            output::say(&format!("to delete: {}/{}", collection.resource.kind.to_ascii_lowercase(), meta.name))?;
        }
        output::confirm(
            &format!("Delete these {} from {}, even if Jobs use them?", copies.len(), shard.place),
            self.yes || copies.is_empty(),
        )?;
        Ok(copies)
    }
}

fn still_open(kin: &Kin) -> Option<String> {
    let others = text::some_of(kin.shards.iter().map(|(namespace, shard)| format!("{shard} in {namespace}")), 64);
    (!others.is_empty()).then(|| format!(
        "the same cluster or identity still has access as {others}; if it is lost, run `kubectl nexus leave SHARD -n NAMESPACE` for each"
    ))
}

/// Its status or owners may well have changed since it was listed.
fn is_same_copy(listed: &Meta, now: &Meta) -> bool {
    now.uid == listed.uid && [label::APP, label::OWNER].iter().all(|name| now.label(name) == listed.label(name))
}

/// Deletes a copy unless it has stopped being ours.
async fn purge(shard: &Connection, collection: &Collection, listed: &Meta) -> Outcome {
    let delete = async {
        let mut version = listed.resource_version;
        for _ in 0..5 {
            match shard.cluster.delete(collection, &listed.name, Some((&listed.uid, version)), Mode::Real).await {
                Err(Error::Conflict) => {}
                other => return other.map(drop),
            }
            match shard.cluster.get(collection, &listed.name, Detail::Metadata).await? {
                Some(now) if is_same_copy(listed, &now.meta) => version = now.meta.resource_version,
                _ => return Ok(()),
            }
        }
        Err(Error::Conflict)
    };
    delete.await.doing(format_args!("delete {} {}", collection.resource.kind, listed.name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        fixtures::{args, assert_lines, beat, object, view},
        setup::Deployed,
    };

    #[test]
    fn the_agent_is_removed_only_from_the_cluster_that_is_that_shard() {
        let mut view = view("fleet", &[]);
        beat(&mut view, "eu", "first");
        // The name that is given, the cluster's UID and what its agent syncs, and `--purge`.
        for (name, cluster, syncs, purge, refusal) in [
            ("eu", "first", Some("eu"), false, None),
            ("eu", "first", None, false, None),
            ("eu", "second", Some("us"), true, Some("that cluster is shard us, not eu")),
            ("eu", "second", None, true, Some("shard eu is another cluster")),
            ("ap", "third", None, false, Some("found no shard \"ap\"")),
            ("ap", "third", None, true, None),
        ] {
            let args = Args { shard: name.into(), shard_context: None, purge, owner: None, yes: false };
            let mut presence = Presence::unseen("");
            (presence.cluster, presence.shard) = (Some(cluster.into()), syncs.map(Into::into));
            let found = args.check_it_is_the_one(&view, "here", &presence).err().map(Failure::into_message);
            assert_eq!(found.is_some(), refusal.is_some(), "{name} {cluster} {found:?}");
            assert!(found.iter().zip(refusal).all(|(found, words)| found.starts_with(words)), "{found:?}");
        }
    }

    #[test]
    fn an_agent_of_other_fleets_loses_only_its_rights_in_this_one() {
        for (fleets, expected) in [("nexus", "remove shard deployment/nexus-agent"), ("risk,nexus", "now serves risk")]
        {
            let mut presence = Presence::unseen("nexus");
            presence.deployed = Deployed::serving(Side::Shard, fleets, &json!({}));
            let plan = args::<Args>("eu").without_agent("nexus", &presence).unwrap();
            let steps = [
                expected,
                "remove shard role/nexus-agent in nexus",
                "remove shard lease/",
                "!remove shard deployment/risk",
            ];
            assert_lines(&plan.outline(), &steps, fleets);
        }
    }

    #[test]
    fn a_copy_that_changes_is_purged_only_while_it_is_the_same_and_ours() {
        let meta = |uid: &str, owner: &str, version: &str| {
            object(&json!({"metadata": {"uid": uid, "resourceVersion": version, "labels": {label::OWNER: owner}}})).meta
        };
        for (uid, owner, expected) in [("a", "us", true), ("b", "us", false), ("a", "them", false)] {
            assert_eq!(is_same_copy(&meta("a", "us", "1"), &meta(uid, owner, "2")), expected, "{uid} {owner}");
        }
    }
}

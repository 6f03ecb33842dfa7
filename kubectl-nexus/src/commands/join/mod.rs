//! `join`: makes a cluster a shard, or upgrades one and reissues its credential.

mod identity;
mod plan;

use std::{path::PathBuf, time::Duration};

use clap::{ArgAction, builder::BoolishValueParser};
use k8s_openapi::api::rbac::v1::Subject;
use nexus_shared::{
    api::Access,
    cluster::Error,
    model::{Outage, Stream, limits, names},
};

use crate::{
    connection::{Connection, ConnectionArgs},
    failure::{Doing, Failure, Outcome},
    fleet::Fleet,
    output,
    setup::{
        self, Deployed, Manifest, Names, Part, Presence,
        credential::{self, Stored},
        issue::IssueArgs,
    },
    waiting::{self, Progress},
};

/// Make a cluster a shard: its Shard and access here, its agent there
///
/// Run it again to upgrade the agent or to reissue its credential. What a flag set before stays unless the flag is
/// given again.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus join eu-1 --shard-context eu-1 --label region=eu
  kubectl nexus join eu-1 --shard-context eu-1 --subject User:agent-eu-1
  kubectl nexus join eu-1 --shard-context eu-1 --take-over
  kubectl nexus join eu-1 --shard-context eu-1 --dry-run=shard > eu-1.yaml")]
pub struct Args {
    /// The name of the Shard
    #[arg(value_name = "SHARD", value_parser = names::parse_shard)]
    shard: String,
    /// The kubeconfig context of the shard
    #[arg(long, value_name = "CONTEXT")]
    shard_context: String,
    /// A label of the Shard, for placement; can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = crate::flags::label)]
    label: Vec<(String, String)>,
    /// Which Secrets and ConfigMaps the shard may read [default: referenced]
    #[arg(long, ignore_case = true)]
    access: Option<AccessArg>,
    #[command(flatten)]
    issue: IssueArgs,
    /// The image of nexus-agent [default: the one chosen before, else this release's]
    #[arg(long, value_name = "REF", value_parser = crate::flags::image)]
    image: Option<String>,
    /// The owner label of the copies; to take over from NCC, its alias [default: controller-cluster]
    #[arg(long, value_name = "NAME", value_parser = names::parse_owner)]
    owner: Option<String>,
    /// Bind this identity and issue no token: User:NAME, Group:NAME or ServiceAccount:NAMESPACE/NAME
    #[arg(long, value_name = "KIND:NAME", value_parser = credential::parse_subject, conflicts_with = "token_lifetime")]
    subject: Vec<Subject>,
    /// With --subject: the kubeconfig that the agent is to use [default: the pod's own OIDC token]
    #[arg(long, value_name = "FILE", requires = "subject", conflicts_with_all = ["controller_url", "controller_ca"])]
    agent_kubeconfig: Option<PathBuf>,
    /// Print the YAML for one cluster or both, without the credential, namespaces or CRDs, and change nothing
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "both", value_name = "CLUSTER")]
    dry_run: Option<Sides>,
    /// Only make the shard's namespaces and copy the CRDs, which Helm or GitOps must not own
    #[arg(long, conflicts_with = "dry_run")]
    prepare: bool,
    /// Wait for the agent's heartbeat
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, value_name = "BOOL")]
    #[arg(default_value = "true", default_missing_value = "true", value_parser = BoolishValueParser::new())]
    wait: bool,
    /// How long to wait
    #[arg(long, default_value = "3m", value_parser = crate::flags::duration, value_name = "DURATION")]
    timeout: Duration,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum AccessArg {
    /// Only those of the algorithms placed on it; needs the coordinator
    Referenced,
    /// All in the namespace
    Namespace,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Sides {
    Controller,
    Shard,
    Both,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let controller = connection.controller().await?;
        Names { namespace: &controller.namespace, shard: &self.shard }.check()?;
        let shard = connection.shard(&self.shard_context, &controller).await?;
        let fleet = Fleet::snapshot(controller.clone()).await;
        // YAML for Git, and the ground for it, may be wanted before anything is installed.
        let is_preview = (self.dry_run.is_some() || self.prepare)
            && fleet.view.listing(&Stream::Shards) == Some(Err(&Outage::NotInstalled));
        let presence = match is_preview {
            true if self.dry_run.is_some() => Presence::default(),
            true => Presence::read(&fleet, &shard).await?,
            false => {
                fleet.check()?;
                Presence::find(&fleet, &shard).await?
            }
        };
        let stored = match Stored::read(&shard).await {
            Err(_) if is_preview && self.dry_run == Some(Sides::Controller) => Stored::default(),
            Err(Error::Forbidden(_)) if self.dry_run.is_some() || self.prepare => Stored::default(),
            stored => stored.doing("read the shard's credential")?,
        };
        if !is_preview || self.prepare {
            self.check(&fleet, &shard, &presence, &stored).await?;
        }
        let before = fleet.view.catalog.topology.shards.get(&self.shard);
        let plan = self.plan(&fleet, before).await?;
        let owner = self.owner.clone().unwrap_or_else(|| presence.owner(&fleet, &self.shard));
        let here = plan.for_controller();
        if self.dry_run == Some(Sides::Controller) {
            return setup::print("controller", &here);
        }
        controller.refuse_if_obsolete("controller").await?;
        shard.refuse_if_obsolete("shard").await?;
        let (foundation, mut there) = self.for_shard(&plan, &fleet, &shard, &owner).await?;
        if self.prepare {
            return setup::apply(&shard, "shard", &foundation.manifests).await;
        }
        let way = self.way(&fleet, &stored).await?;
        let command = |verb: &str| {
            controller.aimed(&format!("kubectl nexus {verb} {} --shard-context {}", self.shard, self.shard_context))
        };
        if let Some(sides) = self.dry_run {
            setup::print("controller", if sides == Sides::Shard { &[] } else { &here })?;
            setup::print("shard", &[foundation.for_git(&(command("join") + " --prepare")), there].concat())?;
            let secret = format!("{}/{}", names::SYSTEM_NAMESPACE, credential::secret_name(plan.names));
            output::note(&format!("left out: Secret {secret} in the shard; issue it with `{}`", command("credential")));
            return Ok(());
        }
        let also = format!(", and for a new credential run `{}`", command("credential"));
        for (connection, object) in [(&shard, there.last()), (&controller, here.first())] {
            if let Some(object) = object {
                connection.refuse_if_helms(object.address(), &also).await?;
            }
        }
        if presence.is_other_than(&fleet.view, &self.shard) {
            // The cluster that had this name holds a token, which ends only with its service account.
            let account = plan.names.render(&[Part::Account]);
            setup::remove(&controller, "controller", account.iter().map(Manifest::address)).await?;
        }
        setup::apply(&controller, "controller", &here).await?;
        let secret = match self.credential(&plan, &fleet, &stored, way).await {
            Ok(secret) => secret,
            Err(failure) => return plan.take_back(&controller, before).await.and(Err(failure)),
        };
        let unwanted =
            [(plan.access == Access::Referenced, Part::NamespaceAccess), (!plan.subjects.is_empty(), Part::Account)];
        let unwanted =
            plan.names.render(&unwanted.into_iter().filter_map(|(is, part)| is.then_some(part)).collect::<Vec<_>>());
        setup::remove(&controller, "controller", unwanted.iter().map(Manifest::address)).await?;

        // Before the Deployment, so that its pod finds it.
        there.splice(there.len() - 1..there.len() - 1, secret);
        setup::apply(&shard, "shard", &[foundation.manifests, there].concat()).await?;
        if plan.access == Access::Referenced && !fleet.view.has_coordinator(fleet.now()) {
            output::warn("no coordinator is running yet, and the shard gets no Secret until one is");
        }
        if self.wait {
            self.await_heartbeat(controller, plan.names).await?;
        }
        output::say("")?;
        output::say(&format!("{} has joined. Next:", self.shard))?;
        output::say(&format!("  kubectl nexus status --shard {}", self.shard))
    }

    async fn check(&self, fleet: &Fleet, shard: &Connection, presence: &Presence, stored: &Stored) -> Outcome {
        let (is_foreign, name, shards) =
            (presence.is_foreign(fleet, stored).await?, &self.shard, &fleet.view.catalog.topology.shards);
        if is_foreign && !self.issue.take_over {
            return Err(setup::refuse_foreign(shard, stored, "pass --take-over to move the shard to this one"));
        }
        let refusal = match presence.shard.as_ref().filter(|other| *other != name && !is_foreign) {
            Some(other) => format!(
                "that cluster is already shard {other}{}; first run `kubectl nexus leave {other} --shard-context {}`",
                if shards.contains_key(other) { "" } else { ", which has left this fleet" },
                self.shard_context
            ),
            None if presence.is_replaced(fleet, name) => {
                format!(
                    "another cluster is already shard {name}; choose another name, or first run `kubectl nexus leave {name}`"
                )
            }
            None if shards.len() >= limits::SHARDS && !shards.contains_key(name) => {
                format!("a fleet has at most {} shards; start another in a namespace of its own", limits::SHARDS)
            }
            None if !presence.has_agent && Deployed::read(shard, "coordinator").await?.exists() => format!(
                "that cluster is a controller cluster, with a coordinator for {}; correct \
                 --shard-context, or first run `kubectl nexus uninstall --context {}`",
                shard.place, self.shard_context
            ),
            None => return Ok(()),
        };
        Err(Failure::not_so(refusal))
    }

    async fn await_heartbeat(&self, controller: Connection, names: Names<'_>) -> Outcome {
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
        let (context, deployment) = (&self.shard_context, names.system_name("agent"));
        let look = format!("kubectl --context {context} -n {} logs deployment/{deployment}", names::SYSTEM_NAMESPACE);
        progress
            .await?
            .conclude("", |_| format!("everything is applied, but the agent is not healthy yet; see `{look}`"))
    }
}

//! `install`: the CRDs and the coordinator, in the controller cluster.

use nexus_shared::{
    cluster::{Error, Resource},
    model::{Kind, names::SYSTEM_NAMESPACE},
};

use crate::{
    connection::{Connection, ConnectionArgs},
    failure::{Doing, Failure, Outcome, explain},
    fleet::Fleet,
    setup::{self, Deployed, FleetsArg, Foundation, Manifest, Names, Part, Plan, Side, crds},
};

/// Install or upgrade the CRDs and the coordinator in the controller cluster
///
/// It adds a MachineLearningAlgorithm CRD only if the cluster serves none, and never changes a CRD of Nexus.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus install --image example.com/nexus-agent:TAG
  kubectl nexus install -n nexus --fleets risk,fraud
  kubectl nexus install --dry-run > controller.yaml")]
pub struct Args {
    /// The image of nexus-agent [default: the one chosen before, else this release's]
    #[arg(long, value_name = "REF", value_parser = crate::flags::image)]
    image: Option<String>,
    #[command(flatten)]
    fleets: FleetsArg,
    /// Print the YAML, without namespaces or a CRD of Nexus, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Only make those namespaces and that CRD, which Helm or GitOps must not own
    #[arg(long, conflicts_with = "dry_run")]
    prepare: bool,
}

/// What the cluster has of one fleet.
struct Ground {
    controller: Connection,
    /// Why it could not be looked at, in a dry run. It then passes for a new cluster.
    unseen: Option<String>,
    too_old: Option<String>,
    kinds: Vec<Resource>,
    /// It has a MachineLearningAlgorithm CRD, but not one of `kinds`.
    has_other_mla: bool,
    foundation: Foundation,
    coordinator: Deployed,
    agent: Deployed,
}

impl Ground {
    fn bare(controller: Connection) -> Self {
        let [coordinator, agent] =
            [Side::Controller, Side::Shard].map(|side| Deployed::new(side, &controller.namespace, None));
        Self {
            unseen: None,
            too_old: None,
            kinds: Vec::new(),
            has_other_mla: false,
            foundation: Foundation::default(),
            coordinator,
            agent,
            controller,
        }
    }

    fn names(&self) -> Names<'_> {
        Names { namespace: &self.controller.namespace, shard: "" }
    }

    /// Ours, unless the cluster serves that kind.
    fn mla_crd(&self) -> Option<Manifest> {
        let is_served = self.kinds.iter().any(|resource| resource.kind == Kind::Mla.name());
        self.names().render(&[Part::MlaCrd]).pop().filter(|_| !is_served && self.unseen.is_none())
    }

    /// Fails if no fleet may be installed here.
    fn needs(&self, plan: &mut Plan) -> Outcome<Foundation> {
        if let Some(why) = self.objection() {
            return Err(Failure::not_so(why));
        }
        self.unseen.iter().for_each(|why| plan.warn(format!("printing the YAML for a new cluster: {why}")));
        let mut foundation = self.foundation.clone();
        if self.has_other_mla {
            plan.warn("the MachineLearningAlgorithm CRD here serves no namespaced v1 to sync");
        } else if let Some(mut crd) = self.mla_crd() {
            crds::mark(&mut crd.0, None, &self.controller.namespace);
            foundation.add(crd);
        }
        Ok(foundation)
    }

    fn objection(&self) -> Option<String> {
        Side::Controller.objection(self.too_old.as_deref()).or_else(|| self.as_a_shard())
    }

    /// Its copies would become the sources of a second fleet, which the first goes on overwriting.
    fn as_a_shard(&self) -> Option<String> {
        let (shard, deployment) =
            (self.agent.variable("NEXUS_SHARD").unwrap_or_else(|| "NAME".into()), self.agent.name());
        self.agent.fleets().contains(&self.controller.namespace).then(|| format!(
            "this cluster is shard {shard} for {}; choose the controller cluster with --context. To make this one a \
             controller cluster, first run `kubectl nexus leave {shard} --shard-context CONTEXT` against the present one, \
             or if that is lost, delete deployment/{deployment} in {SYSTEM_NAMESPACE}",
            self.controller.place
        ))
    }
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let controller = &connection.controller().await?;
        let named = self.fleets.named(&controller.namespace)?;
        let grounds = self.gather(controller, &named).await?;
        self.decide(&named, &grounds)?.perform(controller, None).await.map(drop)
    }

    /// The `named`, and then those that the coordinator of the first serves besides, if they still exist.
    async fn gather(&self, controller: &Connection, named: &[String]) -> Outcome<Vec<Ground>> {
        let mut grounds = Vec::new();
        for namespace in named {
            grounds.push(self.survey(controller.in_namespace(namespace)).await?);
        }
        for namespace in grounds[0].coordinator.fleets().iter().filter(|it| !named.contains(it)) {
            let other = controller.in_namespace(namespace);
            if other.namespace_uid().await?.is_some() {
                grounds.push(self.survey(other).await?);
            }
        }
        Ok(grounds)
    }

    async fn survey(&self, controller: Connection) -> Outcome<Ground> {
        let fleet = Fleet::snapshot(controller.clone()).await;
        let kinds = match crds::served(&controller, &fleet.view.catalog.topology).await {
            Err(error @ Error::Unreachable(_)) if self.dry_run => {
                return Ok(Ground { unseen: Some(explain(&error)), ..Ground::bare(controller) });
            }
            served => served.doing(format_args!("see {}", controller.place))?,
        };
        let mut ground = Ground {
            kinds,
            too_old: controller.too_old().await?,
            agent: Deployed::read(&controller, Side::Shard).await?,
            foundation: Foundation::read(&controller, Side::Controller).await?,
            coordinator: Deployed::read(&controller, Side::Controller).await?,
            ..Ground::bare(controller)
        };
        if let Some(crd) = ground.mla_crd().filter(|_| ground.objection().is_none()) {
            ground.has_other_mla = crds::has_like(&ground.controller, &crd).await.doing("read the CRDs")?;
        }
        Ok(ground)
    }

    fn decide(&self, named: &[String], grounds: &[Ground]) -> Outcome<Plan> {
        let (Ground { controller, coordinator, .. }, mut plan) = (&grounds[0], Plan::default());
        let exists = |namespace: &String| grounds.iter().any(|it| it.controller.namespace == *namespace);
        let (kept, gone): (Vec<_>, Vec<_>) = coordinator.fleets().into_iter().partition(exists);
        gone.iter().for_each(|namespace| plan.note(format!("namespace {namespace} is gone, so it is served no more")));
        let (served, mut foundation) =
            (setup::all_of(kept.iter().chain(named).map(String::as_str))?, Foundation::default());
        for ground in grounds {
            foundation.merge(ground.needs(&mut plan)?);
        }
        if self.prepare {
            plan.apply(Side::Controller, foundation.manifests);
            return Ok(plan);
        }
        let manifests = self.manifests(grounds, &served, &mut plan);
        if self.dry_run {
            let kept = foundation.for_git(&controller.aimed("kubectl nexus install --prepare"), &mut plan);
            plan.print(Side::Controller, [kept, manifests].concat());
            return Ok(plan);
        }
        coordinator.heed_keeper("", &mut plan)?;
        for it in grounds.iter().filter(|it| it.coordinator.exists() && it.coordinator.host != coordinator.host) {
            it.coordinator.refuse_to_part(&it.controller.namespace, &served, &mut plan)?;
            // Each fleet's Lease keeps the two coordinators from working at once.
            it.coordinator.take_off(&served, &mut plan)?;
        }
        plan.apply(Side::Controller, [foundation.manifests, manifests].concat());
        plan.say("");
        plan.say(format!("Installed in {}. Next, for each shard:", controller.place));
        let others =
            if named.len() > 1 { format!(" -n {} --fleets {}", named[0], named[1..].join(",")) } else { String::new() };
        plan.say(format!("  kubectl nexus join NAME{others} --shard-context CONTEXT"));
        Ok(plan)
    }

    /// They end with the Deployment.
    fn manifests(&self, grounds: &[Ground], served: &[String], plan: &mut Plan) -> Vec<Manifest> {
        let deployed = &grounds[0].coordinator;
        let (mut manifests, image) =
            (deployed.names("").render(&[Part::Crds]), deployed.next_image(self.image.as_deref(), plan));
        for ground in grounds {
            let mut own = ground.names().hosted_by(&deployed.host, &[Part::Coordinator]);
            own.iter_mut().for_each(|manifest| manifest.extend_to(&ground.kinds));
            manifests.extend(own);
        }
        for mut manifest in deployed.names("").shared(&[Part::Coordinator]) {
            manifest.carry_on(deployed, &image, served);
            manifests.push(manifest);
        }
        manifests
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{args, assert_lines, assert_refusal, connection};

    type Change = fn(&mut [Ground]);

    fn coordinator(fleets: &str) -> Deployed {
        Deployed::serving(Side::Controller, fleets, &json!({}))
    }

    /// For an empty cluster, but for what `change` does to each fleet that is named.
    fn decided(flags: &str, change: Change) -> Outcome<Vec<String>> {
        let args = args::<Args>(flags);
        let named = args.fleets.named("nexus")?;
        let mut grounds = Vec::from_iter(named.iter().map(|it| Ground::bare(connection(it))));
        change(&mut grounds);
        args.decide(&named, &grounds).map(|plan| plan.outline())
    }

    #[test]
    fn it_applies_what_is_lacking_and_keeps_what_was_chosen() {
        const MLA: &str = "apply controller customresourcedefinition/machinelearningalgorithms";
        const DEPLOYMENT: &str = "apply controller deployment/nexus-coordinator";
        let rows: [(&str, &str, Change, &[&str]); 9] = [
            ("new", "", |_| {}, &[MLA, "customresourcedefinition/shards", DEPLOYMENT, "join NAME --shard-context"]),
            ("only the ground", "--prepare", |_| {}, &[MLA, "!deployment/", "!customresourcedefinition/shards"]),
            (
                "for Git",
                "--dry-run",
                |_| {},
                &["left out", "print controller deployment/", "!apply controller", "!definition/machine"],
            ),
            (
                "out of reach",
                "--dry-run",
                |it| it[0].unseen = Some("away".into()),
                &["for a new cluster: away", "!left out"],
            ),
            (
                "another version",
                "",
                |it| it[0].has_other_mla = true,
                &["serves no namespaced v1", "!definition/machine"],
            ),
            (
                "again",
                "",
                |it| it[0].coordinator = coordinator("nexus"),
                &["keeping the image own:1", r#""image":"own:1""#],
            ),
            (
                "another image",
                "--image new:2",
                |it| it[0].coordinator = coordinator("nexus"),
                &[r#""image":"new:2""#, "!own:1"],
            ),
            (
                "a fleet is gone",
                "--fleets risk",
                |it| it[0].coordinator = coordinator("nexus,old"),
                &["old is gone", r#""value":"nexus,risk""#],
            ),
            (
                "a fleet had its own",
                "--fleets risk",
                |it| it[1].coordinator = coordinator("risk"),
                &["remove controller deployment/risk-coordinator", DEPLOYMENT, "-n nexus --fleets risk"],
            ),
        ];
        for (case, flags, change, expected) in rows {
            assert_lines(&decided(flags, change).unwrap(), expected, case);
        }
    }

    #[test]
    fn it_refuses_before_it_changes_anything() {
        let helms: Change = |it| {
            let marks = json!({"meta.helm.sh/release-name": "sync", "meta.helm.sh/release-namespace": "ops"});
            it[0].coordinator = Deployed::serving(Side::Controller, "nexus", &json!({"annotations": marks}));
        };
        let rows: [(&str, Change, _); 6] = [
            ("", |it| it[0].too_old = Some("is too old".into()), Some("the controller cluster is too old")),
            (
                "--fleets risk",
                |it| it[1].agent = Deployed::serving(Side::Shard, "risk", &json!({})),
                Some("is shard eu"),
            ),
            ("", |it| it[0].agent = Deployed::serving(Side::Shard, "risk", &json!({})), None),
            ("--fleets risk", |it| it[1].coordinator = coordinator("risk,fraud"), Some("together with fraud")),
            ("", helms, Some("helm upgrade sync")),
            ("--dry-run", helms, None),
        ];
        for (flags, change, refusal) in rows {
            assert_refusal(decided(flags, change), refusal, flags);
        }
    }
}

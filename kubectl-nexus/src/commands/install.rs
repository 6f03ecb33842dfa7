//! `install`: the CRDs and the coordinator, in the controller cluster.

use nexus_shared::{
    cluster::Error,
    model::{Kind, names::SYSTEM_NAMESPACE},
};

use crate::{
    connection::{Connection, ConnectionArgs},
    failure::{Doing, Failure, Outcome, explain},
    fleet::Fleet,
    output,
    setup::{self, Deployed, Foundation, Names, Part, crds},
};

/// Install or upgrade the CRDs and the coordinator in the controller cluster
///
/// It adds a MachineLearningAlgorithm CRD only if the cluster serves none, and never changes a CRD of Nexus.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus install --image example.com/nexus-agent:TAG
  kubectl nexus install --dry-run > controller.yaml")]
pub struct Args {
    /// The image of nexus-agent [default: the one chosen before, else this release's]
    #[arg(long, value_name = "REF", value_parser = crate::flags::image)]
    image: Option<String>,
    /// Print the YAML, without namespaces or a CRD of Nexus, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Only make those namespaces and that CRD, which Helm or GitOps must not own
    #[arg(long, conflicts_with = "dry_run")]
    prepare: bool,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let fleet = Fleet::snapshot(connection.controller().await?).await;
        let controller = &fleet.connection;
        let names = Names { namespace: &controller.namespace, shard: "" };
        names.check()?;
        let (served, foundation, deployed) = match crds::served(controller, &fleet.view.catalog.topology).await {
            Err(error @ Error::Unreachable(_)) if self.dry_run => {
                output::warn(&format!("printing the YAML for a new cluster: {}", explain(&error)));
                Default::default()
            }
            served => {
                let served = served.doing(format_args!("see {}", controller.place))?;
                controller.refuse_if_obsolete("controller").await?;
                refuse_if_shard(controller).await?;
                let mut foundation = Foundation::of(controller, "coordinator").await?;
                if !served.iter().any(|resource| resource.kind == Kind::Mla.name()) {
                    for mut crd in names.render(&[Part::MlaCrd]) {
                        if crds::has_like(controller, &crd).await.doing("read the CRDs")? {
                            output::warn("the MachineLearningAlgorithm CRD here serves no namespaced v1 to sync");
                        } else {
                            crds::mark(&mut crd.0, None, names.namespace);
                            foundation.add(crd);
                        }
                    }
                }
                (served, foundation, Deployed::read(controller, "coordinator").await?)
            }
        };
        if self.prepare {
            setup::apply(controller, "controller", &foundation.manifests).await?;
            return Ok(());
        }
        let mut manifests = names.render(&[Part::Crds, Part::Coordinator]);
        let image = setup::choose_image(self.image.as_deref(), &deployed);
        for manifest in &mut manifests {
            manifest.set_selector(&deployed);
            manifest.set_image(&image);
            manifest.set_resources(&deployed);
            manifest.extend_to(&served);
        }
        if self.dry_run {
            let kept = foundation.for_git(&controller.aimed("kubectl nexus install --prepare"));
            return setup::print("controller", &[kept, manifests].concat());
        }
        if let Some(deployment) = manifests.last() {
            controller.refuse_if_helms(deployment.address(), "").await?;
        }
        setup::apply(controller, "controller", &[foundation.manifests, manifests].concat()).await?;
        output::say("")?;
        output::say(&format!("Installed in {}. Next, for each shard:", controller.place))?;
        output::say("  kubectl nexus join NAME --shard-context CONTEXT")
    }
}

/// Its copies would become the sources of a second fleet, which the first goes on overwriting.
async fn refuse_if_shard(cluster: &Connection) -> Outcome {
    let agent = Deployed::read(cluster, "agent").await?;
    if !agent.exists() {
        return Ok(());
    }
    let shard = agent.variable("NEXUS_SHARD").unwrap_or_else(|| "NAME".into());
    let deployment = Names { namespace: &cluster.namespace, shard: &shard }.system_name("agent");
    Err(Failure::not_so(format!(
        "this cluster is shard {shard} for {}; choose the controller cluster with --context. To make this one a \
         controller cluster, first run `kubectl nexus leave {shard} --shard-context CONTEXT` against the present one, \
         or if that is lost, delete deployment/{deployment} in {SYSTEM_NAMESPACE}",
        cluster.place
    )))
}

//! `install`: the CRDs and the coordinator, in the controller cluster.

use nexus_shared::{cluster::Error, model::Kind};

use crate::{
    connection::ConnectionArgs,
    failure::{Doing, Outcome, explain},
    fleet::Fleet,
    output,
    setup::{self, Names, Part, crds},
};

/// Install or upgrade the CRDs and the coordinator in the controller cluster
///
/// It adds a MachineLearningAlgorithm CRD only if the cluster serves none, and never changes a CRD of Nexus.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus install --image example.com/nexus-agent:v0.1.0
  kubectl nexus install --dry-run > controller.yaml")]
pub struct Args {
    /// The image of nexus-agent [default: the one chosen before, else this release's]
    #[arg(long, value_name = "REF", value_parser = crate::cli::image)]
    image: Option<String>,
    /// Print the YAML, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let fleet = Fleet::snapshot(connection.controller().await?).await;
        let controller = &fleet.connection;
        let names = Names { namespace: &controller.namespace, shard: "" };
        names.check()?;
        let mut manifests = names.render(&[Part::Namespaces, Part::Crds]);
        let (served, deployed) = match crds::served(controller, &fleet.view.topology).await {
            Err(error @ Error::Unreachable(_)) if self.dry_run => {
                output::warn(&format!(
                    "leaving out the MachineLearningAlgorithm CRD, which the cluster may have: {}",
                    explain(&error)
                ));
                Default::default()
            }
            served => {
                let served = served.doing(format_args!("see {}", controller.place))?;
                if !served.iter().any(|resource| resource.kind == Kind::Mla.name()) {
                    for crd in names.render(&[Part::MlaCrd]) {
                        if crds::has_like(controller, &crd).await.doing("read the CRDs")? {
                            output::warn("the MachineLearningAlgorithm CRD here serves no namespaced v1 to sync");
                        } else {
                            manifests.push(crd);
                        }
                    }
                }
                (served, setup::deployed(controller, &names.system_name("coordinator")).await?)
            }
        };
        manifests.extend(names.render(&[Part::Coordinator]));
        let image = setup::choose_image(self.image.as_deref(), &deployed);
        for manifest in &mut manifests {
            manifest.set_image(&image);
            manifest.extend_to(&served);
        }
        if self.dry_run {
            return setup::print("controller", &manifests);
        }
        setup::apply(controller, "controller", &manifests).await?;
        output::say("")?;
        output::say(&format!("Installed in {}. Next, for each shard:", controller.place))?;
        output::say("  kubectl nexus join NAME --shard-context CONTEXT")
    }
}

//! `install`: the CRDs and the coordinator, in the controller cluster.

use nexus_shared::{cluster::Error, key::Kind};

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
    #[arg(long, value_name = "REF", value_parser = clap::builder::NonEmptyStringValueParser::new())]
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
        let served = match crds::served(controller, &fleet.view.topology).await {
            Err(error @ Error::Unreachable(_)) if self.dry_run => {
                output::warn(&format!(
                    "leaving out the MachineLearningAlgorithm CRD, which the cluster may have: {}",
                    explain(&error)
                ));
                None
            }
            served => Some(served.doing(format_args!("see {}", controller.place))?),
        };
        let lacks_mla =
            served.as_ref().is_some_and(|served| !served.iter().any(|resource| resource.kind == Kind::Mla.name()));
        let parts =
            [Some(Part::Namespaces), Some(Part::Crds), lacks_mla.then_some(Part::MlaCrd), Some(Part::Coordinator)];
        let mut manifests = names.render(&parts.into_iter().flatten().collect::<Vec<_>>());
        let image = setup::choose_image(self.image.as_deref(), controller, &names.system_name("coordinator")).await;
        for manifest in &mut manifests {
            manifest.set_image(&image);
            manifest.extend_to(served.as_deref().unwrap_or_default());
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

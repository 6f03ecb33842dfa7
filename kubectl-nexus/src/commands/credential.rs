//! `credential`: the one thing that GitOps cannot bring to a shard by itself.

use nexus_shared::model::names;

use crate::{
    connection::ConnectionArgs,
    failure::{Doing, Failure, Outcome},
    fleet::Fleet,
    output,
    setup::{self, Presence, credential::Stored, issue::IssueArgs},
};

/// Issue the credential of a shard that Helm or GitOps installs, and store it there or print it
///
/// The credential is tried first, and the agent renews it from then on.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("destination").required(true))]
#[command(after_help = "Examples:
  kubectl nexus credential eu-1 --shard-context eu-1
  kubectl nexus credential eu-1 --print > unsealed.yaml     # seal it before it goes to Git")]
pub struct Args {
    /// The name of the Shard
    #[arg(value_name = "SHARD", value_parser = names::parse_shard)]
    shard: String,
    /// Store it in the shard that has this kubeconfig context
    #[arg(long, value_name = "CONTEXT", group = "destination")]
    shard_context: Option<String>,
    /// Print the Secret, token included, for sealing
    #[arg(long, group = "destination", conflicts_with = "take_over")]
    print: bool,
    #[command(flatten)]
    issue: IssueArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let (fleet, name) = (Fleet::load(connection.controller().await?).await?, &self.shard);
        let controller = &fleet.connection;
        if !fleet.shard(name)?.spec.subjects.is_empty() {
            return Err(Failure::not_so(format!(
                "shard {name} uses an identity of its own (spec.subjects), so no token is issued for it; store that \
                 identity's kubeconfig in the shard, or run `kubectl nexus join {name} --subject ...`"
            )));
        }
        let Some(context) = &self.shard_context else {
            let route = self.issue.route(controller, &Stored::default()).await?;
            let mut secret = self.issue.token(&fleet, name, &route, &Stored::default()).await?;
            // Or Flux would undo each renewal.
            secret.0["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/ssa"] = "IfNotPresent".into();
            output::note("this holds a token: seal or encrypt it before it goes to Git");
            return setup::print("shard", &[secret]);
        };
        let shard = connection.shard(context, controller).await?;
        let presence = Presence::find(&fleet, &shard).await?;
        let stored = Stored::read(&shard).await.doing("read the shard's credential")?;
        if !self.issue.take_over && presence.is_foreign(&fleet, &stored).await? {
            return Err(setup::refuse_foreign(&shard, &stored, "pass --take-over to move the shard to this one"));
        } else if let Some(other) = presence.shard.as_ref().filter(|other| *other != name) {
            return Err(Failure::not_so(format!("that cluster is shard {other}, not {name}; correct --shard-context")));
        } else if presence.is_replaced(&fleet, name) {
            return Err(Failure::not_so(format!("shard {name} is another cluster; correct --shard-context")));
        }
        let route = self.issue.route(controller, &stored).await?;
        setup::apply(&shard, "shard", &[self.issue.token(&fleet, name, &route, &stored).await?]).await?;
        output::say(&controller.aimed(&format!("Next: kubectl nexus status --shard {name}")))
    }
}

//! `credential`: the one thing that GitOps cannot bring to a shard by itself.

use k8s_openapi::api::rbac::v1::Subject;
use nexus_shared::{catalog::Member, model::names};

use crate::{
    connection::{Connection, ConnectionArgs},
    failure::{Doing, Failure, Outcome},
    fleet::Fleet,
    setup::{self, Manifest, Plan, Presence, Side, credential, credential::Stored, issue::IssueArgs},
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
    /// Issue no token: the pod presents its own identity, which the Shard binds as User:NAME, Group:NAME or ServiceAccount:NAMESPACE/NAME
    #[arg(long, value_name = "KIND:NAME", value_parser = credential::parse_subject, conflicts_with = "token_lifetime")]
    subject: Vec<Subject>,
    #[command(flatten)]
    issue: IssueArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let (fleet, name) = (Fleet::load(connection.controller().await?).await?, &self.shard);
        let controller = &fleet.connection;
        let host = self.host(fleet.shard(name)?, &controller.namespace)?;
        let Some(context) = &self.shard_context else {
            let secret = self.secret(&fleet, &Stored::none(host)).await?;
            return self.for_sealing(secret).perform(controller, None).await.map(drop);
        };
        let shard = connection.shard(context, controller).await?;
        let presence = Presence::find(&fleet, &shard).await?;
        let stored = Stored::read(&shard, if presence.deployed.exists() { &presence.deployed.host } else { host })
            .await
            .doing("read the shard's credential")?;
        let is_foreign = !self.issue.take_over && presence.is_foreign(&fleet, &stored).await?;
        self.check(&fleet, &shard, &presence, is_foreign.then_some(&stored))?;

        let mut plan = Plan::default();
        plan.apply(Side::Shard, vec![self.secret(&fleet, &stored).await?]);
        plan.say(controller.aimed(&format!("Next: kubectl nexus status --shard {name}")));
        plan.perform(controller, Some(&shard)).await.map(drop)
    }

    fn for_sealing(&self, mut secret: Manifest) -> Plan {
        let mut plan = Plan::default();
        // Or Flux would undo each renewal.
        secret.0["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/ssa"] = "IfNotPresent".into();
        if self.subject.is_empty() {
            plan.note("this holds a token: seal or encrypt it before it goes to Git");
        }
        plan.print(Side::Shard, vec![secret]);
        plan
    }

    /// Fails unless that cluster is this shard. `foreign` is its credential, if that is for another controller cluster.
    fn check(&self, fleet: &Fleet, shard: &Connection, presence: &Presence, foreign: Option<&Stored>) -> Outcome {
        let name = &self.shard;
        if let Some(stored) = foreign {
            Err(setup::refuse_foreign(shard, stored, "pass --take-over to move the shard to this one"))
        } else if let Some(other) = presence.shard.as_ref().filter(|other| *other != name) {
            Err(Failure::not_so(format!("that cluster is shard {other}, not {name}; correct --shard-context")))
        } else if presence.is_replaced(fleet, name) {
            Err(Failure::not_so(format!("shard {name} is another cluster; correct --shard-context")))
        } else {
            Ok(())
        }
    }

    /// The fleet that the credential is named after.
    fn host<'a>(&self, shard: &'a Member, namespace: &'a str) -> Outcome<&'a str> {
        let is_bound =
            |it: &Subject| shard.spec.subjects.iter().any(|bound| (&bound.kind, &bound.name) == (&it.kind, &it.name));
        let name = &shard.name;
        match (shard.host(namespace), self.subject.iter().find(|it| !is_bound(it))) {
            (_, Some(Subject { kind, name: unbound, .. })) => Err(Failure::not_so(format!(
                "shard {name} does not bind {kind} {unbound}; add it to the Shard's spec.subjects and its RoleBindings, or use `kubectl nexus join {name} --subject ...`"
            ))),
            (None, _) if self.subject.is_empty() => Err(Failure::not_so(format!(
                "shard {name} uses an identity of its own (spec.subjects), so no token is issued for it; pass that as --subject, or store its kubeconfig in the shard"
            ))),
            (host, _) => Ok(host.unwrap_or(namespace)),
        }
    }

    async fn secret(&self, fleet: &Fleet, stored: &Stored) -> Outcome<Manifest> {
        let route = self.issue.route(&fleet.connection, stored).await?;
        if self.subject.is_empty() {
            return self.issue.token(fleet, &self.shard, &route, stored).await;
        }
        let text = credential::kubeconfig(&route, None);
        self.issue.approve(fleet, &self.shard, &text, stored).await?;
        Ok(credential::secret(&fleet.connection.in_namespace(&stored.host), &text, None).await?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{args, assert_lines, assert_refusal, beat, connection, fleet, object, view};

    #[test]
    fn a_token_is_issued_only_for_an_account_of_ours_and_an_identity_must_be_bound() {
        let account = json!([{"kind": "ServiceAccount", "name": "risk-shard-eu", "namespace": "nexus-system"}]);
        let user = json!([{"kind": "User", "name": "agent"}]);
        for (subjects, flags, expected) in [
            (&json!([]), "", Ok("nexus")),
            (&account, "", Ok("risk")),
            (&user, "--subject user:agent", Ok("nexus")),
            (&user, "", Err("uses an identity of its own")),
            (&user, "--subject Group:agent", Err("does not bind Group agent")),
            (&json!([]), "--subject User:agent", Err("does not bind User agent")),
        ] {
            let shard = Member::new(&object(&json!({"metadata": {"name": "eu"}, "spec": {"subjects": subjects}})));
            let host = args::<Args>(&format!("eu --print {flags}")).host(&shard, "nexus");
            assert_eq!(host.as_ref().ok().copied(), expected.ok(), "{subjects} {flags}");
            assert_refusal(host, expected.err(), flags);
        }
    }

    #[test]
    fn it_is_stored_only_in_the_cluster_that_is_that_shard() {
        let mut view = view("fleet", &[]);
        beat(&mut view, "eu", "first");
        let (fleet, stored) = (fleet(view), Stored::none("nexus"));
        for (name, cluster, syncs, is_foreign, refusal) in [
            ("eu", "first", Some("eu"), false, None),
            ("us", "second", None, false, None),
            ("eu", "first", Some("eu"), true, Some("pass --take-over")),
            ("us", "first", Some("eu"), false, Some("is shard eu, not us")),
            ("eu", "second", None, false, Some("shard eu is another cluster")),
        ] {
            let mut presence = Presence::unseen("nexus");
            (presence.cluster, presence.shard) = (Some(cluster.into()), syncs.map(Into::into));
            let args = args::<Args>(&format!("{name} --shard-context there"));
            assert_refusal(
                args.check(&fleet, &connection("nexus"), &presence, is_foreign.then_some(&stored)),
                refusal,
                cluster,
            );
        }
    }

    #[test]
    fn what_is_printed_survives_flux_and_a_token_comes_with_a_warning() {
        for (flags, note) in [("eu --print", "holds a token"), ("eu --print --subject User:a", "!holds a token")] {
            let plan = args::<Args>(flags).for_sealing(Manifest(json!({"kind": "Secret"})));
            assert_lines(&plan.outline(), &[note, "IfNotPresent"], flags);
        }
    }
}

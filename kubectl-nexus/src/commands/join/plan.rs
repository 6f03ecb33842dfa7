//! What `join` applies in each cluster.

use k8s_openapi::api::rbac::v1::Subject;
use nexus_shared::{
    api::Access,
    cluster::{Detail, Resource},
    model::Tags,
    placement::Member,
};
use serde_json::json;

use super::{AccessArg, Args};
use crate::{
    connection::Connection,
    failure::{Doing, Outcome},
    fleet::Fleet,
    output,
    setup::{self, Manifest, Names, Part, crds},
};

/// The flags, with what an earlier `join` set filled in.
pub struct Plan<'a> {
    pub names: Names<'a>,
    pub access: Access,
    labels: Tags,
    /// Empty for the service account that `join` makes.
    pub subjects: Vec<Subject>,
    kinds: Vec<Resource>,
}

impl Args {
    pub(super) async fn plan<'a>(&'a self, fleet: &'a Fleet, before: Option<&Member>) -> Outcome<Plan<'a>> {
        let mut labels = before.map(|member| member.labels.clone()).unwrap_or_default();
        labels.extend(self.label.iter().cloned());
        let earlier_subjects = || before.map(|member| member.spec.subjects.clone()).unwrap_or_default();
        Ok(Plan {
            names: Names { namespace: &fleet.connection.namespace, shard: &self.shard },
            access: match self.access {
                Some(AccessArg::Referenced) => Access::Referenced,
                Some(AccessArg::Namespace) => Access::Namespace,
                None => self.earlier_access(fleet, before).await?,
            },
            labels,
            subjects: if self.subject.is_empty() { earlier_subjects() } else { self.subject.clone() },
            kinds: crds::served(&fleet.connection, &fleet.view.topology).await?,
        })
    }

    /// A Shard written by hand says `Namespace` by default. Only an earlier `join` that granted it makes it stay.
    async fn earlier_access(&self, fleet: &Fleet, before: Option<&Member>) -> Outcome<Access> {
        let names = Names { namespace: &fleet.connection.namespace, shard: &self.shard };
        let role = names.render(&[Part::NamespaceAccess]).first().map(Manifest::address);
        let Some((roles, name)) = role.filter(|_| before.is_some_and(|member| member.spec.access == Access::Namespace))
        else {
            return Ok(Access::Referenced);
        };
        let granted = fleet.connection.cluster.get(&roles, &name, Detail::Metadata).await?;
        Ok(if granted.is_some() { Access::Namespace } else { Access::Referenced })
    }

    /// Ends with the Deployment.
    pub(super) async fn for_shard(
        &self,
        plan: &Plan<'_>,
        fleet: &Fleet,
        shard: &Connection,
        owner: &str,
    ) -> Outcome<Vec<Manifest>> {
        let mut kinds = crds::served(shard, &fleet.view.topology).await.doing(format_args!("see {}", shard.place))?;
        let mut manifests = plan.names.render(&[Part::Namespaces]);
        for resource in &plan.kinds {
            if kinds.iter().any(|served| (&served.api_version, &served.kind) == (&resource.api_version, &resource.kind))
            {
                continue;
            }
            let crd = crds::definition(&fleet.connection, resource)
                .await
                .doing(format_args!("read the {} CRD", resource.kind))?;
            let has_other_version = match &crd {
                Some(crd) => crds::has_like(shard, crd).await.doing("read the shard's CRDs")?,
                None => false,
            };
            match crd.filter(|crd| crd.0["spec"]["conversion"]["strategy"] != "Webhook" && !has_other_version) {
                Some(crd) => manifests.push(crd),
                None => output::warn(&format!(
                    "the {} CRD cannot simply be copied; install or upgrade it on the shard",
                    resource.kind
                )),
            }
            kinds.push(resource.clone());
        }
        let deployed = setup::deployed(shard, &plan.names.system_name("agent")).await?;
        let image = setup::choose_image(self.image.as_deref(), &deployed);
        for mut manifest in plan.names.render(&[Part::Agent]) {
            manifest.set_image(&image);
            manifest.set_variable("NEXUS_OWNER", owner);
            manifest.extend_to(&kinds);
            manifests.push(manifest);
        }
        Ok(manifests)
    }
}

impl Plan<'_> {
    /// Starts with the Shard: the coordinator removes the access of a shard that has none.
    pub fn for_controller(&self) -> Vec<Manifest> {
        let parts = [
            Some(Part::Shard),
            self.subjects.is_empty().then_some(Part::Account),
            Some(Part::Access),
            (self.access == Access::Namespace).then_some(Part::NamespaceAccess),
        ];
        let mut manifests = self.names.render(&parts.into_iter().flatten().collect::<Vec<_>>());
        for manifest in &mut manifests {
            manifest.extend_to(&self.kinds);
            let subjects = (!self.subjects.is_empty()).then(|| json!(self.subjects));
            match (manifest.kind(), subjects) {
                ("Shard", subjects) => {
                    manifest.0["spec"]["access"] = json!(self.access);
                    subjects.into_iter().for_each(|subjects| manifest.0["spec"]["subjects"] = subjects);
                    if !self.labels.is_empty() {
                        manifest.0["metadata"]["labels"] = json!(self.labels);
                    }
                }
                ("RoleBinding", Some(subjects)) => manifest.0["subjects"] = subjects,
                _ => {}
            }
        }
        manifests
    }
}

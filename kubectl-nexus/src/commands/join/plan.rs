//! What `join` applies in each cluster.

use k8s_openapi::api::rbac::v1::Subject;
use nexus_shared::{
    api::Access,
    catalog::Member,
    cluster::{Detail, Error, Resource},
    model::{Tags, text},
};
use serde_json::json;

use super::{AccessArg, Args};
use crate::{
    connection::Connection,
    failure::{Doing, Outcome},
    fleet::Fleet,
    output,
    setup::{self, Deployed, Foundation, Manifest, Names, Part, crds},
};

/// The flags, with what an earlier `join` set filled in.
#[derive(Clone)]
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
            kinds: crds::served(&fleet.connection, &fleet.view.catalog.topology).await?,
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

    /// The manifests end with the Deployment.
    pub(super) async fn for_shard(
        &self,
        plan: &Plan<'_>,
        fleet: &Fleet,
        shard: &Connection,
        owner: &str,
    ) -> Outcome<(Foundation, Vec<Manifest>)> {
        let mut kinds =
            crds::served(shard, &fleet.view.catalog.topology).await.doing(format_args!("see {}", shard.place))?;
        let (mut foundation, mut manifests) = (Foundation::of(shard, "agent").await?, Vec::new());
        for resource in &plan.kinds {
            let is_same = |it: &&Resource| (&it.api_version, &it.kind) == (&resource.api_version, &resource.kind);
            let theirs = kinds.iter().find(is_same).cloned();
            match crd_to_apply(&fleet.connection, shard, resource, theirs.as_ref()).await {
                // It already serves the kind, and the rest of `join` needs no right to CRDs.
                Err(Error::Forbidden(_)) if theirs.is_some() => {}
                crd => match crd.doing(format_args!("compare the {} CRD", resource.kind))? {
                    Some(crd) if theirs.is_none() => foundation.add(crd),
                    crd => foundation.manifests.extend(crd),
                },
            }
            kinds.extend(theirs.is_none().then(|| resource.clone()));
        }
        let deployed = Deployed::read(shard, "agent").await?;
        let image = setup::choose_image(self.image.as_deref(), &deployed);
        for mut manifest in plan.names.render(&[Part::Agent]) {
            manifest.set_selector(&deployed);
            manifest.set_image(&image);
            manifest.set_resources(&deployed);
            manifest.set_variable("NEXUS_OWNER", owner);
            manifest.extend_to(&kinds);
            manifests.push(manifest);
        }
        Ok((foundation, manifests))
    }
}

/// The controller cluster's CRD, if the shard lacks it or has a copy of ours. `theirs` is what the shard serves.
async fn crd_to_apply(
    controller: &Connection,
    shard: &Connection,
    resource: &Resource,
    theirs: Option<&Resource>,
) -> Result<Option<Manifest>, Error> {
    let (kind, Some(crd)) = (&resource.kind, crds::definition(controller, resource).await?) else { return Ok(None) };
    let present = crds::definition(shard, theirs.unwrap_or(resource)).await?;
    let is_free = crds::is_our_copy(shard, &crd).await? || theirs.is_none() && !crds::has_like(shard, &crd).await?;
    if is_free && crd.0["spec"]["conversion"]["strategy"] != "Webhook" {
        return Ok(Some(crd));
    }
    match present.filter(|_| theirs.is_some()).map(|it| crds::fields_lacking(&crd, &it, &resource.api_version)) {
        Some(lacking) if lacking.is_empty() => {}
        Some(lacking) => output::warn(&format!(
            "the shard's {kind} CRD is not ours to replace, and lacks {}; upgrade it, or an algorithm that sets one fails there",
            text::some_of(lacking, 5)
        )),
        None => output::warn(&format!("the {kind} CRD cannot simply be copied; install or upgrade it on the shard")),
    }
    Ok(None)
}

impl Plan<'_> {
    /// For a credential that failed: no Shard is left waiting for an agent, and an earlier identity keeps its access.
    pub async fn take_back(&self, controller: &Connection, before: Option<&Member>) -> Outcome {
        match before.map(|member| member.spec.subjects.clone()) {
            None => setup::revoke(controller, self.names.shard).await.map(drop),
            Some(subjects) if subjects == self.subjects => Ok(()),
            Some(subjects) => {
                setup::apply(controller, "controller", &Self { subjects, ..self.clone() }.for_controller()).await
            }
        }
    }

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

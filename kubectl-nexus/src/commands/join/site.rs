//! Gathers what the shard needs before its agent can run, and decides which CRDs to copy there.

use nexus_shared::{
    cluster::{Error, Resource},
    model::text,
};

use super::seat::Seat;
use crate::{
    connection::Connection,
    failure::{Doing, Outcome},
    setup::{Foundation, Keeper, Manifest, Plan, Side, crds},
};

#[derive(Default)]
pub(super) struct Site {
    /// Of the Shard of the first fleet.
    pub keeper: Option<Keeper>,
    /// One for each seat.
    pub grounds: Vec<Ground>,
}

#[derive(Default)]
pub(super) struct Ground {
    pub foundation: Foundation,
    /// Those that the shard serves.
    pub kinds: Vec<Resource>,
    /// The kinds of the controller cluster. One has no CRDs to compare if it needs none, or they may not be read.
    pub crds: Vec<(Resource, Option<Crds>)>,
}

pub(super) struct Crds {
    pub original: Manifest,
    /// The shard's, if it serves the kind.
    pub present: Option<Manifest>,
    /// The shard has none like it, or a copy of ours.
    pub is_free: bool,
}

impl Site {
    pub async fn survey(name: &str, seats: &[Seat], shard: &Connection) -> Outcome<Self> {
        let controller = &seats[0].fleet.connection;

        let keeper = controller.glance(&controller.collection("Shard"), name).await?.as_ref().and_then(Keeper::of);
        let mut grounds = Vec::new();
        for seat in seats {
            grounds.push(Ground::survey(seat, &shard.in_namespace(seat.namespace())).await?);
        }
        Ok(Self { keeper, grounds })
    }
}

impl Ground {
    async fn survey(seat: &Seat, shard: &Connection) -> Outcome<Self> {
        let kinds =
            crds::served(shard, &seat.fleet.view.catalog.topology).await.doing(format_args!("see {}", shard.place))?;
        let (foundation, mut crds) = (Foundation::read(shard, Side::Shard).await?, Vec::new());
        for resource in &seat.kinds {
            let theirs = crds::among(&kinds, resource);
            let found = match Crds::read(&seat.fleet.connection, shard, resource, theirs).await {
                // It already serves the kind, and the rest of `join` needs no right to CRDs.
                Err(Error::Forbidden(_)) if theirs.is_some() => None,
                found => found.doing(format_args!("compare the {} CRD", resource.kind))?,
            };
            crds.push((resource.clone(), found));
        }
        Ok(Self { foundation, kinds, crds })
    }

    /// The namespaces and CRDs that the shard needs, and the kinds that it then serves.
    pub fn needs(&self, plan: &mut Plan) -> (Foundation, Vec<Resource>) {
        let (mut foundation, mut kinds) = (self.foundation.clone(), self.kinds.clone());
        for (resource, crds) in &self.crds {
            let crd = crds.as_ref().and_then(|crds| crds.to_apply(resource, plan));
            if crds::among(&self.kinds, resource).is_some() {
                foundation.manifests.extend(crd);
            } else {
                crd.into_iter().for_each(|crd| foundation.add(crd));
                kinds.push(resource.clone());
            }
        }
        (foundation, kinds)
    }
}

impl Crds {
    /// `theirs` is what the shard serves.
    async fn read(
        controller: &Connection,
        shard: &Connection,
        resource: &Resource,
        theirs: Option<&Resource>,
    ) -> Result<Option<Self>, Error> {
        let Some(original) = crds::definition(controller, resource).await? else { return Ok(None) };
        let present = match theirs {
            Some(theirs) => crds::definition(shard, theirs).await?,
            None => None,
        };
        let is_free =
            crds::is_our_copy(shard, &original).await? || theirs.is_none() && !crds::has_like(shard, &original).await?;
        Ok(Some(Self { original, present, is_free }))
    }

    fn to_apply(&self, Resource { kind, api_version, .. }: &Resource, plan: &mut Plan) -> Option<Manifest> {
        if self.is_free && self.original.0["spec"]["conversion"]["strategy"] != "Webhook" {
            return Some(self.original.clone());
        }
        match self.present.as_ref().map(|present| crds::fields_lacking(&self.original, present, api_version)) {
            Some(lacking) if lacking.is_empty() => {}
            Some(lacking) => plan.warn(format!(
                "the shard's {kind} CRD is not ours to replace, and lacks {}; upgrade it, or an algorithm that sets one fails there",
                text::some_of(lacking, 5)
            )),
            None => plan.warn(format!("the {kind} CRD cannot simply be copied; install or upgrade it on the shard")),
        }
        None
    }
}

//! Puts manifests in a cluster, takes them out, or prints them.

use std::time::Duration;

use nexus_shared::{
    cluster::{Collection, Detail, Error, Filter, Mode},
    model::{
        Meta, limits,
        names::{self, label},
    },
};
use serde_json::json;
use tokio::time::sleep;

use super::{Manifest, Names, Part, Side, keeper};
use crate::{
    connection::Connection,
    failure::{Doing, Failure, Outcome},
    output::{self, Page},
};

pub type Address = (Collection, String);

impl Connection {
    pub async fn metadata(&self, collection: &Collection, filter: &Filter) -> Result<Vec<Meta>, Error> {
        Ok(self.cluster.list(collection, filter, Detail::Metadata, |object| object.meta).await?.0)
    }

    pub async fn refuse_if_too_old(&self, side: Side) -> Outcome {
        side.objection(self.too_old().await?.as_deref()).map_or(Ok(()), |why| Err(Failure::not_so(why)))
    }

    /// What its version of Kubernetes lacks.
    pub async fn too_old(&self) -> Outcome<Option<String>> {
        self.cluster.obsolescence().await.doing(format_args!("see {}", self.place))
    }
}

pub(super) fn shown(collection: &Collection, name: &str) -> String {
    let place = collection.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    format!("{}/{name}{place}", collection.resource.kind.to_ascii_lowercase())
}

pub(super) async fn apply(connection: &Connection, side: Side, manifests: &[Manifest]) -> Outcome {
    for manifest in manifests {
        let (collection, name) = (manifest.collection(), manifest.name());
        let what = shown(&collection, name);
        put(connection, manifest).await.doing(format_args!("apply {what} in the {side} cluster"))?;
        output::say(&format!("{side}: applied {what}"))?;
    }
    for crd in manifests.iter().filter(|manifest| manifest.kind() == "CustomResourceDefinition") {
        wait_until_served(connection, crd).await?;
    }
    Ok(())
}

async fn put(connection: &Connection, manifest: &Manifest) -> Result<(), Error> {
    let (cluster, collection, name) = (&connection.cluster, manifest.collection(), manifest.name());
    // Helm 4 refuses to change a field that another manager applied, even in an object that it adopts.
    let is_left_for_helm = manifest.0["metadata"]["annotations"].get(keeper::RELEASE).is_some();
    let manager = if is_left_for_helm { keeper::HELM_MANAGER } else { names::PLUGIN_MANAGER };
    let meta = cluster.apply_as(manager, &collection, name, manifest).await?.meta;
    // What was applied under our former name, and is no longer wanted, goes only if that name gives it up.
    if meta.written(|manager| manager == names::PLUGIN).is_some() {
        cluster.apply_metadata(&collection, names::PLUGIN, json!({"name": name, "uid": meta.uid})).await?;
    }
    Ok(())
}

async fn wait_until_served(connection: &Connection, crd: &Manifest) -> Outcome {
    let spec = &crd.0["spec"];
    let served = spec["versions"].as_array().into_iter().flatten().find(|version| version["served"] == true);
    let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    let version = served.map(|version| text(&version["name"])).unwrap_or_default();
    let (api_version, kind) = (format!("{}/{version}", text(&spec["group"])), text(&spec["names"]["kind"]));
    for _ in 0..300 {
        if connection.cluster.discover(&api_version, &kind, Duration::from_millis(50)).await?.is_some() {
            return Ok(());
        }
        sleep(Duration::from_millis(100)).await;
    }
    Err(Failure::not_so(format!("CRD {0} is not being served; see `kubectl describe crd {0}`", crd.name())))
}

/// Returns how many of them existed.
pub async fn remove(connection: &Connection, side: Side, objects: impl IntoIterator<Item = Address>) -> Outcome<usize> {
    let mut removed = 0;
    for (collection, name) in objects {
        let what = shown(&collection, &name);
        let delete = async {
            match connection.cluster.get(&collection, &name, Detail::Metadata).await {
                Ok(Some(_)) => connection.cluster.delete(&collection, &name, None, Mode::Real).await.map(|_| true),
                Ok(None) | Err(Error::NotServed(_)) => Ok(false),
                Err(error) => Err(error),
            }
        };
        if delete.await.doing(format_args!("delete {what} in the {side} cluster"))? {
            output::say(&format!("{side}: deleted {what}"))?;
            removed += 1;
        }
    }
    Ok(removed)
}

impl Manifest {
    pub fn address(&self) -> Address {
        (self.collection(), self.name().into())
    }
}

/// Removes a shard's access, Shard, reports and heartbeat. Needs nothing of the shard itself.
pub async fn revoke(controller: &Connection, shard: &str) -> Outcome<usize> {
    let names = Names { namespace: &controller.namespace, shard };
    // The Shard goes before the grants, or the coordinator would put them back.
    let manifests = names.render(&[Part::Access, Part::NamespaceAccess, Part::Shard]);
    let mut removed = remove(controller, Side::Controller, manifests.iter().map(Manifest::address)).await?;
    let filter = Filter::Labelled(format!("{}={shard},{}", label::SHARD, label::GRANT));
    for collection in ["RoleBinding", "Role"].map(|kind| controller.collection(kind)) {
        let grants = controller.metadata(&collection, &filter).await.doing("list the shard's grants")?.into_iter();
        removed += remove(controller, Side::Controller, grants.map(|meta| (collection.clone(), meta.name))).await?;
    }
    let slices = 0..limits::REPORT_SLICES;
    let reports = slices.map(|slice| (controller.collection("ShardReport"), names::report(shard, slice)));
    let heartbeat = (controller.collection("Lease"), names::heartbeat(shard));
    Ok(removed + remove(controller, Side::Controller, reports.chain([heartbeat])).await?)
}

pub(super) fn print(side: Side, manifests: &[Manifest]) -> Outcome {
    let documents =
        manifests.iter().map(|manifest| Ok(format!("---\n# For the {side} cluster.\n{}", output::yaml(manifest)?)));
    Page::verbatim(documents.collect::<Outcome<String>>()?).print().map(drop)
}

//! Finds every fleet that the caller may read.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use nexus_shared::{
    cluster::{self, Collection, Error},
    model::names,
};
use serde::Deserialize;

use crate::{
    connection::{Connection, ConnectionArgs},
    failure::{Doing, Outcome},
    fleet::Fleet,
    output,
};

const AT_ONCE: usize = 16;

/// `None` if the caller may not list it.
async fn list(connection: &Connection, collection: Collection) -> Outcome<Option<Vec<ObjectMeta>>> {
    #[derive(Deserialize)]
    struct List {
        items: Vec<Item>,
    }
    #[derive(Deserialize)]
    struct Item {
        metadata: ObjectMeta,
    }
    match connection.cluster.call::<List>(collection.path(None), None).await {
        Ok(list) => Ok(Some(list.items.into_iter().map(|item| item.metadata).collect())),
        Err(Error::Forbidden(_)) => Ok(None),
        Err(Error::NotServed(_)) => Ok(Some(Vec::new())),
        Err(error) => Err(error).doing("look for fleets"),
    }
}

/// The namespaces with a Fleet or a Shard: in the whole cluster, or else in the one of `connection`.
async fn with_a_fleet(connection: &Connection, is_whole: bool) -> Outcome<Option<BTreeSet<String>>> {
    let mut namespaces = BTreeSet::new();
    for kind in ["Fleet", "Shard"] {
        let collection = if is_whole { cluster::resource(kind).cluster_wide() } else { connection.collection(kind) };
        let Some(found) = list(connection, collection).await? else { return Ok(None) };
        namespaces.extend(found.into_iter().filter_map(|meta| meta.namespace));
    }
    Ok(Some(namespaces))
}

/// For a caller with rights in some namespaces only.
async fn one_by_one(flags: &ConnectionArgs, connection: &Connection) -> Outcome<BTreeSet<String>> {
    let candidates: BTreeSet<_> = match list(connection, cluster::resource("Namespace").cluster_wide()).await? {
        Some(all) => all.into_iter().filter_map(|meta| meta.name).collect(),
        None => {
            output::warn("you may not list namespaces, so only those in your kubeconfig were searched");
            let contexts = flags.options().merged().into_iter().flat_map(|file| file.contexts);
            let named = contexts.filter_map(|it| names::parse_namespace(&it.context?.namespace?).ok());
            named.chain([connection.namespace.clone(), names::DEFAULT_NAMESPACE.into()]).collect()
        }
    };
    let look = async |namespace: String| with_a_fleet(&connection.in_namespace(&namespace), false).await;
    let found: Vec<_> = stream::iter(candidates).map(look).buffer_unordered(AT_ONCE).collect().await;
    Ok(found.into_iter().collect::<Outcome<Vec<_>>>()?.into_iter().flatten().flatten().collect())
}

pub async fn readable(flags: &ConnectionArgs, connection: &Connection) -> Outcome<Vec<Fleet>> {
    let namespaces = match with_a_fleet(connection, true).await? {
        Some(namespaces) => namespaces,
        None => one_by_one(flags, connection).await?,
    };
    let loads = stream::iter(namespaces).map(|namespace| Fleet::load(connection.in_namespace(&namespace)));
    let loaded: Vec<_> = loads.buffered(4).collect().await;
    let told = |fleet: Outcome<Fleet>| fleet.map_err(|why| output::warn(&format!("left out: {}", why.into_message())));
    Ok(loaded.into_iter().flat_map(told).collect())
}

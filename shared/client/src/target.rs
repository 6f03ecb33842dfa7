//! Where a stream is found, and listing it once.

use std::time::Duration;

use crate::{Cluster, Collection, Detail, Digest, Filter, Object, Outage, Resource, Version};

/// `S` is what its owner calls the collection.
#[derive(Clone)]
pub struct Target<S> {
    pub cluster: Cluster,
    pub namespace: String,
    pub stream: S,
    pub place: Place,
    pub detail: Detail,
    pub filter: Filter,
    /// Names how its owner reads the objects. When that changes, they are listed again.
    pub edition: Option<Digest>,
}

#[derive(Clone, PartialEq)]
pub enum Place {
    Known(Resource),
    Discovered { api_version: String, kind: String },
    Nowhere,
}

impl<S> Target<S> {
    pub async fn locate(&self, max_age: Duration) -> Result<Collection, Outage> {
        let resource = match &self.place {
            Place::Known(resource) => resource.clone(),
            Place::Nowhere => return Err(Outage::NotInstalled),
            Place::Discovered { api_version, kind } => match self.cluster.discover(api_version, kind, max_age).await? {
                None => return Err(Outage::NotInstalled),
                Some(served) if !served.namespaced => return Err(Outage::ClusterScoped),
                Some(served) => served.resource,
            },
        };
        Ok(resource.within(&self.namespace))
    }

    /// Lists once.
    pub async fn list<T>(
        &self,
        max_age: Duration,
        keep: impl Fn(Object) -> T,
    ) -> Result<(Collection, Vec<T>, Version), Outage> {
        let collection = self.locate(max_age).await?;
        let (items, version) = self.cluster.list(&collection, &self.filter, self.detail, keep).await?;
        Ok((collection, items, version))
    }
}

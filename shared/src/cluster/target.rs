//! Where a stream is found, and listing it once.

use std::time::Duration;

use super::{Cluster, Collection, Detail, Error, Filter, Resource};
use crate::{
    model::{Kind, Object, Outage, Stream, Version},
    placement::Topology,
};

#[derive(Clone)]
pub struct Target {
    pub cluster: Cluster,
    pub namespace: String,
    pub stream: Stream,
    /// For a kind of algorithm: where to discover it.
    pub api_version: Option<String>,
    pub detail: Detail,
    pub filter: Filter,
}

impl Target {
    /// Dependencies are followed by their metadata, everything else whole.
    pub fn new(cluster: &Cluster, namespace: &str, stream: &Stream, topology: &Topology) -> Self {
        Self {
            cluster: cluster.clone(),
            namespace: namespace.into(),
            stream: stream.clone(),
            api_version: stream.kind().and_then(|kind| topology.api_version(kind)).map(Into::into),
            detail: if stream.kind().is_some_and(Kind::is_dependency) { Detail::Metadata } else { Detail::Whole },
            filter: match stream {
                Stream::Grants | Stream::GrantBindings => Filter::Labelled(crate::model::names::label::GRANT.into()),
                _ => Filter::All,
            },
        }
    }

    pub async fn locate(&self, max_age: Duration) -> Result<Collection, Outage> {
        let resource = match (Resource::of(&self.stream), &self.api_version) {
            (Some(resource), _) => resource,
            (None, None) => return Err(Outage::NotInstalled),
            (None, Some(api_version)) => {
                match self.cluster.discover(api_version, self.stream.kind_name(), max_age).await? {
                    None => return Err(Outage::NotInstalled),
                    Some(served) if !served.namespaced => return Err(Outage::ClusterScoped),
                    Some(served) => served.resource,
                }
            }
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

impl From<Error> for Outage {
    fn from(error: Error) -> Self {
        match error {
            Error::NotFound | Error::NotServed(_) => Self::NotInstalled,
            Error::Forbidden(message) => Self::Forbidden(message),
            other => Self::Failing(other.to_string()),
        }
    }
}

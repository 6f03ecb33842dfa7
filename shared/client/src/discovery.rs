//! Finds the resource behind a kind, asking each API group at a bounded rate.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};

use super::{Cluster, Error, Resource, request::Request, resource::group_path};

pub(crate) type Discovered = HashMap<String, (Instant, Result<Vec<APIResource>, Error>)>;

#[derive(Clone, Debug)]
pub struct Served {
    pub resource: Resource,
    pub namespaced: bool,
    /// Its CRD is being deleted: the server then stops offering `create`.
    pub terminating: bool,
    pub has_status: bool,
}

impl Cluster {
    /// `None` if the kind is not served. An answer up to `max_age` old is reused.
    pub async fn discover(&self, api_version: &str, kind: &str, max_age: Duration) -> Result<Option<Served>, Error> {
        let asked = Instant::now();
        let mut discovered = self.0.discovered.lock().await;
        let reusable = |(at, answer): &(Instant, Result<_, _>)| {
            asked.saturating_duration_since(*at)
                < if answer.is_ok() { max_age } else { max_age.min(Duration::from_millis(200)) }
        };
        if !discovered.get(api_version).is_some_and(reusable) {
            let answer = match self.json::<APIResourceList>(Request::to(&group_path(api_version), None)?).await {
                Err(Error::NotFound | Error::NotServed(_)) => Ok(Vec::new()),
                other => other.map(|list| list.resources),
            };
            discovered.insert(api_version.into(), (Instant::now(), answer));
        }
        let Some((_, answer)) = discovered.get(api_version) else { return Ok(None) };
        let resources = answer.as_ref().map_err(Clone::clone)?;
        Ok(resources.iter().find(|resource| resource.kind == kind && !resource.name.contains('/')).map(|found| {
            Served {
                resource: Resource { plural: found.name.clone(), ..Resource::regular(api_version, kind) },
                namespaced: found.namespaced,
                terminating: !found.verbs.iter().any(|verb| verb == "create"),
                has_status: resources.iter().any(|other| other.name.strip_suffix("/status") == Some(&found.name)),
            }
        }))
    }
}

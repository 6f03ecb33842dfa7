//! Where the agent finds the controller cluster, and as whom it calls.

use kube::config::Cluster;
use nexus_shared::cluster::kubeconfig;

use super::args::Args;
use crate::{
    failure::{Doing, Failure, Outcome},
    fleet::Fleet,
    setup::{
        Manifest,
        credential::{self, Stored},
    },
};

pub enum Way {
    /// The text of `--agent-kubeconfig`.
    Supplied(String),
    Route(Box<Cluster>),
}

impl Args {
    pub(super) async fn way(&self, fleet: &Fleet, stored: &Stored) -> Outcome<Way> {
        let Some(path) = &self.agent_kubeconfig else {
            return Ok(Way::Route(self.issue.route(&fleet.connection, stored).await?.into()));
        };
        let (text, file) = kubeconfig::read(path)?;
        if file.clusters.len() != 1 || file.auth_infos.len() > 1 {
            return Err(Failure::Error(format!(
                "all of {} would be stored in the shard, so it must hold one cluster and one user; \
                 see `kubectl config view --minify --flatten`",
                path.display()
            )));
        }
        let cluster = file.clusters.into_iter().find_map(|named| named.cluster).unwrap_or_default();
        let user = file.auth_infos.into_iter().find_map(|named| named.auth_info).unwrap_or_default();
        kubeconfig::refuse_contradictions(&cluster, &user).doing(format_args!("store {}", path.display()))?;
        Ok(Way::Supplied(text))
    }

    /// Whether what the shard has is for an identity of its own, and nothing asks for another.
    pub(super) fn keeps(&self, stored: &Stored) -> bool {
        let is_moved =
            self.issue.take_over || self.issue.controller_url.is_some() || self.issue.controller_ca.is_some();
        !is_moved && stored.kubeconfig.is_some() && stored.lifetime.is_none()
    }

    /// `None` leaves the kubeconfig that the shard has for an identity bound earlier.
    pub(super) async fn credential(
        &self,
        has_token: bool,
        fleet: &Fleet,
        stored: &Stored,
        way: Way,
    ) -> Outcome<Option<Manifest>> {
        let text = match way {
            Way::Supplied(text) => text,
            Way::Route(route) if has_token => {
                return self.issue.token(fleet, &self.shard, &route, stored).await.map(Some);
            }
            Way::Route(_) if self.keeps(stored) => return Ok(None),
            Way::Route(route) => credential::kubeconfig(&route, None),
        };
        self.issue.approve(fleet, &self.shard, &text, stored).await?;
        Ok(Some(credential::secret(&fleet.connection.in_namespace(&stored.host), &text, None).await?))
    }
}

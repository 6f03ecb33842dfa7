//! Where the agent finds the controller cluster, and as whom it calls.

use nexus_shared::{cluster::kubeconfig, model::names};

use super::{Args, plan::Plan};
use crate::{
    connection::Connection,
    failure::{Doing, Failure, Outcome},
    output,
    setup::{
        Manifest,
        credential::{self, Stored},
    },
};

impl Args {
    pub(super) async fn controller_url(&self, controller: &Connection, stored: &Stored) -> Outcome<String> {
        let (own, stored) = (controller.cluster.config().await?, stored.url());
        let own_url = kubeconfig::shown_url(&own.cluster_url);
        if let Some(stored) = stored.as_ref().filter(|stored| self.controller_url.is_none() && **stored != own_url) {
            output::note(&format!("keeping the controller URL {stored}; pass --controller-url to change it"));
        }
        let url = self.controller_url.clone().or(stored).unwrap_or(own_url);
        if credential::is_local(&url) && self.agent_kubeconfig.is_none() {
            output::warn(&format!(
                "a pod on the shard could not reach the controller cluster at {url}; pass --controller-url"
            ));
        }
        if own.accept_invalid_certs {
            output::warn(
                "your kubeconfig does not verify the controller cluster's certificate, so neither will the agent",
            );
        }
        Ok(url)
    }

    pub(super) fn supplied_kubeconfig(&self) -> Outcome<Option<String>> {
        let Some(path) = &self.agent_kubeconfig else { return Ok(None) };
        let (text, file) = kubeconfig::read(path)?;
        if file.clusters.len() != 1 || file.auth_infos.len() > 1 {
            return Err(Failure::Error(format!(
                "all of {} would be stored in the shard, so it must hold one cluster and one user; \
                 see `kubectl config view --minify --flatten`",
                path.display()
            )));
        }
        Ok(Some(text))
    }

    /// `None` leaves the kubeconfig that the shard has for an identity bound earlier.
    pub(super) async fn issue(
        &self,
        plan: &Plan<'_>,
        controller: &Connection,
        stored: &Stored,
        url: &str,
    ) -> Outcome<Option<Manifest>> {
        let own = controller.cluster.config().await?;
        if !plan.subjects.is_empty() {
            let is_settled = self.controller_url.is_none() && stored.kubeconfig.is_some() && stored.lifetime.is_none();
            return Ok(
                (!is_settled).then(|| credential::secret(plan.names, &credential::kubeconfig(&own, url, None), None))
            );
        }
        let account = names::shard_account(plan.names.namespace, &self.shard);
        let lifetime = self.token_lifetime.or(stored.lifetime).unwrap_or(credential::DEFAULT_LIFETIME);
        let seconds = lifetime.as_secs().try_into().unwrap_or(i64::MAX);
        let token = controller
            .cluster
            .request_token(names::SYSTEM_NAMESPACE, &account, seconds)
            .await
            .doing("issue a token")?;
        Ok(Some(credential::secret(plan.names, &credential::kubeconfig(&own, url, Some(&token)), Some(lifetime))))
    }
}

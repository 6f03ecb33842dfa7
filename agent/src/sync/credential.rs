//! Renews the token for the controller cluster, and stores it where a restarted pod finds it.

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, Result};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use jiff::Timestamp;
use kube::config::Kubeconfig;
use nexus_shared::{
    api::heartbeat::Validity,
    cluster::{Detail, Resource},
    model::object::Tags,
};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;

use super::Agent;
use crate::logging::Complaint;

/// The key of the Secret.
const KEY: &str = "kubeconfig";
/// How often the Secret is read, which is how a standby and a reissued credential are picked up.
const INTERVAL: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct Claims {
    sub: String,
    iat: i64,
    exp: i64,
}

impl Claims {
    /// The signature is the API server's to check.
    fn read(token: &SecretString) -> Option<Self> {
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.expose_secret().split('.').nth(1)?).ok()?).ok()
    }

    fn validity(&self) -> Option<Validity> {
        Some(Validity {
            issued: Timestamp::from_second(self.iat).ok()?,
            expires: Timestamp::from_second(self.exp).ok()?,
        })
    }

    fn lifetime(&self) -> i64 {
        self.exp.saturating_sub(self.iat)
    }

    /// The lifetime is the one that the server granted, which may be far less than was asked for.
    fn renew_in(&self, after: Duration, now: Timestamp) -> Duration {
        let age = (self.lifetime() / 3).min(after.as_secs().try_into().unwrap_or(i64::MAX)).max(1);
        Duration::from_secs(self.iat.saturating_add(age).saturating_sub(now.as_second()).try_into().unwrap_or(0))
    }
}

pub async fn keep_fresh(agent: &Agent) -> Infallible {
    let mut complaint = Complaint::default();
    loop {
        let pause = match &agent.args.credential_secret {
            None => Ok(INTERVAL),
            Some((namespace, name)) => renew(agent, namespace, name).await,
        };
        let token = agent.controller.config().await.ok().and_then(|config| config.auth_info.token);
        let validity = token.as_ref().and_then(Claims::read).and_then(|claims| claims.validity());
        *agent.credential.lock() = validity;
        agent.metrics.credential_expiry.set(validity.map_or(0, |validity| validity.expires.as_second()));
        match &pause {
            Ok(_) => complaint.clear(),
            Err(error) => complaint.raise(format_args!("cannot renew the token for the controller cluster: {error:#}")),
        }
        sleep(pause.unwrap_or(RETRY).clamp(Duration::from_secs(1), INTERVAL)).await;
    }
}

/// Returns how long the stored token can be left alone.
async fn renew(agent: &Agent, namespace: &str, name: &str) -> Result<Duration> {
    let secrets = Resource::known("Secret").within(namespace);
    let secret = agent.shard.get(&secrets, name, Detail::Whole).await?;
    let secret = secret
        .with_context(|| format!("the shard has no Secret {namespace}/{name}; run `kubectl nexus join` again"))?;
    let data: Tags = secret.content.parse("data").unwrap_or_default();
    let text = data.get(KEY).and_then(|encoded| String::from_utf8(STANDARD.decode(encoded).ok()?).ok());
    let text = text.with_context(|| format!("Secret {namespace}/{name} has no key {KEY}"))?;
    let token = Kubeconfig::from_yaml(&text).ok().and_then(current_token);
    // The kubelet takes a minute or more to update the mounted file.
    agent.controller.use_token(token.clone());

    // Any other kind of credential is renewed by whoever issued it.
    let Some((token, claims)) = token.and_then(|token| Claims::read(&token).map(|claims| (token, claims))) else {
        return Ok(INTERVAL);
    };
    let Some((home, account)) = claims.sub.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'))
    else {
        return Ok(INTERVAL);
    };
    let wait = claims.renew_in(agent.args.renew_token_after, agent.controller.now());
    if !wait.is_zero() {
        return Ok(wait);
    }
    let fresh = agent
        .controller
        .request_token(home, account, claims.lifetime())
        .await
        .context("run `kubectl nexus join` again if this lasts")?;
    let renewed = STANDARD.encode(text.replace(token.expose_secret(), fresh.expose_secret()));
    let patch = json!({"metadata": {"resourceVersion": secret.meta.resource_version}, "data": {KEY: renewed}});
    agent
        .shard
        .merge_patch(&secrets, name, &patch)
        .await
        .with_context(|| format!("cannot store it in Secret {namespace}/{name}"))?;
    agent.controller.use_token(Some(fresh));
    tracing::info!("renewed the token for the controller cluster");
    Ok(Duration::ZERO)
}

fn current_token(kubeconfig: Kubeconfig) -> Option<SecretString> {
    let context =
        kubeconfig.contexts.into_iter().find(|context| Some(&context.name) == kubeconfig.current_context.as_ref())?;
    let user = context.context?.user?;
    kubeconfig.auth_infos.into_iter().find(|named| named.name == user)?.auth_info?.token
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_renewed_after_a_third_of_whatever_lifetime_it_got() {
        let day = Duration::from_hours(24);
        let wait = |lifetime: i64, age: i64| {
            Claims { sub: String::new(), iat: 1000, exp: 1000 + lifetime }
                .renew_in(day, Timestamp::from_second(1000 + age).unwrap())
        };
        assert_eq!(wait(600, 50), Duration::from_secs(150));
        assert_eq!(wait(600, 500), Duration::ZERO);
        assert_eq!(wait(30 * 86_400, 0), day);
    }
}

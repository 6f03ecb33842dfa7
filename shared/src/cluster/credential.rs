//! The format of an agent's credential: a Secret in the shard, with a kubeconfig for the controller cluster.

use std::time::Duration;

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use jiff::{SignedDuration, Timestamp};
use kube::config::Kubeconfig;
pub use nexus_client::Token;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::kubeconfig;
use crate::{
    api::Validity,
    model::{Object, Tags, text},
};

pub const KEY: &str = "kubeconfig";

/// The `data` of the Secret.
pub fn data(kubeconfig: &str) -> Value {
    json!({KEY: STANDARD.encode(kubeconfig)})
}

/// The kubeconfig in the Secret.
pub fn text(secret: &Object) -> Option<String> {
    kubeconfig::decode(&STANDARD.decode(secret.content.parse::<Tags>("data").ok()?.get(KEY)?).ok()?)
}

/// That of the current context's user.
pub fn token(file: Kubeconfig) -> Option<Token> {
    let config = kubeconfig::Options::default().choose(file).ok()?.config;
    Some(Token { server: config.cluster_url, secret: config.auth_info.token? })
}

/// Names the key that signed a token.
pub fn key_id(token: &SecretString) -> Option<String> {
    Some(part::<Value>(token, 0)?["kid"].as_str()?.into())
}

fn part<T: DeserializeOwned>(token: &SecretString, index: usize) -> Option<T> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.expose_secret().split('.').nth(index)?).ok()?).ok()
}

/// What a token says of itself. Its signature is the API server's to check.
#[derive(Deserialize)]
pub struct Claims {
    sub: String,
    iat: i64,
    exp: i64,
}

impl Claims {
    pub fn read(token: &SecretString) -> Option<Self> {
        part(token, 1)
    }

    /// The namespace and name of the service account, if it is one's.
    pub fn account(&self) -> Option<(&str, &str)> {
        self.sub.strip_prefix("system:serviceaccount:")?.split_once(':')
    }

    pub fn validity(&self) -> Option<Validity> {
        let time = |second| Timestamp::from_second(second).ok();
        Some(Validity { issued: time(self.iat)?, expires: time(self.exp)? })
    }

    /// In seconds. It is the one that the server granted, which may be far less than was asked for.
    pub fn lifetime(&self) -> i64 {
        self.exp.saturating_sub(self.iat)
    }

    /// Whether this is a later token for the same identity.
    pub fn succeeds(&self, other: &Self) -> bool {
        self.sub == other.sub && self.iat > other.iat
    }

    pub fn renew_in(&self, after: Duration, now: Timestamp) -> Duration {
        let due = self.iat.saturating_add(self.renewal_age(after));
        Duration::from_secs(due.saturating_sub(now.as_second()).try_into().unwrap_or(0))
    }

    fn renewal_age(&self, after: Duration) -> i64 {
        (self.lifetime() / 3).min(after.as_secs().try_into().unwrap_or(i64::MAX)).max(1)
    }

    /// What to say of a token that got less than was asked for, and is renewed `after` this long at the latest.
    pub fn shortened(&self, after: Duration) -> String {
        let span = |seconds| text::span(SignedDuration::from_secs(seconds));
        format!(
            "the server shortened the token to {}, so an agent that is down for more than {} may need a new credential",
            span(self.lifetime()),
            span(self.lifetime().saturating_sub(self.renewal_age(after)))
        )
    }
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

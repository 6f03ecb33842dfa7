//! Posts alerts to a webhook, from a task that nothing else waits for.

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, Result};
use nexus_shared::cluster::backoff;
use reqwest::{Client, StatusCode, Url, redirect::Policy};
use serde_json::json;
use tokio::{sync::watch, time::sleep};

use super::alerts::Alerts;
use crate::{
    cli::CoordinateArgs,
    logging::Complaint,
    telemetry::{Metrics, labels},
};

/// A trouble must last this long to be told, and those that come meanwhile share its message.
const SETTLE: Duration = Duration::from_secs(3);
const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// Has no `Debug`: the URL is a secret.
pub struct Webhook {
    client: Client,
    url: Url,
    interval: Duration,
    namespace: String,
}

impl Webhook {
    pub fn new(args: &CoordinateArgs) -> Result<Option<Self>> {
        let Some(url) = args.webhook_url.as_deref().map(str::trim).filter(|url| !url.is_empty()) else {
            return Ok(None);
        };
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.context("--webhook-url is not an http or https URL")?;
        #[allow(deprecated, reason = "ring is the provider that kube is built with")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder().timeout(TIMEOUT).redirect(Policy::none());
        // Plain HTTP must work where there is no CA bundle.
        let client = if url.scheme() == "http" { client.tls_certs_only([]) } else { client };
        let client = client.build().context("cannot set up the webhook's client; are CA certificates installed?")?;
        Ok(Some(Self { client, url, interval: args.webhook_interval, namespace: args.common.namespace.clone() }))
    }

    /// On failure: the cause, and how long the receiver asks us to wait.
    async fn post(&self, text: &str) -> Result<(), (String, Duration)> {
        let sent = self.client.post(self.url.clone()).json(&json!({"text": text})).send().await;
        // reqwest's own words would include the URL, or its host.
        let response = sent.map_err(|error| {
            (if error.is_timeout() { "it timed out" } else { "it cannot be reached" }.into(), Duration::ZERO)
        })?;
        let asked = response.headers().get("retry-after").and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let asked = asked.filter(|_| response.status() == StatusCode::TOO_MANY_REQUESTS).map(Duration::from_secs);
        match response.status() {
            status if status.is_success() => Ok(()),
            status => Err((format!("it answered {status}"), asked.unwrap_or_default().min(LONGEST_RETRY * 10))),
        }
    }
}

/// Nothing queues up: each attempt sends the difference between what is so and what the receiver was last told.
pub async fn run(webhook: Option<Webhook>, mut alerts: watch::Receiver<Alerts>, metrics: &Metrics) -> Infallible {
    let Some(webhook) = webhook else { return std::future::pending().await };
    let (mut told, mut complaint, mut retries) = (Alerts::default(), Complaint::default(), 0);
    loop {
        let has_news = |alerts: &Alerts| alerts.news(&told, "").is_some();
        let earlier = alerts.wait_for(has_news).await.map(|alerts| alerts.clone()).unwrap_or_default();
        sleep(SETTLE).await;
        let lasting = alerts.borrow().clone().lasting(&earlier, &told);
        let Some(news) = lasting.news(&told, &webhook.namespace) else { continue };
        let posted = webhook.post(&news).await;
        let result = if posted.is_ok() { "success" } else { "error" };
        metrics.webhook_posts.get_or_create(&labels([("result", result)])).inc();
        match posted {
            Ok(()) => {
                (told, retries) = (lasting, 0);
                complaint.clear();
                sleep(webhook.interval.saturating_sub(SETTLE)).await;
            }
            Err((why, asked)) => {
                complaint.raise(format_args!("cannot post to the webhook: {why}"));
                sleep(backoff(Duration::from_millis(500), LONGEST_RETRY, retries).max(asked)).await;
                retries = retries.saturating_add(1);
            }
        }
    }
}

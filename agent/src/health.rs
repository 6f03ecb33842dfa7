//! Whether the process is doing its job, and the HTTP endpoints that say so.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::{
    Router,
    http::{StatusCode, header},
    routing::get,
};
use nexus_shared::model::text;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use crate::telemetry::Metrics;

/// What it is doing, or what stops it.
type State = Result<String, String>;

#[derive(Clone)]
pub struct Health(Arc<Mutex<State>>);

impl Default for Health {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Err("starting".into()))))
    }
}

impl Health {
    /// Logs each change. Returns whether this is one.
    pub fn set(&self, state: Result<&str, &str>) -> bool {
        let state = state.map(text::printable).map_err(text::printable);
        let changed = *self.0.lock() != state;
        if changed {
            match &state {
                Ok(doing) => tracing::info!("{doing}"),
                Err(problem) if problem == "starting" || problem.starts_with("still listing") => {
                    tracing::debug!("{problem}")
                }
                Err(problem) => tracing::warn!("{problem}"),
            }
            *self.0.lock() = state;
        }
        changed
    }

    /// `/healthz` answers as long as the process runs, since a restart would cure no outage of an API server.
    pub async fn serve(&self, address: Option<&str>, metrics: Arc<Metrics>) -> Result<()> {
        let Some(address) = address.map(str::trim).filter(|address| !address.is_empty()) else { return Ok(()) };
        let listener = match address.strip_prefix(':') {
            Some(port) => match TcpListener::bind(format!("[::]:{port}")).await {
                Err(_) => TcpListener::bind(format!("0.0.0.0:{port}")).await,
                both_families => both_families,
            },
            None => TcpListener::bind(address).await,
        };
        let listener = listener
            .with_context(|| format!("cannot listen on {address:?}; give --listen a free HOST:PORT or :PORT"))?;
        tracing::info!(address = %listener.local_addr()?, "serving /healthz, /readyz and /metrics");
        let (health, for_metrics) = (self.clone(), self.clone());
        let ready = async move || match health.0.lock().clone() {
            Ok(doing) => (StatusCode::OK, doing + "\n"),
            Err(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem + "\n"),
        };
        let scrape = async move || {
            let format = [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
            (format, metrics.render(for_metrics.0.lock().is_ok()))
        };
        let routes = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(ready))
            .route("/metrics", get(scrape));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(())
    }
}

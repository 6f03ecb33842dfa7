//! Keeps the `Ready` condition of each Shard, with an Event when one goes offline or comes back.

use std::{collections::BTreeMap, time::Duration};

use nexus_shared::model::{Version, names};
use serde_json::json;
use tokio::time::Instant;

use super::{
    condition::ready,
    events,
    session::{Coordinator, Turn, all},
};

/// An agent that restarts has a problem for a moment.
const PATIENCE: Duration = Duration::from_secs(5);
const NEVER_SEEN: &str = "NeverOnline";

#[derive(Default)]
pub struct Presence {
    /// Since when each Shard's condition has been wrong, and the version that it was last written from.
    wrong: BTreeMap<String, (Instant, Option<Version>)>,
}

impl Presence {
    pub async fn keep(&mut self, coordinator: &Coordinator) -> Turn {
        let mut writes = Vec::new();
        {
            let (view, now) = (&coordinator.store.lock().view, coordinator.now());
            let mut before = std::mem::take(&mut self.wrong);
            for shard in view.members(None).filter(|shard| !shard.terminating) {
                let old = shard.ready.as_deref();
                let has_worked = old.is_some_and(|old| old.reason != NEVER_SEEN);
                let offline =
                    view.offline(&shard.name, now).map(|why| (if has_worked { "Offline" } else { NEVER_SEEN }, why));
                let mut new = ready(offline.map_or(Ok(("Online", String::new())), Err), 0, old);
                new.observed_generation = None;
                if old == Some(&new) {
                    continue;
                }
                let (since, sent) = before.remove(&shard.name).unwrap_or((Instant::now(), None));
                let is_certain = old.is_none() || new.status == "True" || since.elapsed() >= PATIENCE;
                let is_due = is_certain && sent != Some(shard.resource_version);
                self.wrong
                    .insert(shard.name.clone(), (since, if is_due { Some(shard.resource_version) } else { sent }));
                let is_news = has_worked && old.is_some_and(|old| old.status != new.status);
                writes.extend(is_due.then(|| (shard.clone(), new, is_news)));
            }
        }
        let written = all(writes.iter().map(async |(shard, condition, is_news)| {
            let (name, uid) = (&shard.name, &shard.uid);
            let patch =
                json!({"metadata": {"resourceVersion": shard.resource_version}, "status": {"conditions": [condition]}});
            coordinator.writer()?.merge_status(&coordinator.collection("Shard"), name, &patch).await?;
            coordinator.wrote("Shard", "status");
            let about = events::About { api_version: names::API_VERSION, kind: "Shard", name, uid };
            let event = match &*condition.status {
                _ if !is_news => return Ok(()),
                "True" => about.event(false, "ShardOnline", &format!("{name} is online again")),
                _ => about.event(true, "ShardOffline", &format!("{name} is offline: {}", condition.message)),
            };
            coordinator.send_event(event).await
        }));
        written.await.inspect_err(|_| self.wrong.values_mut().for_each(|(_, sent)| *sent = None))?;
        Ok(Some(Duration::from_secs(1)))
    }
}

//! Loads the view of the fleet, once or for as long as a command waits.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::join_all;
use jiff::Timestamp;
use nexus_shared::{
    catalog::{Catalog, Member, Presence},
    cluster::{self, Collection, Event, Feeds, Target},
    desired::is_shard_local,
    fleet::{Notice, Seen, View},
    model::{Change, Key, Kind, Object, Outage, Stream, text},
};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use crate::{
    connection::Connection,
    extent::{Extent, Part},
    failure::{Failure, Outcome},
    spelling,
};

/// Within one command, what discovery said stays true.
pub const DISCOVERY_AGE: Duration = Duration::from_secs(60);

pub struct Fleet {
    pub connection: Connection,
    pub view: View,
    live: Option<Live>,
    /// When a snapshot was taken. By any later time, its heartbeats would seem to have stopped.
    taken: Option<Timestamp>,
    extent: Extent,
    /// The parts that have been listed, or have failed to be.
    heard: BTreeSet<Part>,
    /// The view knows one outage for all parts of a stream.
    lost: BTreeMap<Part, Outage>,
}

struct Live {
    feeds: Feeds<Part>,
    sender: mpsc::UnboundedSender<(Part, Event<Seen>)>,
    events: mpsc::UnboundedReceiver<(Part, Event<Seen>)>,
    returned: Instant,
}

impl Fleet {
    /// Lists everything once. What cannot be seen is left for [`Self::check`] to object to.
    pub async fn snapshot(connection: Connection) -> Self {
        Self::listed(connection, Extent::All).await
    }

    /// The same for a command that takes no shard's word.
    pub async fn without_reports(connection: Connection) -> Self {
        Self::listed(connection, Extent::WithoutReports).await
    }

    fn unread(connection: Connection, extent: Extent) -> Self {
        Self {
            connection,
            view: View::default(),
            live: None,
            taken: None,
            extent,
            heard: BTreeSet::new(),
            lost: BTreeMap::new(),
        }
    }

    #[cfg(test)]
    pub fn of(connection: Connection, view: View, taken: Timestamp) -> Self {
        Self { view, taken: Some(taken), ..Self::unread(connection, Extent::All) }
    }

    async fn listed(connection: Connection, extent: Extent) -> Self {
        let mut fleet = Self::unread(connection, extent);
        while let unheard @ [_, ..] = &*fleet.unheard() {
            let profiles = &fleet.view.catalog.topology.fleet.profiles;
            let list = async |target: &Target<Part>| {
                target.list(DISCOVERY_AGE, |object| Seen::new(&target.stream.0, object, profiles)).await
            };
            let lists = join_all(unheard.iter().map(list)).await;
            for (target, listed) in unheard.iter().zip(lists) {
                let event = listed
                    .map_or_else(Event::Lost, |(_, items, version)| Event::Change(Change::Listed(items, version)));
                fleet.take(&target.stream, event);
            }
            fleet.widen();
        }
        Self { taken: Some(fleet.now()), ..fleet }
    }

    pub async fn load(connection: Connection) -> Outcome<Self> {
        Self::snapshot(connection).await.found().await
    }

    /// [`Self::load`], or only what bears on these names.
    pub async fn load_for(connection: Connection, typed: &[String]) -> Outcome<Self> {
        Self::listed(connection, Extent::of(typed)).await.found().await
    }

    /// Lists everything and keeps watching; see [`Self::refresh`].
    pub async fn follow(connection: Connection) -> Outcome<Self> {
        Self::follow_for(connection, &[]).await
    }

    pub async fn follow_for(connection: Connection, typed: &[String]) -> Outcome<Self> {
        let (sender, events) = mpsc::unbounded_channel();
        let live = Live { feeds: Feeds::default(), sender, events, returned: Instant::now() };
        let mut fleet = Self { live: Some(live), ..Self::unread(connection, Extent::of(typed)) };
        while !fleet.unheard().is_empty() {
            fleet.take_events().await;
        }
        fleet.found().await
    }

    /// Fails if it cannot be seen, or is not there. A list in a namespace that does not exist is merely empty.
    async fn found(self) -> Outcome<Self> {
        self.check()?;
        if self.absence().is_some() {
            self.connection.refuse_if_not_installed().await?;
        }
        Ok(self)
    }

    fn targets(&self) -> Vec<Target<Part>> {
        let narrowed = |(part, filter): (Part, _)| {
            let Target { cluster, namespace, place, detail, edition, .. } = self.target(&part.0);
            Target { cluster, namespace, stream: part, place, detail, filter, edition }
        };
        self.extent.parts(&self.view).into_iter().map(narrowed).collect()
    }

    fn widen(&mut self) {
        if self.unheard().is_empty() && self.extent.is_too_narrow(&self.view) {
            self.extent = Extent::All;
            self.heard.retain(|(stream, _)| *stream != Stream::Reports);
        }
    }

    pub fn target(&self, stream: &Stream) -> Target {
        cluster::target(&self.connection.cluster, &self.connection.namespace, stream, &self.view.catalog.topology)
    }

    fn unheard(&self) -> Vec<Target<Part>> {
        let is_heard = |part: &Part| self.heard.contains(part) && self.view.listing(&part.0).is_some();
        self.targets().into_iter().filter(|target| !is_heard(&target.stream)).collect()
    }

    fn take(&mut self, part: &Part, event: Event<Seen>) {
        let (stream, name) = part;
        if matches!(event, Event::Lost(_) | Event::Change(Change::Listed(..))) {
            self.heard.insert(part.clone());
        }
        match &event {
            Event::Lost(outage) => self.lost.insert(part.clone(), outage.clone()),
            Event::Change(_) => self.lost.remove(part),
        };
        match (event, name) {
            (Event::Change(Change::Listed(mut found, _)), Some(name)) => {
                match self.lost.iter().find(|((its, _), _)| its == stream) {
                    Some((_, outage)) => self.view.lose(stream, outage.clone()),
                    None => self.view.note_partial_list(stream),
                }
                let absent = || Change::Deleted(Seen::new(stream, Object::named(name), &Default::default()));
                self.view.observe(stream, found.pop().map_or_else(absent, Change::Applied));
            }
            (Event::Change(change), _) => self.view.observe(stream, change),
            (Event::Lost(outage), _) => self.view.lose(stream, outage),
        }
    }

    /// Waits for a change, or for a moment, since heartbeats go stale without one.
    pub async fn refresh(&mut self) {
        self.take_events().await;
        // What has not been read yet would seem not to exist.
        while self.live.is_some() && !self.unheard().is_empty() {
            self.take_events().await;
        }
    }

    async fn take_events(&mut self) {
        self.run_feeds();
        let Some(live) = &mut self.live else { return };
        // Changes pile up for as long as the caller took over the last ones.
        sleep(live.returned.elapsed().min(Duration::from_secs(1))).await;
        let first = timeout(Duration::from_millis(500), live.events.recv()).await.ok().flatten();
        let events: Vec<_> = first.into_iter().chain(std::iter::from_fn(|| live.events.try_recv().ok())).collect();
        live.returned = Instant::now();
        let is_among = |part: &Part, targets: &[Target<Part>]| targets.iter().any(|target| target.stream == *part);
        let mut targets = self.targets();
        for (part, event) in events {
            // What a feed that is no longer wanted had sent by then.
            if !is_among(&part, &targets) {
                continue;
            }
            self.take(&part, event);
            // The view has forgotten a dropped kind. If its feed ran on until the kind came back, no list would follow.
            if part.0 == Stream::Fleet {
                self.run_feeds();
                targets = self.targets();
            }
        }
        self.widen();
    }

    fn run_feeds(&mut self) {
        let targets = self.targets();
        self.heard.retain(|part| targets.iter().any(|target| target.stream == *part));
        self.lost.retain(|part, _| self.heard.contains(part));
        let Some(live) = &mut self.live else { return };
        let sender = live.sender.clone();
        let profiles = self.view.catalog.topology.fleet.profiles.clone();
        let keep = move |(stream, _): &Part, object| Seen::new(stream, object, &profiles);
        live.feeds.follow(targets, keep, move |stream, event| _ = sender.send((stream.clone(), event)));
    }

    /// If the states of these objects rest on the index, waits for the coordinator to vouch for it, or to be
    /// missed: a rotation made before now is either in the index or in a notice by the renewal after its patience.
    pub async fn await_index(&mut self, keys: impl Iterator<Item = &Key>, deadline: Instant) {
        let is_indexed = |key: &Key| {
            let is_hidden = self.view.listing(&Stream::Sources(key.kind.clone())) != Some(Ok(()));
            is_hidden && !is_shard_local(key) && self.view.presence(key, self.now()) != Presence::Unknown
        };
        let keys = Vec::from_iter(keys);
        let sources = keys.iter().filter_map(|key| self.view.algorithms.get(key));
        let references = sources.flat_map(|source| source.algorithm.references.iter()).map(|reference| &reference.key);
        if !references.chain(keys.iter().copied().filter(|key| key.kind.is_dependency())).any(is_indexed) {
            return;
        }
        let (due, mut renewed) = (Instant::now() + Notice::PATIENCE + Duration::from_secs(1), self.view.coordinator);
        while self.view.coordinator == renewed && self.view.has_coordinator(self.now()) && Instant::now() < deadline {
            self.refresh().await;
            if Instant::now() < due {
                renewed = self.view.coordinator;
            }
        }
    }

    /// Fails, in one line with the fix, if something that the states depend on cannot be seen.
    pub fn check(&self) -> Outcome {
        let place = &self.connection.place;
        for stream in self.view.streams() {
            let Some(Err(outage)) = self.view.listing(&stream) else { continue };
            return Err(Failure::Error(match (outage, stream.kind()) {
                _ if stream == Stream::Index => continue,
                (_, Some(Kind::Custom(_))) | (Outage::NotInstalled, Some(_)) => continue,
                (Outage::Forbidden(_), Some(Kind::Secret | Kind::ConfigMap)) => continue,
                (Outage::NotInstalled | Outage::ClusterScoped, _) => format!(
                    "found no fleet in {place}: the {} CRD is not installed; run `kubectl nexus install`, or choose the \
                     controller cluster with --context",
                    stream.kind_name()
                ),
                (Outage::Forbidden(why), _) => {
                    format!(
                        "no access to {place}: {why}; ask for that permission, which Role nexus-viewer has, or correct -n or --context"
                    )
                }
                (Outage::Failing(why), _) => {
                    format!("cannot see {place}: {why}; check the network, your login and --context")
                }
            }));
        }
        Ok(())
    }

    /// Says where it looked, if nothing of a fleet is there.
    pub fn absence(&self) -> Option<String> {
        let View { catalog: Catalog { topology, .. }, algorithms, coordinator, .. } = &self.view;
        let has_fleet = topology.fleet.resource_version != Default::default();
        (!has_fleet && topology.shards.is_empty() && algorithms.is_empty() && coordinator.is_none()).then(|| {
            format!(
                "found no shards and no algorithms in {}; choose the fleet with -n or --context",
                self.connection.place
            )
        })
    }

    pub fn require(self) -> Outcome<Self> {
        self.absence().map_or(Ok(self), |absence| Err(Failure::Nothing(absence)))
    }

    pub fn now(&self) -> Timestamp {
        self.taken.unwrap_or_else(|| self.connection.cluster.now())
    }

    pub fn shard(&self, name: &str) -> Outcome<&Member> {
        let shards = &self.view.catalog.topology.shards;
        let unknown = || spelling::unknown("shard", name, shards.keys().cloned(), &self.connection.place);
        shards.get(name).ok_or_else(|| Failure::Nothing(unknown().into_message()))
    }

    /// Where objects of a kind are written.
    pub async fn collection(&self, kind: &Kind) -> Outcome<Collection> {
        let stream = Stream::Sources(kind.clone());
        self.target(&stream).locate(DISCOVERY_AGE).await.map_err(|outage| Failure::Error(stream.explain(&outage)))
    }

    fn unlisted_kinds(&self) -> impl Iterator<Item = (Stream, &Outage)> {
        let streams = self.view.catalog.topology.fleet.kinds.keys().map(|kind| Stream::Sources(kind.clone()));
        streams.filter_map(|stream| Some((stream.clone(), self.view.listing(&stream)?.err()?)))
    }

    /// What is wrong with the entries of `Fleet.spec.kinds`, whoever asks.
    pub fn kind_faults(&self) -> Vec<String> {
        let faults = self.unlisted_kinds().filter(|(_, outage)| !matches!(outage, Outage::Forbidden(_)));
        let refused = self.view.catalog.topology.fleet.refused_kinds.iter().cloned();
        refused.chain(faults.map(|(stream, outage)| stream.explain(outage))).collect()
    }

    /// What these shards warn of, beyond [`Self::kind_faults`]. The words are their own, so they go under their names.
    pub fn shard_warnings<'a>(&self, shards: impl Iterator<Item = &'a Member>) -> Vec<String> {
        let (known, mut reported) = (self.kind_faults(), BTreeMap::<_, Vec<_>>::new());
        for shard in shards {
            let warnings = self.view.summary(shard).into_iter().flat_map(|summary| summary.warnings.iter().take(32));
            for warning in warnings.filter(|warning| !known.contains(warning)) {
                reported.entry(warning.clone()).or_default().push(&shard.name);
            }
            reported.extend(self.view.outdated(shard).map(|advice| (advice, vec![&shard.name])));
        }
        let line = |(warning, shards)| text::capped(&format!("{}: {warning}", text::some_of(shards, 3)), 600);
        reported.into_iter().map(line).collect()
    }

    /// What a coordinator that is alive says it cannot do.
    pub fn coordinator_faults(&self) -> Vec<String> {
        let Some(notice) = self.view.notice(self.now()) else { return Vec::new() };
        let faults = [("publish versions", &notice.index), ("keep grants", &notice.grants)].into_iter();
        let faults = faults.filter(|(_, why)| why.as_deref() != Some(Notice::PACED));
        faults.filter_map(|(what, why)| Some(format!("the coordinator cannot {what}: {}", why.as_ref()?))).collect()
    }

    /// Each pause whose end has passed and is still written on its object, with the command that removes it.
    pub fn ended_pauses(&self) -> impl Iterator<Item = (String, String)> {
        self.view.timed_pauses().filter(|pause| pause.has_ended(self.now())).map(|pause| {
            let target = match pause.key() {
                Some(key) => format!(" {key}"),
                None if pause.stream == Stream::Shards => format!(" --shard {}", pause.name),
                None => String::new(),
            };
            let what = format!("the pause of {pause} has ended, and its paused-until voids any set by annotation");
            (what, format!("kubectl nexus resume{target}"))
        })
    }

    /// What a reader of the states should know.
    pub fn caveats(&self) -> Vec<String> {
        let view = &self.view;
        let kinds = self.unlisted_kinds().filter(|(_, outage)| matches!(outage, Outage::Forbidden(_)));
        let kinds = kinds.map(|(stream, _)| format!("you may not list {stream}, so those are not shown"));
        let is_hidden = Kind::DEPENDENCIES.into_iter().any(|kind| view.listing(&Stream::Sources(kind)) != Some(Ok(())));
        let is_published =
            view.has_coordinator(self.now()) && view.index.values().any(|slice| !slice.entries.is_empty());
        let trusting = "you may not list Secrets or ConfigMaps and no coordinator publishes their versions, so a \
                        rotation of the last moments may not show yet";
        let trusting =
            (is_hidden && !is_published && view.index_trouble(self.now()).is_none()).then(|| trusting.to_owned());
        self.kind_faults().into_iter().chain(kinds).chain(trusting).collect()
    }
}

#[cfg(test)]
mod tests {
    use nexus_shared::cluster::{Source, kubeconfig::Options};

    use super::*;
    use crate::connection::ConnectionArgs;

    #[tokio::test]
    async fn the_time_of_a_snapshot_stands_still() {
        let nowhere = Options { path: Some("no-such-kubeconfig".into()), ..Options::default() };
        let fleet =
            Fleet::snapshot(ConnectionArgs::default().connect(Source::Kubeconfig(nowhere.into()), None, None)).await;
        let taken = fleet.now();
        while fleet.connection.cluster.now() <= taken {
            tokio::task::yield_now().await;
        }
        assert_eq!(fleet.now(), taken);
    }
}

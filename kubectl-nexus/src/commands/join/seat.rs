//! Gathers what both clusters have of the fleets that one `join` concerns.

use nexus_shared::{
    api::Access,
    catalog::Member,
    cluster::{Detail, Error, Resource},
    model::{Outage, Stream},
};

use super::args::Args;
use crate::{
    connection::Connection,
    failure::{Doing, Outcome},
    fleet::Fleet,
    setup::{Deployed, Manifest, Names, Part, Presence, Side, crds, credential::Stored},
};

/// One fleet that the agent is to serve.
pub(super) struct Seat {
    pub fleet: Fleet,
    /// The flags apply to it. One that was only served before keeps what it has.
    pub is_named: bool,
    /// Those that the controller cluster serves.
    pub kinds: Vec<Resource>,
    /// The shard has the Role of `access: Namespace`.
    pub reads_all: bool,
    /// The fleet's namespace in the shard, unless only YAML is wanted and there is nothing to hold it against.
    pub shard: Option<Connection>,
    pub presence: Presence,
    pub stored: Stored,
    /// Its agent belongs to another controller cluster.
    pub is_foreign: bool,
    /// It has no agent, but a coordinator.
    pub is_a_controller: bool,
}

impl Seat {
    /// Of a shard that is not looked at.
    pub fn unseen(fleet: Fleet, shard: &str, is_named: bool) -> Self {
        let (namespace, member) = (&fleet.connection.namespace, fleet.view.catalog.topology.shards.get(shard));
        let host = member.and_then(|it| it.host(namespace)).unwrap_or(namespace);
        let (presence, stored) = (Presence::unseen(host), Stored::none(host));
        Self {
            fleet,
            is_named,
            kinds: Vec::new(),
            reads_all: false,
            shard: None,
            presence,
            stored,
            is_foreign: false,
            is_a_controller: false,
        }
    }

    pub fn namespace(&self) -> &str {
        &self.fleet.connection.namespace
    }

    pub fn member(&self, shard: &str) -> Option<&Member> {
        self.fleet.view.catalog.topology.shards.get(shard)
    }
}

impl Args {
    /// The `named`, and then those that the agent of the first serves besides, if they still have the Shard.
    pub(super) async fn seats(
        &self,
        controller: &Connection,
        shard: Option<&Connection>,
        named: &[String],
    ) -> Outcome<Vec<Seat>> {
        let mut seats = Vec::new();
        for (index, namespace) in named.iter().enumerate() {
            let connection = if index == 0 { controller.clone() } else { controller.in_namespace(namespace) };
            seats.push(self.seat(Fleet::snapshot(connection).await, shard, true).await?);
        }
        for namespace in seats[0].presence.deployed.fleets().iter().filter(|it| !named.contains(it)) {
            let fleet = Fleet::snapshot(controller.in_namespace(namespace)).await;
            fleet.check()?;
            if fleet.view.catalog.topology.shards.contains_key(&self.shard) {
                seats.push(self.seat(fleet, shard, false).await?);
            }
        }
        Ok(seats)
    }

    async fn seat(&self, fleet: Fleet, shard: Option<&Connection>, is_named: bool) -> Outcome<Seat> {
        let is_draft = self.dry_run.is_some() || self.prepare;
        // YAML for Git, and the ground for it, may be wanted before anything is installed.
        let is_preview = is_draft && fleet.view.listing(&Stream::Shards) == Some(Err(&Outage::NotInstalled));
        if !is_preview {
            fleet.check()?;
        }
        let mut seat = Seat::unseen(fleet, &self.shard, is_named);
        seat.kinds = crds::served(&seat.fleet.connection, &seat.fleet.view.catalog.topology).await?;
        let role = Names { namespace: seat.namespace(), shard: &self.shard }.render(&[Part::NamespaceAccess]);
        let says_so = seat.member(&self.shard).is_some_and(|member| member.spec.access == Access::Namespace);
        if let Some((roles, name)) = role.first().map(Manifest::address).filter(|_| says_so) {
            seat.reads_all = seat.fleet.connection.cluster.get(&roles, &name, Detail::Metadata).await?.is_some();
        }
        let Some(shard) = shard.map(|shard| shard.in_namespace(seat.namespace())) else { return Ok(seat) };
        let fleet = &seat.fleet;
        seat.presence =
            if is_preview { Presence::read(fleet, &shard).await? } else { Presence::find(fleet, &shard).await? };
        let deployed = &seat.presence.deployed;
        seat.stored = match Stored::read(&shard, &deployed.host).await {
            Err(Error::Forbidden(_)) if is_draft => Stored::none(&deployed.host),
            stored => stored.doing("read the shard's credential")?,
        };
        if !is_preview || self.prepare {
            seat.is_foreign = seat.presence.is_foreign(fleet, &seat.stored).await?;
            seat.is_a_controller = !deployed.exists() && Deployed::read(&shard, Side::Controller).await?.exists();
            seat.shard = Some(shard);
        }
        Ok(seat)
    }
}

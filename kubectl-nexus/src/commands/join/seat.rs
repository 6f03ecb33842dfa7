//! Gathers what both clusters have of the fleets that one `join` concerns.

use nexus_shared::{
    api::Access,
    catalog::Member,
    cluster::{Detail, Error, Resource},
    fleet::View,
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
    fn is_draft(&self) -> bool {
        self.dry_run.is_some() || self.prepare
    }

    /// YAML for Git, and the ground for it, may be wanted before anything is installed.
    pub(super) fn is_preview(&self, view: &View) -> bool {
        self.is_draft() && view.listing(&Stream::Shards) == Some(Err(&Outage::NotInstalled))
    }

    /// Whether the access depends on what an earlier `join` granted. To find out takes a right that viewers lack.
    pub(super) fn may_keep_wide_access(&self, seat: &Seat) -> bool {
        let says_so = seat.member(&self.shard).is_some_and(|member| member.spec.access == Access::Namespace);
        says_so && !(seat.is_named && self.access.is_some())
    }

    /// The rest, which is needed only once the cluster has turned out to be the right one.
    pub(super) async fn fill_in(&self, seat: &mut Seat) -> Outcome {
        seat.kinds = crds::served(&seat.fleet.connection, &seat.fleet.view.catalog.topology).await?;
        let role = Names { namespace: seat.namespace(), shard: &self.shard }.render(&[Part::NamespaceAccess]);
        if let Some((roles, name)) = role.first().map(Manifest::address).filter(|_| self.may_keep_wide_access(seat)) {
            seat.reads_all = seat.fleet.connection.cluster.get(&roles, &name, Detail::Metadata).await?.is_some();
        }
        Ok(())
    }

    pub(super) async fn seat(&self, fleet: Fleet, shard: Option<&Connection>, is_named: bool) -> Outcome<Seat> {
        let is_preview = self.is_preview(&fleet.view);
        if !is_preview {
            fleet.check()?;
        }
        let mut seat = Seat::unseen(fleet, &self.shard, is_named);
        let Some(shard) = shard.map(|shard| shard.in_namespace(seat.namespace())) else { return Ok(seat) };
        let fleet = &seat.fleet;
        seat.presence =
            if is_preview { Presence::read(fleet, &shard).await? } else { Presence::find(fleet, &shard).await? };
        let deployed = &seat.presence.deployed;
        seat.stored = match Stored::read(&shard, &deployed.host).await {
            Err(Error::Forbidden(_)) if self.is_draft() => Stored::none(&deployed.host),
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

//! Decides what `join` changes, and in which order, from what has been gathered.

use nexus_shared::{api::Access, catalog::Member, model::names};

use super::{
    args::{Args, Sides},
    membership::Membership,
    seat::Seat,
    site::Site,
};
use crate::{
    failure::Outcome,
    fleet::Fleet,
    setup::{self, Deployed, Foundation, Kin, Manifest, Part, Plan, Search, Side, credential},
};

pub(super) struct Course<'a> {
    args: &'a Args,
    /// That of `-n` comes first.
    seats: Vec<(&'a Seat, Membership<'a>)>,
    first: &'a Seat,
    /// The fleets, in the order in which the agent gets them.
    served: Vec<String>,
}

/// What comes before the credential is tried, in this order.
pub(super) struct Admission<'a> {
    /// No later failure may leave a former cluster its access.
    pub expel: Plan,
    /// The Shards whose access narrows, or goes to another cluster. What they could read must be on record.
    pub narrowed: Vec<(&'a Fleet, &'a Member)>,
    pub admit: Plan,
}

impl<'a> Course<'a> {
    pub fn new(args: &'a Args, seats: &'a [Seat], plan: &mut Plan) -> Outcome<Self> {
        let (first, has_seat) = (&seats[0], |namespace: &String| seats.iter().any(|it| it.namespace() == namespace));
        let (kept, gone): (Vec<_>, Vec<_>) = first.presence.deployed.fleets().into_iter().partition(has_seat);
        for namespace in gone {
            plan.note(format!(
                "{namespace} has no Shard {}, so it is served no more; to keep it, add it to --fleets",
                args.shard
            ));
        }
        let served = setup::all_of(kept.iter().map(String::as_str).chain(seats.iter().map(Seat::namespace)))?;
        let seats = seats.iter().map(|seat| (seat, Membership::new(args, seat, first))).collect();
        Ok(Self { args, seats, first, served })
    }

    fn deployed(&self) -> &Deployed {
        &self.first.presence.deployed
    }

    fn member(&self, seat: &'a Seat) -> Option<&'a Member> {
        seat.member(&self.args.shard)
    }

    fn owner(&self) -> String {
        self.args.owner.clone().unwrap_or_else(|| self.first.presence.owner(&self.first.fleet, &self.args.shard))
    }

    fn command(&self, verb: &str) -> String {
        let (shard, context) = (&self.args.shard, self.args.context());
        self.first.fleet.connection.aimed(&format!("kubectl nexus {verb} {shard} --shard-context {context}"))
    }

    fn remove_account(&self, deployed: &Deployed, plan: &mut Plan) {
        let account = deployed.names(&self.args.shard).render(&[Part::Account]);
        plan.remove(Side::Controller, account.iter().map(Manifest::address));
    }

    /// The fleets that another agent serves.
    fn moving(&self) -> impl Iterator<Item = &'a Seat> {
        let is_other = |it: &Deployed| it.exists() && it.host != self.deployed().host;
        self.seats.iter().map(|(seat, _)| *seat).filter(move |seat| is_other(&seat.presence.deployed))
    }

    /// The fleets whose Shard has had another account of ours.
    fn changing_account(&self) -> impl Iterator<Item = &'a Seat> {
        let host = |seat: &'a Seat| self.member(seat).and_then(|it| it.host(seat.namespace()));
        self.seats
            .iter()
            .map(|(seat, _)| *seat)
            .filter(move |seat| host(seat).is_some_and(|it| it != self.deployed().host))
    }

    fn was_another_cluster(&self, seat: &Seat) -> bool {
        seat.presence.is_other_than(&seat.fleet.view, &self.args.shard)
    }

    fn is_new(&self) -> bool {
        self.seats.iter().all(|(seat, _)| self.member(seat).is_none())
    }

    pub fn has_token(&self) -> bool {
        self.seats[0].1.has_token
    }

    pub fn for_controller(&self) -> Vec<Manifest> {
        self.seats.iter().flat_map(|(_, membership)| membership.manifests()).collect()
    }

    /// The manifests end with the Deployment.
    pub fn for_shard(&self, site: &Site, plan: &mut Plan) -> (Foundation, Vec<Manifest>) {
        let (deployed, mut foundation, mut manifests) = (self.deployed(), Foundation::default(), Vec::new());
        for ((_, membership), ground) in self.seats.iter().zip(&site.grounds) {
            let (needed, kinds) = ground.needs(plan);
            foundation.merge(needed);
            for mut manifest in membership.names.hosted_by(&deployed.host, &[Part::Agent]) {
                manifest.extend_to(&kinds);
                manifests.push(manifest);
            }
        }
        let image = deployed.next_image(self.args.image.as_deref(), plan);
        for mut manifest in deployed.names(&self.args.shard).shared(&[Part::Agent]) {
            manifest.carry_on(deployed, &image, &self.served);
            manifest.set_variable("NEXUS_OWNER", &self.owner());
            manifests.push(manifest);
        }
        (foundation, manifests)
    }

    /// For a dry run.
    pub fn draft(&self, foundation: Foundation, there: Vec<Manifest>) -> Plan {
        let mut plan = Plan::default();
        if self.args.dry_run != Some(Sides::Shard) {
            plan.print(Side::Controller, self.for_controller());
        }
        let kept = foundation.for_git(&(self.command("join") + " --prepare"), &mut plan);
        plan.print(Side::Shard, [kept, there].concat());
        let secret = format!("{}/{}", names::SYSTEM_NAMESPACE, credential::secret_name(self.deployed().names("")));
        plan.note(format!("left out: Secret {secret} in the shard; issue it with `{}`", self.command("credential")));
        plan
    }

    /// Whether the Shards of other fleets bear on it.
    pub fn needs_a_search(&self) -> bool {
        !self.deployed().exists() || self.changing_account().next().is_some()
    }

    /// What concerns the fleets together, which are to share one agent and one identity.
    fn check(&self, site: &Site, search: &Search, plan: &mut Plan) -> Outcome {
        let (name, also) =
            (&self.args.shard, format!(", and for a new credential run `{}`", self.command("credential")));
        self.deployed().heed_keeper(&also, plan)?;
        site.keeper.iter().try_for_each(|keeper| plan.heed(keeper, &format!("Shard {name}"), &also))?;
        for seat in self.moving() {
            self.args.check_owner(seat, &self.owner())?;
            seat.presence.deployed.refuse_to_part(seat.namespace(), &self.served, plan)?;
        }
        self.args.check_identity(self.first, &Kin::of(&self.first.fleet, name, search), &self.served)
    }

    /// Fails unless the fleets can share this agent.
    pub fn admission(&self, site: &Site, search: &Search) -> Outcome<Admission<'a>> {
        let (mut expel, mut admit) = (Plan::default(), Plan::default());
        self.check(site, search, &mut expel)?;
        if self.is_new() && !self.deployed().exists() || self.seats.iter().any(|(it, _)| self.was_another_cluster(it)) {
            // The cluster that had this name holds a token, which ends only with its service account.
            self.remove_account(self.deployed(), &mut expel);
        }
        let narrowed = self.seats.iter().filter_map(|(seat, membership)| {
            let member = self.member(seat)?;
            (member.spec.access != membership.access || self.was_another_cluster(seat)).then_some((&seat.fleet, member))
        });
        admit.apply(Side::Controller, self.for_controller());
        Ok(Admission { expel, narrowed: narrowed.collect(), admit })
    }

    /// For a credential that failed: no Shard is left waiting for an agent, and an earlier identity keeps its access.
    pub fn take_back(&self) -> Plan {
        let mut plan = Plan::default();
        for (seat, membership) in &self.seats {
            match self.member(seat).map(|member| &member.spec.subjects) {
                None => plan.revoke(seat.namespace(), &self.args.shard),
                Some(subjects) if *subjects == membership.subjects => {}
                Some(subjects) => plan.apply(Side::Controller, membership.with_subjects(subjects).manifests()),
            }
        }
        if self.is_new() {
            self.remove_account(self.deployed(), &mut plan);
        }
        plan
    }

    /// Once the credential works: takes away what the shard no longer needs, and installs its agent.
    pub fn settle(
        &self,
        search: &Search,
        foundation: Foundation,
        mut there: Vec<Manifest>,
        secret: Option<Manifest>,
    ) -> Outcome<Plan> {
        let mut plan = Plan::default();
        let narrow = || self.seats.iter().filter(|(_, it)| it.access == Access::Referenced);
        let wide = narrow().flat_map(|(_, it)| it.names.render(&[Part::NamespaceAccess]));
        plan.remove(Side::Controller, wide.map(|it| it.address()));
        if !self.has_token() {
            self.remove_account(self.deployed(), &mut plan);
        }
        // The cluster that had the account may be another, which goes on renewing its token.
        for seat in self.changing_account() {
            let mut kin = Kin::of(&seat.fleet, &self.args.shard, search);
            kin.sharing.retain(|namespace| !self.served.contains(namespace));
            kin.retire(&self.args.shard, &mut plan);
        }
        // Each fleet's Lease keeps the two agents from working at once.
        for seat in self.moving() {
            seat.presence.deployed.take_off(&self.served, &mut plan)?;
            self.remove_account(&seat.presence.deployed, &mut plan);
        }
        // Before the Deployment, so that its pod finds it.
        there.splice(there.len() - 1..there.len() - 1, secret);
        plan.apply(Side::Shard, [foundation.manifests, there].concat());
        if narrow().any(|(seat, _)| !seat.fleet.view.has_coordinator(seat.fleet.now())) {
            plan.warn("no coordinator is running yet, and the shard gets no Secret until one is");
        }
        Ok(plan)
    }

    pub fn farewell(&self) -> Plan {
        let (shard, mut plan) = (&self.args.shard, Plan::default());
        plan.say("");
        plan.say(format!("{shard} has joined. Next:"));
        plan.say(format!("  kubectl nexus status --shard {shard}{}", if self.served.len() > 1 { " -A" } else { "" }));
        plan
    }
}

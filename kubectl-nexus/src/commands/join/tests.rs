//! What `join eu` decides. Unless a row changes that, `eu` has joined `nexus` before, and `ap` is new.

use std::time::Duration;

use nexus_shared::{
    cluster::{self, Resource},
    model::{Outage, Stream, limits},
};
use serde_json::{Value, json};

use super::{
    site::{Crds, Ground},
    *,
};
use crate::{
    fixtures::{args, assert_lines, assert_refusal, at, beat, connection, feed, object, view},
    setup::{Keeper, Manifest, credential::Stored},
};

struct Scene {
    seats: Vec<Seat>,
    site: Site,
    search: Search,
}

type Change = fn(&mut Scene);

fn agent(fleets: &str) -> Deployed {
    Deployed::serving(Side::Shard, fleets, &json!({}))
}

impl Scene {
    fn new(args: &Args) -> Self {
        let seat = |namespace: &String| {
            let mut seat = Seat::unseen(Fleet::of(connection(namespace), view("fleet", &[]), at(1)), &args.shard, true);
            (seat.shard, seat.presence.cluster) = (Some(connection(namespace)), Some("here".into()));
            if args.shard == "eu" {
                (seat.presence.deployed, seat.presence.shard) = (agent(namespace), Some("eu".into()));
            }
            seat
        };
        let seats = Vec::from_iter(args.fleets.named("nexus").unwrap().iter().map(seat));
        let site = Site { grounds: seats.iter().map(|_| Ground::default()).collect(), ..Site::default() };
        Self { seats, site, search: Search::default() }
    }

    /// The Shard `eu` of the first fleet.
    fn shard(&mut self, labels: Value, spec: Value) {
        let shard = json!({"metadata": {"name": "eu", "labels": labels}, "spec": spec});
        feed(&mut self.seats[0].fleet.view, &Stream::Shards, &shard);
    }

    /// The fleet `fraud` has a Shard with the account that `host` gives it.
    fn share(&mut self, shard: &str, host: &str) {
        let account =
            json!({"kind": "ServiceAccount", "name": format!("{host}-shard-{shard}"), "namespace": "nexus-system"});
        let shard = json!({"metadata": {"name": shard}, "spec": {"subjects": [account]}});
        self.search.shards.objects.push(("fraud".into(), object(&shard)));
    }
}

/// All that it does, if the credential works or if it does not.
fn decided(typed: &str, change: Change, works: bool) -> Outcome<Vec<String>> {
    let (args, mut plan) = (args::<Args>(typed), Plan::default());
    let mut scene = Scene::new(&args);
    change(&mut scene);
    scene.seats.iter().try_for_each(|seat| args.check(seat))?;
    let course = Course::new(&args, &scene.seats, &mut plan)?;
    let (foundation, there) = course.for_shard(&scene.site, &mut plan);
    if args.dry_run.is_some() {
        return Ok(course.draft(foundation, there).outline());
    }
    let search = if course.needs_a_search() { &scene.search } else { &Search::default() };
    let Admission { expel, narrowed, admit } = course.admission(&scene.site, search)?;
    let narrowed = Vec::from_iter(narrowed.iter().map(|(_, member)| format!("{} loses access", member.name)));
    let secret = Manifest(json!({"kind": "Secret", "metadata": {"name": "credential"}}));
    let last = if works { course.settle(search, foundation, there, Some(secret))? } else { course.take_back() };
    Ok([plan.outline(), expel.outline(), narrowed, admit.outline(), last.outline()].concat())
}

fn wide(scene: &mut Scene) {
    scene.seats[0].reads_all = true;
}

fn own_identity(scene: &mut Scene) {
    scene.shard(json!({}), json!({"access": "Referenced", "subjects": [{"kind": "User", "name": "own"}]}));
}

#[test]
fn what_no_flag_changes_stays_and_what_is_no_longer_needed_goes() {
    const DEPLOYMENT: &str = "apply shard deployment/nexus-agent";
    let rows: [(&str, Change, &[&str]); 13] = [
        (
            "ap",
            |_| {},
            &[
                "remove controller serviceaccount/nexus-shard-ap",
                "apply controller shard/ap",
                "apply controller serviceaccount/nexus-shard-ap",
                "apply shard secret/credential",
                DEPLOYMENT,
                "no coordinator is running",
            ],
        ),
        ("eu", |_| {}, &["eu loses access", r#""access":"Referenced""#, "!remove controller serviceaccount"]),
        ("eu", wide, &[r#""access":"Namespace""#, "!loses access", "!remove", "!no coordinator"]),
        ("eu --access referenced", wide, &["eu loses access", r#""access":"Referenced""#, "remove controller role"]),
        ("eu --label b=2", |it| it.shard(json!({"a": "1"}), json!({})), &[r#""labels":{"a":"1","b":"2"}"#]),
        (
            "eu",
            own_identity,
            &[r#""name":"own""#, "remove controller serviceaccount", "!apply controller serviceaccount"],
        ),
        ("eu --owner ncc", |_| {}, &["keeping the image own:1", r#"{"name":"NEXUS_OWNER","value":"ncc"}"#]),
        (
            "eu",
            |it| it.seats[0].presence.deployed = agent("nexus,old"),
            &["old has no Shard eu", r#""value":"nexus"}"#],
        ),
        (
            "eu --fleets risk",
            |_| {},
            &[
                "remove shard deployment/risk-agent",
                "remove controller serviceaccount/risk-shard-eu",
                r#""value":"nexus,risk""#,
            ],
        ),
        (
            "eu --fleets risk",
            |it| {
                it.seats[1].presence.deployed = Deployed::new(Side::Shard, "risk", None);
                it.share("eu", "risk");
            },
            &[DEPLOYMENT, "!remove controller serviceaccount"],
        ),
        (
            "eu --fleets risk",
            |it| it.seats[1].presence.deployed = Deployed::new(Side::Shard, "risk", None),
            &["remove controller serviceaccount/risk-shard-eu", DEPLOYMENT],
        ),
        (
            "eu --dry-run",
            |_| {},
            &["print controller shard/eu", "print shard deployment/", "left out: Secret", "!apply "],
        ),
        ("eu --dry-run=shard", |_| {}, &["print shard deployment/", "!print controller"]),
    ];
    for (row, (typed, change, expected)) in rows.into_iter().enumerate() {
        assert_lines(&decided(typed, change, true).unwrap(), expected, &format!("row {row}"));
    }
}

#[test]
fn the_token_of_a_cluster_that_had_the_name_ends_before_the_new_one_gets_access() {
    let replaced: Change = |it| {
        wide(it);
        beat(&mut it.seats[0].fleet.view, "eu", "former");
        it.seats[0].fleet = Fleet::of(connection("nexus"), std::mem::take(&mut it.seats[0].fleet.view), at(600));
    };
    let expected = ["remove controller serviceaccount/nexus-shard-eu", "eu loses access", "apply controller shard/eu"];
    assert_lines(&decided("eu", replaced, true).unwrap(), &expected, "replaced");
}

#[test]
fn a_credential_that_fails_leaves_things_as_they_were() {
    let rows: [(&str, Change, &[&str]); 3] = [
        ("ap", |_| {}, &["apply controller shard/ap", "revoke ap in nexus", "remove controller serviceaccount"]),
        ("eu", |_| {}, &["!revoke", "!remove"]),
        ("eu --subject User:new", own_identity, &[r#""name":"new""#, r#""name":"own""#, "!revoke", "!remove"]),
    ];
    for (typed, change, expected) in rows {
        assert_lines(&decided(typed, change, false).unwrap(), &[expected, &["!apply shard"]].concat(), typed);
    }
}

#[test]
fn it_refuses_before_it_changes_anything() {
    let foreign: Change = |it| (it.seats[0].is_foreign, it.seats[0].presence.shard) = (true, Some("theirs".into()));
    let full: Change = |it| {
        let shard = |number| json!({"metadata": {"name": format!("shard-{number}")}});
        (2..limits::SHARDS).for_each(|number| feed(&mut it.seats[0].fleet.view, &Stream::Shards, &shard(number)));
    };
    let helms: Change = |it| it.site.keeper = Some(Keeper::Helm { release: "sync".into(), namespace: "ops".into() });
    let rows: [(&str, Change, _); 14] = [
        ("eu", foreign, Some("pass --take-over")),
        ("eu --take-over", foreign, None),
        ("ap", |it| it.seats[0].presence.shard = Some("us".into()), Some("already shard us; first run")),
        ("ap", |it| it.seats[0].presence.shard = Some("old".into()), Some("which has left this fleet")),
        ("eu", |it| beat(&mut it.seats[0].fleet.view, "eu", "other"), Some("another cluster is already shard eu")),
        ("eu", |it| beat(&mut it.seats[0].fleet.view, "eu", "here"), None),
        ("ap", |it| it.seats[0].is_a_controller = true, Some("is a controller cluster")),
        ("ap", full, Some("a fleet has at most")),
        ("eu", full, None),
        ("eu", helms, Some("Shard eu belongs to the Helm release sync")),
        ("eu --fleets risk --owner ncc", |_| {}, Some("leave risk its own agent")),
        ("eu --fleets risk", |it| it.seats[1].presence.deployed = agent("risk,fraud"), Some("together with fraud")),
        ("ap", |it| it.share("ap", "nexus"), Some("has the same identity in fraud")),
        ("ap --subject User:new", |it| it.share("ap", "nexus"), None),
    ];
    for (row, (typed, change, refusal)) in rows.into_iter().enumerate() {
        assert_refusal(decided(typed, change, true), refusal, &format!("row {row}"));
    }
}

#[test]
fn a_crd_is_copied_only_where_it_replaces_nothing_of_anothers() {
    let crd = |field: &str, conversion: &str| {
        let schema = json!({"openAPIV3Schema": {"properties": {"spec": {"properties": {field: {}}}}}});
        let spec = json!({"conversion": {"strategy": conversion}, "versions": [{"name": "v1", "schema": schema}]});
        Manifest(json!({"kind": "CustomResourceDefinition", "metadata": {"name": "widgets"}, "spec": spec}))
    };
    for (case, conversion, present, is_free, is_copied, said) in [
        ("it has none", "None", None, true, true, "!CRD"),
        ("our copy", "None", Some("old"), true, true, "!CRD"),
        ("its own", "None", Some("new"), false, false, "!CRD"),
        ("its own, and older", "None", Some("old"), false, false, "lacks spec.new"),
        ("another version", "None", None, false, false, "cannot simply be copied"),
        ("a webhook", "Webhook", None, true, false, "cannot simply be copied"),
    ] {
        let kind = Resource { api_version: "example.com/v1".into(), ..cluster::resource("Shard") };
        let crds = Crds { original: crd("new", conversion), present: present.map(|it| crd(it, "None")), is_free };
        let kinds = Vec::from_iter(present.map(|_| kind.clone()));
        let mut plan = Plan::default();
        let (foundation, kinds) =
            Ground { kinds, crds: vec![(kind, Some(crds))], ..Ground::default() }.needs(&mut plan);
        assert_eq!((foundation.manifests.len(), kinds.len()), (usize::from(is_copied), 1), "{case}");
        assert_lines(&plan.outline(), &[said], case);
    }
}

#[test]
fn the_kubeconfig_of_an_own_identity_stays_unless_the_agent_is_to_move() {
    for (flags, has_file, is_token, expected) in [
        ("", true, false, true),
        ("", false, false, false),
        ("", true, true, false),
        ("--take-over", true, false, false),
        ("--controller-url https://other", true, false, false),
    ] {
        let (kubeconfig, lifetime) = (has_file.then(Default::default), is_token.then_some(Duration::ZERO));
        let stored = Stored { kubeconfig, lifetime, ..Stored::none("nexus") };
        assert_eq!(args::<Args>(&format!("eu {flags}")).keeps(&stored), expected, "{flags} {has_file} {is_token}");
    }
}

#[test]
fn it_asks_the_controller_cluster_no_more_than_it_needs_to() {
    // Whether our CRDs are there; whether it goes on without them, and whether it reads the shard's Role.
    for (typed, is_installed, expected) in [
        ("eu", true, (false, true)),
        ("eu --access referenced --dry-run=controller", true, (false, false)),
        ("ap", false, (false, false)),
        ("ap --dry-run", false, (true, false)),
        ("ap --prepare", false, (true, false)),
    ] {
        let args = args::<Args>(typed);
        let mut seat = Scene::new(&args).seats.remove(0);
        if !is_installed {
            seat.fleet.view.lose(&Stream::Shards, Outage::NotInstalled);
        }
        assert_eq!((args.is_preview(&seat.fleet.view), args.may_keep_wide_access(&seat)), expected, "{typed}");
    }
}

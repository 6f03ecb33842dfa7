//! A shard belongs to one controller cluster, until it is taken over.

use std::fs;

use nexus_tests::{Fleet, Relay, SECRET, SYSTEM_NAMESPACE, eventually, eventually_eq, objects::*, scratch_dir};
use serde_json::{Value, json};

use crate::{
    common::{installed, joined, product},
    coordinator::support::*,
    join::credential,
};

/// A fleet in the same namespace, whose controller cluster is `us`. It has the same context `eu`.
fn rival_of(fleet: &Fleet) -> Fleet {
    Fleet::new(product(), &fleet.namespace, &fleet.shard("us").plane, &[("eu", &fleet.shard("eu").plane)]).unwrap()
}

/// On a cluster of its own, since a shared shard must not get our CRDs.
fn installed_rival_of(fleet: &Fleet) -> Fleet {
    let plane = nexus_tests::ControlPlane::start().unwrap().into();
    let rival = Fleet::new(product(), &fleet.namespace, &plane, &[("eu", &fleet.shard("eu").plane)]).unwrap();
    rival.install();
    rival
}

/// Release 0.1.0 did not note which cluster a credential is for.
async fn as_released(fleet: &Fleet) {
    let unnoted = json!({"metadata": {"annotations": {"nexus.sneaksanddata.com/controller-cluster": null}}});
    let system = fleet.shard("eu").client.namespace(SYSTEM_NAMESPACE);
    system.patch(SECRET, &format!("{}-agent-credential", fleet.namespace), &unnoted).await;
}

/// The command exits 1 with these words, and has written nothing in any cluster.
#[track_caller]
fn assert_refused(fleet: &Fleet, line: &str, words: &[&str]) {
    let audits = Vec::from_iter([&fleet.controller].into_iter().chain(&fleet.shards).map(|site| site.plane.audit()));
    let marks = Vec::from_iter(audits.iter().map(|audit| audit.mark()));
    assert_has(&fleet.nexus(line).expect_code(1).stderr, words);
    let prefix = format!("{}-", fleet.namespace);
    for (audit, mark) in audits.into_iter().zip(marks) {
        let writes = audit.since(mark).user_agent("kubectl-nexus").writes();
        let ours = writes.filter(|it| it.namespace == fleet.namespace || it.name.starts_with(&prefix));
        assert!(ours.is_empty(), "{line}: {ours:?}");
    }
}

#[tokio::test]
async fn another_controller_cluster_cannot_touch_a_shard_however_that_was_joined() {
    let fleet = installed();
    let rival = installed_rival_of(&fleet);
    rival.controller.client.apply(&object(SHARD, "eu", json!({"spec": {}}))).await;
    let moved = format!("--controller-url {}", rival.controller.plane.url());
    let assert_all_refused = || {
        for line in [
            format!("join eu --shard-context eu --wait=false {moved}"),
            "join eu --shard-context eu --wait=false".into(),
            "join eu --shard-context eu --wait=false --untried".into(),
            "join other --shard-context eu --wait=false".into(),
            "join eu --shard-context eu --prepare".into(),
            format!("credential eu --shard-context eu {moved}"),
            "leave eu --shard-context eu --purge --yes".into(),
        ] {
            assert_refused(&rival, &line, &["another controller cluster", fleet.controller.plane.url(), "--take-over"]);
        }
    };
    for flags in ["", "--subject User:bob"] {
        fleet.join("eu", flags);
        assert_all_refused();
        as_released(&fleet).await;
        assert_all_refused();
    }
    assert_refused(&rival_of(&fleet), "join eu --shard-context eu --prepare", &["another controller cluster"]);
}

#[tokio::test]
async fn its_own_controller_cluster_is_known_under_any_address() {
    let fleet = installed();
    let relays = [(); 2].map(|()| Relay::start(&fleet.controller.plane).unwrap());
    let [first, second] = relays.each_ref().map(|relay| format!("--controller-url {}", relay.url()));
    fleet.join("eu", &first);
    // No agent has run, the Shard is gone and the token is void.
    for is_released in [false, true] {
        if is_released {
            as_released(&fleet).await;
        }
        fleet.nexus("leave eu").success();
        fleet.join("eu", if is_released { &first } else { &second });
    }
    as_released(&fleet).await;
    fleet.nexus(&format!("credential eu --shard-context eu {second}")).success();

    // With an identity of its own, only the agent knows whom it has served.
    let bob = fleet.controller.plane.user("bob").server(relays[0].url()).kubeconfig();
    fleet.join("eu", &format!("--subject User:bob --agent-kubeconfig {}", bob.path().display()));
    drop(joined(&fleet, "eu").await);
    as_released(&fleet).await;
    fleet.join("eu", &second);
}

#[tokio::test]
async fn a_take_over_replaces_address_ca_and_token_and_deletes_nothing() {
    let (fleet, folder) = (installed(), scratch_dir());
    let (rival, shard) = (installed_rival_of(&fleet), &fleet.shard("eu").client);
    fleet.controller.client.apply(&secret("db", "one")).await;
    fleet.controller.client.apply(&mla("old", "v1", &["secret/db"])).await;
    // The label that places it is not given again.
    let placed = annotated(mla("placed", "v1", &[]), "shard-selector", "region=eu");
    fleet.controller.client.apply(&placed).await;
    rival.controller.client.apply(&placed).await;
    let mut other = object(SHARD, "other", json!({"spec": {}}));
    other["metadata"]["labels"] = json!({"region": "eu"});
    rival.controller.client.apply(&other).await;
    fleet.join("eu", "--access namespace --owner ncc --label region=eu");
    let (before, mounted) = (credential(&fleet, "eu").await, folder.path().join("kubeconfig"));
    let mount = |kubeconfig: &Value| {
        let draft = folder.path().join("draft");
        fs::write(&draft, kubeconfig.to_string()).and_then(|()| fs::rename(&draft, &mounted)).unwrap();
    };
    mount(&before);
    let pod = fleet.agent("eu").await.env("NEXUS_CONTROLLER_KUBECONFIG", &mounted);
    let agent = pod.flags("--renew-token-after 3s").start();
    fleet.reaches("old", "Synced").await;
    fleet.reaches("placed", "Synced").await;

    let closed = Relay::start(&rival.controller.plane).unwrap();
    closed.cut();
    let astray = format!("join eu --shard-context eu --wait=false --take-over --controller-url {}", closed.url());
    assert_has(&rival.nexus(&astray).expect_code(1).stderr, &["--untried"]);

    rival.join("eu", "--take-over --access namespace");
    let after = credential(&fleet, "eu").await;
    assert_eq!(after["clusters"][0]["cluster"]["server"], rival.controller.plane.url());
    for field in ["/clusters/0/cluster/certificate-authority-data", "/users/0/user/token"] {
        assert_ne!(after.pointer(field), before.pointer(field));
    }
    // The Secret changes a minute before the pod's file does. The new token must not go to the former address.
    let has_noticed = async || agent.log().contains("names another address").then_some(()).ok_or_else(|| agent.log());
    eventually("the agent to read the Secret", has_noticed).await;
    fleet.controller.client.apply(&secret("db", "two")).await;
    has_value(&fleet, "eu", "db", Some("two")).await;
    assert!(!agent.log().contains("(401)"), "{}", agent.log());
    assert_refused(&fleet, "join eu --shard-context eu --wait=false", &["another controller cluster"]);

    // The pod is not restarted, and its watches of the former cluster still work.
    rival.controller.client.apply(&mla("new", "v1", &[])).await;
    mount(&after);
    eventually_eq("the new algorithm", Some("v1".to_owned()), async || shard.image_tag("new").await).await;
    for name in ["old", "placed"] {
        let is_held = async || shard.get(MLA, name).await.map(|copy| copy["metadata"].to_string().contains("held"));
        eventually_eq(&format!("{name} to be held"), Some(true), is_held).await;
    }
    assert_eq!(shard.names(MLA).await, ["new", "old", "placed"]);
    assert_eq!(shard.secret_value("db").await.unwrap(), "two");
    drop(agent);

    let (relay, ca) = (Relay::start(&fleet.controller.plane).unwrap(), folder.path().join("ca"));
    fs::write(&ca, relay.rotate_ca().unwrap()).unwrap();
    let route = format!("--controller-url {} --controller-ca {}", relay.url(), ca.display());
    fleet.nexus(&format!("credential eu --shard-context eu --take-over {route}")).success();
    let _agent = fleet.agent("eu").await.start();
    fleet.controller.client.apply(&secret("db", "three")).await;
    has_value(&fleet, "eu", "db", Some("three")).await;
    assert_eq!(shard.names(MLA).await, ["new", "old", "placed"]);
}

#[test]
fn no_cluster_becomes_both_a_shard_and_a_controller_cluster_of_one_fleet() {
    let fleet = installed();
    fleet.join("eu", "");
    for flags in ["", "--prepare", "--dry-run"] {
        assert_refused(&fleet, &format!("install --context eu {flags}"), &["is shard eu", "--context"]);
    }
    let rival = installed_rival_of(&fleet);
    let swapped = Fleet::new(product(), &fleet.namespace, &rival.controller.plane, &[("x", &fleet.controller.plane)]);
    assert_refused(&swapped.unwrap(), "join x --shard-context x --wait=false", &["is a controller cluster"]);
}

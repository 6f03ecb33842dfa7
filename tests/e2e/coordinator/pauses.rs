//! An ended pause voids no later one.

use nexus_tests::{Kind, SECRET, eventually_eq, objects::*};
use serde_json::json;

use super::support::*;
use crate::common::installed;

#[tokio::test]
async fn an_ended_pause_is_named_until_a_coordinator_removes_it() {
    const GADGET: Kind = ("pauses.example.com/v1", "Gadget");
    let fleet = installed();
    let source = &fleet.controller.client;
    source.install_crds(&[open_crd(GADGET, "gadgets")]).await;
    let paused = |object, until| annotated(annotated(object, "paused", "true"), "paused-until", until);
    let (past, kinds) = ("2001-01-01T00:00:00Z", json!([{"apiVersion": GADGET.0, "kind": GADGET.1}]));
    source.apply(&paused(object(FLEET, "default", json!({"spec": {"kinds": kinds}})), past)).await;
    source.apply(&paused(object(SHARD, "eu", json!({})), past)).await;
    source.apply(&paused(object(GADGET, "g", json!({"spec": {}})), past)).await;
    source.apply(&annotated(secret("db", "one"), "paused-until", past)).await;
    source.apply(&annotated(paused(mla("a", "v1", &["secret/db"]), past), "paused-reason", "why")).await;
    source.apply(&paused(mla("lasting", "v1", &[]), "2999-01-01T00:00:00Z")).await;
    for command in ["status", "doctor"] {
        let ended = ["fleet", "shard/eu", "Gadget.pauses.example.com/g", "secret/db", "mla/a"];
        let output = fleet.nexus(command).stdout;
        ended.iter().for_each(|scope| assert_has(&output, &[&format!("the pause of {scope} has ended")]));
        assert!(!output.contains("the pause of mla/lasting"), "{output}");
    }

    let left = async |kind, name| {
        source.get(kind, name).await.unwrap()["metadata"]["annotations"].to_string().matches("/paused").count()
    };
    let _coordinator = coordinating(&fleet, "").await;
    fleet.install();
    source.apply(&mla("brief", "v1", &[])).await;
    fleet.nexus("pause brief --for 2s --wait=false").success();
    for (kind, name) in [(FLEET, "default"), (SHARD, "eu"), (GADGET, "g"), (SECRET, "db"), (MLA, "a"), (MLA, "brief")] {
        eventually_eq(&format!("the annotations of {name}"), 0, async || left(kind, name).await).await;
    }
    assert_eq!(left(MLA, "lasting").await, 2);
}

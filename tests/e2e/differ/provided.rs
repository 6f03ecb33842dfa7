//! `provided` and `uses`.

use nexus_tests::{SECRET, eventually_eq, objects::*};
use serde_json::json;

use crate::{
    common::{installed, joined},
    coordinator::support::*,
};

#[tokio::test]
async fn what_is_provided_is_never_read_written_or_owned() {
    let fleet = installed();
    let _running = (coordinating(&fleet, "").await, joined(&fleet, "eu").await, referenced(&fleet, "us").await);
    let (source, mark) = (&fleet.controller.client, fleet.controller.plane.audit().mark());
    source.apply(&secret("identity", "central")).await;
    source.apply(&secret("pull", "one")).await;
    let a =
        annotated(mla("a", "v1", &["secret/identity", "configmap/tuning?"]), "provided", "Secret/identity, cm/tuning,");
    source.apply(&annotated(annotated(a, "uses", "secret/pull"), "adopt", "true")).await;
    prints(&fleet, "status", &["eu, us: Secret \"identity\" is provided, and does not exist on the shard"]).await;
    assert_eq!(fleet.item("a")["shards"][0]["reason"], "ErrResourceMissing");

    let mut own = Vec::new();
    for site in &fleet.shards {
        assert_eq!(site.client.image_tag("a").await, None);
        own.push(site.client.apply(&secret("identity", &site.name)).await);
    }
    fleet.nexus("wait a --timeout 80s").success();
    fleet.nexus("resync a").success();
    assert_eq!(
        fleet.shard("us").client.get(SECRET, "pull").await.unwrap()["metadata"]["ownerReferences"][0]["name"],
        "a"
    );
    let reads = fleet.controller.plane.audit().since(mark).user_agent("nexus-agent").namespace(&fleet.namespace);
    assert!(reads.name("identity").is_empty());
    can_read(&fleet, "us", &["identity", "pull"], &["pull"]).await;

    source.delete(MLA, "a").await;
    for (site, own) in fleet.shards.iter().zip(own) {
        holds(&site.client, SECRET, &["identity"]).await;
        assert_eq!(site.client.get(SECRET, "identity").await.unwrap(), own);
    }
}

#[tokio::test]
async fn a_copy_that_becomes_provided_is_left_to_the_shard() {
    let fleet = installed();
    let _agent = joined(&fleet, "eu").await;
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    let provided = |name| annotated(mla(name, "v1", &["secret/db"]), "provided", "secret/db");
    source.apply(&secret("db", "one")).await;
    source.apply(&mla("a", "v1", &["secret/db"])).await;
    source.apply(&mla("b", "v1", &["secret/db"])).await;
    fleet.nexus("wait --all --timeout 80s").success();
    source.apply(&provided("a")).await;
    prints(&fleet, "status a", &["Failed", "is provided, but is copied to this shard for mla/b"]).await;

    source.apply(&provided("b")).await;
    let marks = async || {
        let meta = shard.get(SECRET, "db").await.unwrap()["metadata"].take();
        usize::from(meta["labels"].is_object()) + usize::from(meta["ownerReferences"].is_array())
    };
    eventually_eq("its labels and owners", 0, marks).await;
    source.apply(&secret("db", "two")).await;
    fleet.nexus("resync --all").success();
    assert_eq!(shard.secret_value("db").await.unwrap(), "one");
}

#[tokio::test]
async fn doctor_finds_what_a_job_lacks_on_a_shard() {
    const TASK: (&str, &str) = ("surroundings.example.com/v1", "Task");
    let fleet = installed();
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
    source.install_crds(&[open_crd(TASK, "tasks")]).await;
    source.apply(&fleet_with(&[TASK])).await;
    let _agent = joined(&fleet, "eu").await;
    let pod = json!({"serviceAccountName": "runner", "volumes": [{"persistentVolumeClaim": {"claimName": "samples"}}]});
    source.apply(&object(TASK, "t", json!({"spec": {"pod": pod, "workgroupRef": {"name": "gpu"}}}))).await;
    let lacks =
        ["ServiceAccount \"runner\" does not exist on eu", "PersistentVolumeClaim \"samples\"", "Workgroup \"gpu\""];
    assert_has(&fleet.nexus("doctor --shard-context eu").expect_code(1).stdout, &lacks);
    shard.apply(&object(("v1", "ServiceAccount"), "runner", json!({}))).await;
    assert!(!fleet.nexus("doctor --shard-context eu").stdout.contains(lacks[0]));
}

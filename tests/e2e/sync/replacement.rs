//! Copies that no update can change are replaced: once, and never at the cost of the copy.

use nexus_tests::{CONFIG_MAP, SECRET, eventually, objects::*};
use serde_json::{Value, json};

use super::{policy::Policy, scene::*};

fn with(mut object: Value, field: &str, value: Value) -> Value {
    object[field] = value;
    object
}

fn typed(name: &str, value: &str, secret_type: &str) -> Value {
    with(secret(name, value), "type", json!(secret_type))
}

#[tokio::test]
async fn immutable_and_retyped_copies_are_replaced_once_and_keep_what_the_shard_added() {
    let (scene, _agent) = Scene::running().await;
    let sealed = |value| with(config_map("sealed", value), "immutable", json!(true));
    scene.put(&[sealed("one"), secret("db", "one"), mla("a", "v1", &["configmap/sealed", "secret/db"])]).await;
    scene.synced("a").await;
    scene.shard.patch(SECRET, "db", &json!({"metadata": {"labels": {"site": "eu"}}})).await;

    let before = scene.mark();
    scene.put(&[labelled(sealed("one"), "team", "risk")]).await;
    scene.becomes(CONFIG_MAP, "sealed", "/metadata/labels/team", json!("risk")).await;
    assert_none(&scene.on_shard(before).verb("delete"));

    scene.source.delete(CONFIG_MAP, "sealed").await;
    scene.source.delete(SECRET, "db").await;
    scene.put(&[sealed("two"), typed("db", "one", "example.com/new")]).await;
    scene.synced("a").await;
    scene.nexus("resync a", 0, "resynced");
    for (kind, name) in [(CONFIG_MAP, "sealed"), (SECRET, "db")] {
        assert_eq!(scene.on_shard(before).verb("delete").name(name).len(), 1);
        assert_eq!(scene.owners(kind, name).await, ["a"]);
    }
    let (sealed, db) = (scene.copy(CONFIG_MAP, "sealed").await, scene.copy(SECRET, "db").await);
    assert_eq!((&sealed["data"]["value"], &sealed["immutable"]), (&json!("two"), &json!(true)));
    assert_eq!([&db["type"], &db["metadata"]["labels"]["site"]], ["example.com/new", "eu"]);
}

#[tokio::test]
async fn a_replacement_that_cannot_be_made_leaves_the_copy() {
    let scene = Scene::new().await;
    // Without retries, no second attempt is under way while the copies are looked at.
    let _agent = scene.start_with("--max-retries 0").await;
    let names = ["refused", "late", "finalized"];
    for name in names {
        scene.put(&[secret(name, "one"), mla(name, "v1", &[&format!("secret/{name}")])]).await;
    }
    scene.synced("refused late finalized").await;
    let uid = scene.uid(SECRET, "refused").await;
    scene.shard.patch(SECRET, "finalized", &json!({"metadata": {"finalizers": ["example.com/keep"]}})).await;

    let allowed = "object.type != 'example.com/refused' && (object.type != 'example.com/late' || request.dryRun)";
    let policy = Policy::install(&scene, "CREATE", "secrets", allowed).await;
    let admits = async || {
        let admitted = scene.shard.try_apply(&typed("probe", "x", "example.com/refused")).await.is_ok();
        if admitted {
            scene.shard.delete(SECRET, "probe").await;
        }
        admitted
    };
    eventually("the policy to hold", async || if admits().await { Err(()) } else { Ok(()) }).await;

    for name in names {
        scene.source.delete(SECRET, name).await;
        scene.put(&[typed(name, "two", &format!("example.com/{name}"))]).await;
    }
    scene.shows("refused", "Failed", "ValidatingAdmissionPolicy").await;
    scene.shows("late", "Failed", "ValidatingAdmissionPolicy").await;
    scene.shows("finalized", "Failed", "finalizers").await;
    scene.settle().await;
    let before = scene.mark();
    scene.settle().await;
    assert_none(&scene.on_shard(before).writes().filter(|request| names.contains(&&*request.name)));
    for name in names {
        assert_eq!(scene.shard.secret_value(name).await.unwrap(), "one");
        assert_eq!(scene.owners(SECRET, name).await, [name]);
    }
    assert_eq!(scene.uid(SECRET, "refused").await, uid);
    scene.nexus("resync refused", 1, "ValidatingAdmissionPolicy");

    policy.lift().await;
    eventually("the policy to end", async || if admits().await { Ok(()) } else { Err(()) }).await;
    scene.shard.patch(SECRET, "finalized", &json!({"metadata": {"finalizers": null}})).await;
    scene.nexus("resync --all", 0, "resynced");
    for name in names {
        assert_eq!(scene.shard.secret_value(name).await.unwrap(), "two");
    }
}

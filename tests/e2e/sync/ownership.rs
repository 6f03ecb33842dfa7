//! Whose a copy is: sharing, refusing, adopting, and taking over from NCC.

use http::Method;
use nexus_tests::{CONFIG_MAP, SECRET, eventually_eq, objects::*, relay::Request};
use serde_json::{Value, json};

use super::scene::*;

fn owned_by(mut object: Value, owners: &[&Value]) -> Value {
    let reference = |owner: &&Value| {
        let meta = &owner["metadata"];
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"]})
    };
    object["metadata"]["ownerReferences"] = owners.iter().map(reference).collect();
    object
}

#[tokio::test]
async fn a_shared_dependency_has_one_owner_for_each_user_and_goes_with_the_last() {
    let (scene, _agent) = Scene::running().await;
    scene.put(&[secret("db", "one")]).await;
    scene.put(&["a", "b", "c"].map(|name| mla(name, "v1", &["secret/db"]))).await;
    scene.synced("a b c").await;
    assert_eq!(scene.owners(SECRET, "db").await, ["a", "b", "c"]);
    let copy = scene.copy(SECRET, "db").await;
    assert_eq!(copy["metadata"]["labels"], json!({APP: NCC, OWNER: "controller-cluster"}));
    for owner in list(&copy["metadata"]["ownerReferences"]) {
        let uid = scene.uid(MLA, owner["name"].as_str().unwrap()).await;
        assert_eq!(*owner, json!({"apiVersion": MLA.0, "kind": MLA.1, "name": owner["name"], "uid": uid}));
    }

    let before = scene.mark();
    scene.put(&[secret("db", "two")]).await;
    scene.synced("a b c").await;
    assert_eq!(scene.on_controller(before).resource("secrets").verb("get").len(), 1);
    assert_eq!(scene.on_shard(before).writes().len(), 1);

    scene.source.delete(MLA, "a").await;
    scene.put(&[mla("b", "v2", &[])]).await;
    eventually_eq("the owners", ["c"], async || scene.owners(SECRET, "db").await).await;
    assert_eq!(scene.uid(SECRET, "db").await, copy["metadata"]["uid"]);
    scene.put(&[mla("c", "v2", &[])]).await;
    scene.gone(SECRET, "db").await;
}

#[tokio::test]
async fn a_foreign_dependency_is_left_alone_until_an_algorithm_says_adopt() {
    let (scene, _agent) = Scene::running().await;
    let keeper = scene.shard.apply(&config_map("keeper", "x")).await;
    let foreign = [
        scene.shard.apply(&secret("plain", "theirs")).await,
        scene.shard.apply(&owned_by(secret("owned", "theirs"), &[&keeper])).await,
        scene.shard.apply(&labelled(ours(secret("rival", "theirs")), OWNER, "another-cluster")).await,
    ];
    let names = ["plain", "owned", "rival"];
    let user = |name: &str| mla(name, "v1", &[&format!("secret/{name}")]);
    let before = scene.mark();
    for name in names {
        scene.put(&[secret(name, "ours"), user(name)]).await;
        scene.shows(name, "Failed", "ErrResourceExists").await;
    }
    scene.source.delete(MLA, "rival").await;
    scene.settle().await;
    assert_none(&scene.on_shard(before).writes().filter(|request| names.contains(&&*request.name)));

    scene.put(&[annotated(user("plain"), "adopt", "Yes")]).await;
    scene.shard.delete(SECRET, "owned").await;
    scene.synced("plain owned").await;
    assert_eq!(scene.uid(SECRET, "plain").await, foreign[0]["metadata"]["uid"]);
    assert_eq!(scene.shard.secret_value("plain").await.unwrap(), "ours");
    assert_eq!(scene.owners(SECRET, "plain").await, ["plain"]);
    assert_eq!(scene.copy(SECRET, "rival").await, foreign[2]);
}

#[tokio::test]
async fn an_unlabelled_algorithm_is_adopted_and_another_owners_is_refused() {
    let (scene, _agent) = Scene::running().await;
    let plain = scene.shard.apply(&labelled(mla("plain", "theirs", &[]), "site", "eu")).await;
    let rival = scene.shard.apply(&labelled(ours(mla("rival", "theirs", &[])), OWNER, "another-cluster")).await;
    let local = scene.shard.apply(&mla("local", "theirs", &[])).await;
    let adopting = annotated(mla("rival", "v1", &["secret/db"]), "adopt", "true");
    scene.put(&[secret("db", "one"), mla("plain", "v1", &[]), adopting]).await;
    scene.synced("plain").await;
    let copy = scene.copy(MLA, "plain").await;
    assert_eq!((&copy["metadata"]["uid"], &copy["spec"]["imageTag"]), (&plain["metadata"]["uid"], &json!("v1")));
    assert_eq!(copy["metadata"]["labels"], json!({APP: NCC, OWNER: "controller-cluster", "site": "eu"}));

    scene.shows("rival", "Failed", "ErrResourceExists").await;
    assert_eq!(scene.shard.get(SECRET, "db").await, None);
    scene.source.delete(MLA, "rival").await;
    scene.settle().await;
    assert_eq!([scene.copy(MLA, "rival").await, scene.copy(MLA, "local").await], [rival, local]);
}

#[tokio::test]
async fn a_shard_filled_by_ncc_is_taken_over_in_place() {
    let scene = Scene::new().await;
    let as_ncc = async |root: &str, plural: &str, object: Value| {
        let path = format!("{root}/namespaces/{}/{plural}?fieldManager={NCC}", scene.fleet.namespace);
        scene.shard.request(Method::POST, &path, Some(&ours(object))).await.unwrap()
    };
    let algorithm =
        async |object| as_ncc("/apis/science.sneaksanddata.com/v1", "machinelearningalgorithms", object).await;
    let uses = ["secret/db", "secret/login", "configmap/files"];
    let a = algorithm(mla("a", "v0", &uses)).await;
    let left = algorithm(mla("left", "v0", &["secret/db", "secret/old"])).await;
    let mut db = secret("db", "one");
    db["data"]["stale"] = json!("AA==");
    let db = as_ncc("/api/v1", "secrets", owned_by(db, &[&a, &left])).await;
    let mut login = object(SECRET, "login", json!({"data": {"username": "YQ=="}}));
    let opaque = as_ncc("/api/v1", "secrets", owned_by(login.clone(), &[&a])).await;
    let old = as_ncc("/api/v1", "secrets", owned_by(secret("old", "one"), &[&left])).await;
    let mut files = config_map("files", "one");
    let text_only = as_ncc("/api/v1", "configmaps", owned_by(files.clone(), &[&a])).await;

    login["type"] = json!("kubernetes.io/basic-auth");
    files["binaryData"] = json!({"b": "AP8="});
    let source = scene.source.apply(&labelled(mla("a", "v1", &uses), "team", "risk")).await;
    scene.put(&[secret("db", "one"), login, files].map(|object| owned_by(object, &[&source]))).await;
    let before = scene.mark();
    let _agent = scene.start().await;
    scene.synced("a").await;
    scene.shows("left", "Held", "never seen").await;
    scene.settle().await;

    for (kind, was) in [(MLA, &a), (MLA, &left), (SECRET, &db), (SECRET, &old), (CONFIG_MAP, &text_only)] {
        let copy = scene.copy(kind, was["metadata"]["name"].as_str().unwrap()).await;
        assert_eq!(copy["metadata"]["uid"], was["metadata"]["uid"]);
        assert_eq!([&copy["metadata"]["labels"][APP], &copy["metadata"]["labels"][OWNER]], [NCC, "controller-cluster"]);
    }
    assert_eq!(scene.copy(MLA, "a").await["metadata"]["labels"]["team"], "risk");
    assert_eq!(scene.copy(SECRET, "db").await["data"], secret("db", "one")["data"]);
    assert_eq!(scene.copy(CONFIG_MAP, "files").await["binaryData"]["b"], "AP8=");
    assert_eq!(scene.owners(SECRET, "db").await, ["a", "left"]);
    assert_eq!(scene.copy(SECRET, "login").await["type"], "kubernetes.io/basic-auth");
    assert_eq!(scene.copy(SECRET, "login").await["metadata"]["ownerReferences"], opaque["metadata"]["ownerReferences"]);
    assert_eq!(scene.on_shard(before).name("login").verb("delete").len(), 1);

    scene.nexus("prune --yes", 0, "mla/left");
    scene.gone(SECRET, "old").await;
    assert_eq!(scene.shard.names(MLA).await, ["a"]);
    assert_eq!(scene.owners(SECRET, "db").await, ["a"]);
}

#[tokio::test]
async fn a_write_or_delete_that_arrives_late_leaves_what_took_the_copys_place() {
    let mut scene = Scene::new().await;
    let relay = scene.relay_shard();
    let _agent = scene.start_with("--request-timeout 5m --reconcile-timeout 5m").await;
    let names = ["edited", "deleted"];
    scene.put(&names.map(|name| secret(name, "one"))).await;
    scene.put(&[mla("a", "v1", &["secret/edited", "secret/deleted?"])]).await;
    scene.synced("a").await;
    for name in names {
        eventually_eq("the owners", ["a"], async || scene.owners(SECRET, name).await).await;
    }
    let is_write = |request: &Request| request.is_write() && request.path.contains("/secrets/");
    let writes = || relay.requests().into_iter().filter(is_write).count();
    let earlier = writes();
    relay.hold_if(is_write);
    scene.put(&[secret("edited", "two")]).await;
    scene.source.delete(SECRET, "deleted").await;
    eventually_eq("writes under way", earlier + 2, async || writes()).await;

    for name in names {
        scene.shard.delete(SECRET, name).await;
        scene.shard.apply(&secret(name, "theirs")).await;
    }
    relay.pass();
    scene.shows("a", "Failed", "ErrResourceExists").await;
    scene.settle().await;
    for name in names {
        assert_eq!(scene.shard.secret_value(name).await.as_deref(), Some("theirs"), "{name}");
    }
}

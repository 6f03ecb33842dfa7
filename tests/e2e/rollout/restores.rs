//! The controller cluster comes back object by object, with new UIDs and the coordinator running.

use nexus_tests::CONFIG_MAP;

use super::*;

async fn undone_and_lost(it: &mut Staged) -> Vec<Value> {
    it.complete("bad").await;
    it.fleet.nexus("rollout undo db").success();
    lose_everything(it).await
}

/// The Shards and the record of guards too. Returns the backup.
async fn lose_everything(it: &mut Staged) -> Vec<Value> {
    it.coordinator.terminate();
    let (source, mut backup) = (it.fleet.controller.client.clone(), Vec::new());
    for shard in ["eu", "us"] {
        it.remove(shard).await;
    }
    for kind in [SECRET, CONFIG_MAP, MLA, POLICY, ROLLOUT, INDEX] {
        for mut saved in source.list(kind).await {
            let old = saved["metadata"].take();
            source.delete(kind, old["name"].as_str().unwrap()).await;
            saved["metadata"] = json!({"labels": old["labels"], "annotations": old["annotations"]});
            saved.as_object_mut().unwrap().remove("status");
            backup.push(object(kind, old["name"].as_str().unwrap(), saved));
        }
    }
    it.coordinator = coordinating(&it.fleet, "").await;
    backup
}

/// As a backup tool does, this leaves alone what exists.
async fn restore(it: &mut Staged, backup: &[Value], names: &[&str]) {
    for name in names {
        let source = it.fleet.controller.client.clone();
        match backup.iter().find(|saved| saved["metadata"]["name"] == *name) {
            Some(saved) => {
                let kind = (saved["apiVersion"].as_str().unwrap(), saved["kind"].as_str().unwrap());
                if source.get(kind, name).await.is_none() {
                    source.create(saved).await;
                }
            }
            None if *name == "eu" => it.join("eu", "--access namespace --label region=eu").await,
            None => it.join(name, "--label region=us").await,
        }
    }
    it.let_coordinator_act().await;
    assert_eq!(it.values().await, ["one", "one"], "after {names:?}");
}

const REVISIONS: [&str; 2] = ["nexus-revision.db.1", "nexus-revision.db.2"];

async fn the_undo_holds_after(order: &[&[&str]]) {
    let mut it = Staged::with_canary("eu").await;
    let backup = undone_and_lost(&mut it).await;
    for names in order {
        restore(&mut it, &backup, names).await;
    }
    it.assert_settled_on(["one", "one"]).await;
    it.reaches("Undone", 2).await;
    let source = &it.fleet.controller.client;
    assert_eq!(source.names(SECRET).await, ["db", REVISIONS[0], REVISIONS[1]]);
    assert_eq!(source.secret_value(REVISIONS[0]).await.unwrap(), "one");
    it.complete("three").await;
}

#[tokio::test]
async fn an_undo_holds_when_the_secrets_come_first() {
    the_undo_holds_after(&[&REVISIONS, &["db", "careful"], &["a", "eu", "us"], &["secret.db"]]).await;
}

#[tokio::test]
async fn an_undo_holds_when_the_revisions_come_last() {
    the_undo_holds_after(&[&["secret.db"], &["db", "careful", "a", "eu", "us"], &REVISIONS]).await;
}

#[tokio::test]
async fn an_undo_holds_when_only_the_shards_know_of_a_history() {
    the_undo_holds_after(&[&["eu", "us"], &["careful", "db"], &["a"], &REVISIONS, &["secret.db"]]).await;
}

#[tokio::test]
async fn a_canary_that_has_the_sources_content_does_not_make_it_a_first_revision() {
    let mut it = Staged::with_canary("eu").await;
    it.rotate("two").await;
    it.reaches("AwaitingApproval", 2).await;
    let (backup, source) = (lose_everything(&mut it).await, it.fleet.controller.client.clone());
    for saved in backup.iter().filter(|saved| ["db", "a", "careful"].iter().any(|it| saved["metadata"]["name"] == *it))
    {
        source.create(saved).await;
    }
    it.join("eu", "--access namespace --label region=eu").await;
    it.let_coordinator_act().await;
    assert_has(&it.reaches("Halted", 2).await["message"].to_string(), &["lost"]);
    assert_eq!(source.names(SECRET).await, ["db"]);
}

#[tokio::test]
async fn a_rollout_that_is_not_restored_waits_for_a_decision() {
    let mut it = Staged::with_canary("eu").await;
    let backup = undone_and_lost(&mut it).await;
    restore(&mut it, &backup, &[REVISIONS[0], "db", "careful", "a", "eu", "us"]).await;
    assert_has(&it.reaches("Halted", 1).await["message"].to_string(), &["lost"]);
    assert_has(&it.fleet.nexus("wait a").expect_code(1).stderr, &["lost"]);
    assert_eq!(it.coordinator.metric("nexus_rollouts{phase=\"Halted\"").await, 1.0);
    assert_has(&it.fleet.nexus("rollout undo db").expect_code(1).stderr, &["--to-revision"]);
    assert_eq!(it.fleet.nexus("rollout history db -o json").success().json()["items"][0]["revision"], 1);
    assert_eq!(it.fleet.controller.client.names(ROLLOUT).await, [""; 0]);

    let binding =
        json!({"roleRef": {"kind": "Role", "name": "nexus-operator"}, "subjects": [{"kind": "User", "name": "ops"}]});
    it.fleet.controller.client.apply(&object(BINDING, "ops", binding)).await;
    prints(&it.fleet, "rollout status --as ops", &["lost"]).await;
    it.fleet.nexus("rollout undo db --to-revision 1 --as ops").success();
    it.reaches("Undone", 2).await;
    it.assert_settled_on(["one", "one"]).await;
}

#[tokio::test]
async fn a_source_that_cannot_be_compared_with_its_newest_revision_waits_for_a_promote() {
    let mut it = Staged::with_canary("eu").await;
    let backup = undone_and_lost(&mut it).await;
    restore(&mut it, &backup, &["secret.db", REVISIONS[0], "db", "careful", "a", "eu", "us"]).await;
    assert_has(&it.reaches("Halted", 2).await["message"].to_string(), &["nexus-revision.db.2", "is missing"]);
    it.fleet.nexus("rollout promote db").success();
    it.reaches("AwaitingApproval", 3).await;
    it.assert_settled_on(["bad", "one"]).await;
}

//! Each command, under each Role that `install` brings.

use super::*;

#[tokio::test]
async fn each_role_may_do_its_part_and_a_refusal_names_the_missing_right() {
    let (fleet, _running) = sharing().await;
    bind_people(&fleet).await;
    let source = &fleet.controller.client;
    for object in [careful(stage("canary", "eu", json!({}))), staged("key", "one"), mla("c", "v1", &["secret/key"])] {
        source.apply(&object).await;
    }
    fleet.nexus("wait c --timeout 80s").success();
    source.apply(&staged("key", "two")).await;
    prints(&fleet, "rollout status key", &["waits for approval"]).await;

    // The least of the three people who may, and the right that the others lack.
    let people = ["alice", "bob", "carol"];
    for (line, least, verb, resource) in [
        ("status", 0, "", ""),
        ("status secret/db -o json", 0, "", ""),
        ("shards", 0, "", ""),
        ("wait a", 0, "", ""),
        ("rollout status", 0, "", ""),
        ("rollout history key", 0, "", ""),
        ("doctor", 0, "", ""),
        ("prune --yes", 0, "", ""),
        ("resync a", 1, "patch", "machinelearningalgorithms"),
        ("resync secret/db", 1, "patch", "machinelearningalgorithms"),
        ("pause a", 1, "patch", "machinelearningalgorithms"),
        ("resume a", 1, "patch", "machinelearningalgorithms"),
        ("pause secret/db", 2, "patch", "secrets"),
        ("resume secret/db", 2, "patch", "secrets"),
        ("pause --shard eu", 2, "patch", "shards"),
        ("resume --shard eu", 2, "patch", "shards"),
        ("pause", 2, "patch", "fleets"),
        ("resume", 2, "patch", "fleets"),
        ("resync --all", 2, "patch", "fleets"),
        ("rollout promote key", 2, "patch", "rollouts"),
        ("rollout undo key", 2, "patch", "rollouts"),
        ("diff a --shard-context eu", 2, "", ""),
        ("credential eu --print", 3, "", ""),
        ("join eu --shard-context eu --wait=false", 3, "", ""),
        ("leave eu", 3, "delete", ""),
        ("install", 3, "", ""),
        ("uninstall --yes", 3, "", ""),
    ] {
        for user in &people[least.max(1) - 1..least] {
            let refused = fleet.nexus(&format!("{line} --as {user}")).expect_code(2);
            assert_has(&refused.stderr, &[verb, resource, "ask for that permission"]);
        }
        people.get(least).inspect(|user| _ = fleet.nexus(&format!("{line} --as {user}")).success());
    }
    for user in &people[..2] {
        let client = fleet.controller.plane.user(user).client();
        for path in ["secrets", "secrets/db", "secrets/nexus-revision.key.1", "configmaps"] {
            assert_eq!(get(&fleet, &client, path).await, 403, "{user}: {path}");
        }
    }
    assert_has(&fleet.nexus("pause a --as alice").stderr, &["nexus-author"]);
}

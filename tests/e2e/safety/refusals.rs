//! What does not leave though no guard says so: slips, cluster credentials, absent names and other shards' variants.

use nexus_tests::{SECRET, objects::*};
use serde_json::json;

use super::Pair;
use crate::{coordinator::support::*, sync::scene::labelled};

#[tokio::test]
async fn a_slip_changes_nothing_and_is_told_with_its_likely_spelling() {
    let mut under_science = secret("science", "x");
    under_science["metadata"]["annotations"] = json!({"science.sneaksanddata.com/export": "false"});
    let pair = Pair::with(&[
        annotated(secret("misspelt", "x"), "exprot", "false"),
        labelled(secret("label", "x"), "nexus.sneaksanddata.com/export", "false"),
        under_science,
        secret("db", "one"),
        mla("db", "v1", &["secret/db"]),
    ])
    .await;
    let (fleet, names) = (&pair.fleet, ["misspelt", "label", "science"]);
    for name in names {
        pair.put(&[mla(name, "v1", &[&format!("secret/{name}")])]).await;
        prints(fleet, &format!("status {name}"), &["eu  Failed", "us  Failed", "nexus.sneaksanddata.com/export?"])
            .await;
        assert_eq!(pair.values(name).await, ["", ""]);
    }
    can_read(fleet, "us", &["misspelt", "label", "science", "db"], &["db"]).await;

    fleet.nexus("wait db --timeout 80s").success();
    pair.put(&[annotated(mla("db", "v2", &["secret/db"]), "shard-selecter", "region=eu")]).await;
    prints(fleet, "status db", &["Failed", "did you mean nexus.sneaksanddata.com/shard-selector?"]).await;
    pair.settle().await;
    assert_eq!(fleet.shard("us").client.image_tag("db").await.unwrap(), "v1");

    fleet.kubectl.run("annotate shard us nexus.sneaksanddata.com/pasued=true").success();
    prints(fleet, "status", &["shard/us is frozen", "did you mean nexus.sneaksanddata.com/paused?"]).await;
}

#[tokio::test]
async fn a_cluster_credential_leaves_only_if_it_says_so() {
    let argo = labelled(secret("argo", "x"), "argocd.argoproj.io/secret-type", "cluster");
    let capi = labelled(secret("capi", "x"), "cluster.x-k8s.io/cluster-name", "eu");
    let pair = Pair::with(&[secret("nexus-shards", "x"), argo.clone(), capi]).await;
    let names = ["nexus-shards", "argo", "capi"];
    for name in names {
        pair.put(&[mla(name, "v1", &[&format!("secret/{name}")])]).await;
        prints(&pair.fleet, &format!("status {name}"), &["eu  Failed", "us  Failed", "export=true"]).await;
        assert_eq!(pair.values(name).await, ["", ""]);
    }
    pair.put(&[annotated(argo, "export", "true")]).await;
    pair.fleet.nexus("wait argo --timeout 80s").success();
    can_read(&pair.fleet, "us", &names, &["argo"]).await;
}

#[tokio::test]
async fn a_name_is_granted_only_while_it_exists() {
    let pair = Pair::with(&[secret("db", "one"), mla("a", "v1", &["secret/db", "secret/later?"])]).await;
    let (fleet, shard) = (&pair.fleet, as_shard(&pair.fleet, "us").await);
    fleet.nexus("wait a --timeout 80s").success();
    assert_eq!(get(fleet, &shard, "secrets/later").await, 403);
    pair.put(&[secret("later", "one")]).await;
    has_value(fleet, "us", "later", Some("one")).await;

    fleet.controller.client.delete(SECRET, "later").await;
    has_value(fleet, "us", "later", None).await;
    nexus_tests::eventually_eq("the grant to go", 403, async || get(fleet, &shard, "secrets/later").await).await;
    fleet.nexus("resync a --timeout 80s").success();
    fleet.controller.client.delete(SECRET, "db").await;
    prints(fleet, "status", &["eu, us: Secret \"db\" does not exist in the controller cluster"]).await;
}

#[tokio::test]
async fn a_variant_stays_with_its_own_shards_whatever_its_base_is_called_and_after_that_is_deleted() {
    let base = annotated(secret("tls.example.org", "base"), "variant-by", "region");
    let sources = [base, secret("tls.example.org.eu", "for eu"), secret("tls.example.org.us", "for us")];
    let pair = Pair::with(&sources).await;
    pair.put(&["eu", "us"].map(|it| mla(it, "v1", &[&format!("secret/tls.example.org.{it}")]))).await;
    let assert_apart = async || {
        prints(&pair.fleet, "status eu", &["eu  Synced", "us  Failed", "not this shard's"]).await;
        prints(&pair.fleet, "status us", &["us  Synced", "eu  Failed", "not this shard's"]).await;
        pair.settle().await;
        assert_eq!(pair.values("tls.example.org.eu").await, ["for eu", ""]);
        assert_eq!(pair.values("tls.example.org.us").await, ["", "for us"]);
        can_read(&pair.fleet, "us", &["tls.example.org.eu", "tls.example.org.us"], &["tls.example.org.us"]).await;
    };
    assert_apart().await;
    pair.put(&[mla("by-base", "v1", &["secret/tls.example.org"])]).await;
    pair.fleet.nexus("wait by-base --timeout 80s").success();
    assert_eq!(pair.values("tls.example.org").await, ["for eu", "for us"]);

    pair.fleet.controller.client.delete(SECRET, "tls.example.org").await;
    prints(&pair.fleet, "status by-base", &["eu  Failed", "us  Failed"]).await;
    assert_apart().await;
}

#[tokio::test]
async fn the_variant_to_create_is_named_whole_however_long_its_base() {
    let name = "x".repeat(200);
    let base = annotated(secret(&name, "base"), "variant-by", "region");
    let pair = Pair::with(&[base, mla("a", "v1", &[&format!("secret/{name}")])]).await;
    prints(&pair.fleet, "status a -o json", &[&format!("create Secret \\\"{name}.eu\\\"")]).await;
    let text = pair.fleet.nexus("status a").stdout;
    assert_has(&String::from_iter(text.split_whitespace()), &[&format!("createSecret\"{name}.eu\"")]);
}

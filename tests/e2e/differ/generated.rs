//! Names with a hash of the content, as Kustomize generates them.

use nexus_tests::{CONFIG_MAP, objects::*};

use crate::sync::scene::Scene;

#[tokio::test]
async fn a_copy_that_its_algorithm_replaced_costs_no_budget_and_one_that_it_dropped_does() {
    let scene = Scene::new().await;
    let _agent = scene.start_with("--delete-budget 0").await;
    scene.put(&[config_map("extra", "x")]).await;
    for number in 0..3 {
        let name = format!("settings-{number}");
        scene.put(&[config_map(&name, "x"), mla("a", "v1", &[&format!("configmap/{name}"), "configmap/extra"])]).await;
        scene.synced("a").await;
        if number > 0 {
            let old = format!("settings-{}", number - 1);
            scene.source.delete(CONFIG_MAP, &old).await;
            scene.gone(CONFIG_MAP, &old).await;
        }
    }
    scene.put(&[mla("a", "v1", &["configmap/settings-2"])]).await;
    scene.shows("extra", "Held", "delete budget").await;
}

#[tokio::test]
async fn variants_are_refused_with_the_way_to_have_them() {
    let (scene, _agent) = Scene::running().await;
    scene
        .put(&[secret("db.eu-5g7bh2kdtm", "eu"), annotated(secret("db-9c4f8mh6tk", "base"), "variant-by", "region")])
        .await;
    scene.put(&[mla("a", "v1", &["secret/db-9c4f8mh6tk"])]).await;
    scene.shows("a", "Failed", "disableNameSuffixHash: true").await;
}

//! The commands of `docs/gitops.md`, word for word.

use std::{fs, sync::Arc};

use nexus_tests::{
    CRD, ControlPlane, Fleet, NAMESPACE, SECRET, SYSTEM_NAMESPACE, eventually_eq, objects::*, scratch_dir,
    workspace_root,
};
use serde_json::json;

use crate::{
    common::{installed, product},
    coordinator::support::fleet_with,
    install::{BINDING, DEPLOYMENT, ROLE},
    manifests::{assert_same, chart, objects},
};

const RAY_JOB: nexus_tests::Kind = ("ray.io/v1", "RayJob");

/// `setup` and `removal` count the page's shell blocks from 0.
async fn follow_the_page(setup: usize, removal: usize) {
    let page = fs::read_to_string(workspace_root().join("docs/gitops.md")).unwrap();
    let blocks: Vec<_> = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert_eq!(blocks.len(), 9);
    let start = || Arc::new(ControlPlane::start().unwrap());
    let (fleet, repository) = (Fleet::new(product(), "nexus", &start(), &[("eu-1", &start())]).unwrap(), scratch_dir());
    let run = |block: usize| {
        let shell = fleet.kubectl.shell(&format!("cd {}\n{}", repository.path().display(), blocks[block])).unwrap();
        shell.env("checkout", workspace_root()).env("image", "example.org/agent").run().success()
    };
    let (source, shard) = (&fleet.controller.client, &fleet.shard("eu-1").client);
    run(0);
    fleet.controller.plane.start_controllers().unwrap();
    source.apply(&secret("mine", "one")).await;
    run(setup);
    run(3);
    let running = [fleet.coordinator().await.start(), fleet.agent("eu-1").await.start()];
    run(4);
    assert_eq!(fleet.status()["shards"][0]["labels"]["region"], "eu");
    if setup == 1 {
        for client in [source, shard] {
            client.install_crds(&[open_crd(RAY_JOB, "rayjobs")]).await;
        }
        run(8);
        source.apply(&fleet_with(&[RAY_JOB])).await;
        source.apply(&object(RAY_JOB, "train", json!({"spec": {"entrypoint": "x"}}))).await;
        fleet.nexus("wait train --timeout 80s").success();
        for client in [source, shard] {
            client.delete(CRD, "rayjobs.ray.io").await;
        }
    }
    let copies = (shard.names(MLA).await, shard.names(SECRET).await);
    assert!(copies.0.contains(&"forecast".into()) && !copies.1.is_empty(), "{copies:?}");
    let sources = (source.names(MLA).await, source.names(SECRET).await);

    drop(running);
    run(removal);
    run(7);
    assert_eq!((source.names(MLA).await, source.names(SECRET).await), sources);
    assert_eq!((shard.names(MLA).await, shard.names(SECRET).await), copies);
    for client in [source, shard] {
        eventually_eq("the CRDs", 1, async || client.names(CRD).await.len()).await;
        let kept = [client.list(CRD).await, client.list(NAMESPACE).await].concat();
        assert!(kept.iter().all(|object| object["metadata"]["deletionTimestamp"].is_null()));
        assert_eq!(client.namespace(SYSTEM_NAMESPACE).names(SECRET).await, [""; 0]);
        for client in [client.clone(), client.namespace(SYSTEM_NAMESPACE)] {
            for kind in [ROLE, BINDING, DEPLOYMENT, LEASE, ("v1", "ServiceAccount")] {
                eventually_eq(kind.1, [""; 0], async || client.names(kind).await).await;
            }
        }
    }
}

#[tokio::test]
async fn with_kustomize_the_page_leads_from_empty_clusters_to_synced_and_back() {
    follow_the_page(1, 5).await;
}

#[tokio::test]
async fn with_helm_the_page_leads_from_empty_clusters_to_synced_and_back() {
    follow_the_page(2, 6).await;
}

#[test]
fn an_overlay_that_names_its_shard_once_gives_what_the_chart_gives() {
    let (fleet, folder) = (installed(), scratch_dir());
    let bases =
        format!("{}{}/manifests", "../".repeat(folder.path().components().count() - 1), workspace_root().display());
    for (name, role, access) in
        [("eu.1", "member", "Referenced"), ("123", "member", "Namespace"), ("no", "shard", "Referenced")]
    {
        let overlay = json!({
            "resources": [format!("{bases}/{role}")],
            "components": Vec::from_iter((access == "Namespace").then(|| format!("{bases}/member/whole-namespace"))),
            "transformers": [format!("{bases}/{role}/named")],
            "labels": [{"pairs": {"nexus.sneaksanddata.com/shard": name}}],
            "images": [{"name": "nexus-agent", "newName": "example.org/agent", "newTag": "v9"}],
        });
        fs::write(folder.path().join("kustomization.yaml"), overlay.to_string()).unwrap();
        let built = objects(fleet.kubectl.command("kustomize").arg(folder.path()).run());
        let mut expected = chart(role, &json!({"shard": {"name": name, "access": access}}));
        expected.values_mut().for_each(|it| it["metadata"]["labels"]["nexus.sneaksanddata.com/shard"] = json!(name));
        assert_same(&built, &expected);
    }
}

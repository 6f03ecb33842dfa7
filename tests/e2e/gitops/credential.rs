//! Issuing a credential: it is tried first, and printed only on request.

use std::fs;

use nexus_tests::{Relay, SECRET, SYSTEM_NAMESPACE, eventually, objects::*, scratch_dir};
use serde_json::Value;

use crate::{
    common::installed,
    install::ROLE,
    join::{as_agent, credential, listing_secrets_gets},
};

#[tokio::test]
async fn a_credential_that_fails_is_never_stored_and_replaces_none() {
    let (fleet, folder) = (installed(), scratch_dir());
    let (plane, source) = (&fleet.controller.plane, &fleet.controller.client);
    let gateway = Relay::start(plane).unwrap();
    let file = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let gateways_ca = file("gateway", &gateway.rotate_ca().unwrap());
    gateway.answer_if(401, |request| request.has_service_account_token);
    let own_ca = file("own", &format!("\u{feff}our CA\r\n{}", plane.admin().ca_pem.replace('\n', "\r\n")));
    let join = |flags: &str| {
        let through = format!("--server {} --certificate-authority {gateways_ca}", gateway.url());
        fleet.nexus(&format!("join eu --shard-context eu --wait=false {through} {flags}"))
    };
    let roles = source.names(ROLE).await;
    assert!(join("").expect_code(1).stderr.contains("(401). A gateway"));
    assert_eq!((source.names(SHARD).await.len(), source.names(ROLE).await), (0, roles));
    let direct = format!("--controller-url {}", plane.url());
    assert!(join(&direct).expect_code(1).stderr.contains("did not issue it"));
    assert!(join(&format!("--controller-ca {}", file("empty", ""))).expect_code(2).stderr.contains("holds no BEGIN"));
    assert_eq!(credential(&fleet, "eu").await, Value::Null);

    join(&format!("{direct} --controller-ca {own_ca} --access namespace")).success();
    let first = credential(&fleet, "eu").await;
    join("").success();
    let good = credential(&fleet, "eu").await;
    assert!(good["clusters"] == first["clusters"] && good["users"] != first["users"]);

    let (closed, elsewhere) = (Relay::start(plane).unwrap(), fleet.shard("eu").plane.admin());
    closed.cut();
    let carol = plane.user("carol").kubeconfig();
    for (flags, complaint) in [
        (format!("--controller-url {}", gateway.url()), "(401)"),
        (format!("--controller-url {} --controller-ca {}", elsewhere.server, file("eu", &elsewhere.ca_pem)), "(401)"),
        (format!("--controller-url {}", closed.url()), "pass --untried"),
        (format!("--subject User:bob --agent-kubeconfig {}", carol.path().display()), "carol"),
    ] {
        let refused = join(&flags).expect_code(1);
        assert!(refused.stderr.contains(complaint), "{refused}");
        assert_eq!(credential(&fleet, "eu").await, good);
    }
    listing_secrets_gets(&fleet, &as_agent(&fleet, "eu").await, 200).await;
    join(&format!("--controller-url {} --untried", closed.url())).success();
    assert_eq!(credential(&fleet, "eu").await["clusters"][0]["cluster"]["server"], closed.url());
}

#[tokio::test]
async fn a_printed_credential_works_and_putting_it_back_does_not_undo_a_renewal() {
    let fleet = installed();
    assert!(fleet.nexus("credential eu --print").expect_code(1).stdout.is_empty());
    fleet.join("eu", "--access namespace");
    assert!(fleet.nexus("credential eu").expect_code(2).stderr.contains("--print"));
    fleet.nexus("credential eu --shard-context controller").expect_code(2);
    let sealed: Value = serde_saphyr::from_str(&fleet.nexus("credential eu --print").success().stdout).unwrap();
    let (system, name) =
        (fleet.shard("eu").client.namespace(SYSTEM_NAMESPACE), sealed["metadata"]["name"].as_str().unwrap());
    system.apply(&sealed).await;
    let agent = fleet.agent("eu").await.flags("--renew-token-after 2s").start();
    let is_renewed =
        async || (system.get(SECRET, name).await.unwrap()["data"] != sealed["data"]).then_some(()).ok_or(());
    eventually("a renewal", is_renewed).await;

    // As the first token is once it has run out: the same claims, and refused.
    let mut stale = sealed.clone();
    let text = decoded(&sealed["data"]["kubeconfig"]);
    let signature = text.rsplit('.').next().unwrap().split('"').next().unwrap();
    stale["data"] = secret("", &text.replace(signature, "AAAA"))["data"].take();
    stale["data"]["kubeconfig"] = stale["data"].as_object_mut().unwrap().remove("value").unwrap();
    system.apply(&stale).await;
    let is_renewed =
        async || (system.get(SECRET, name).await.unwrap()["data"] != stale["data"]).then_some(()).ok_or(());
    eventually("another renewal", is_renewed).await;
    listing_secrets_gets(&fleet, &as_agent(&fleet, "eu").await, 200).await;
    agent.says(200, "syncing").await;
}

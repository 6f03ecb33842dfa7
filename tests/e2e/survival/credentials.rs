//! Every way into the controller cluster works, and goes on working when it is rotated.

use std::{fs, path::PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use nexus_tests::{Fleet, Relay, Running, eventually, scratch_dir};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    linked::{Linked, Side, arrives, assert_json_lines, logs, publish, stored_kubeconfig},
    proxy,
};
use crate::common::installed;

/// The shard `eu`, which `alice` and `bob` may act for, and a folder with its kubeconfig.
struct Setup {
    fleet: Fleet,
    folder: TempDir,
}

impl Setup {
    fn new() -> Self {
        let setup = Self { fleet: installed(), folder: scratch_dir() };
        setup.fleet.join("eu", "--access namespace --subject User:alice --subject User:bob");
        setup.write("ca", &setup.fleet.controller.plane.admin().ca_pem);
        setup
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let (draft, path) = (self.folder.path().join("draft"), self.folder.path().join(name));
        fs::write(&draft, text).and_then(|()| fs::rename(&draft, &path)).unwrap();
        path
    }

    fn token(&self, user: &str) -> String {
        self.fleet.controller.plane.user(user).token
    }

    fn kubeconfig(&self, mut cluster: Value, user: Value) -> String {
        for (field, default) in [("server", self.fleet.controller.plane.url()), ("certificate-authority", "ca")] {
            cluster.as_object_mut().unwrap().entry(field).or_insert(json!(default));
        }
        let context = json!({"name": "c", "context": {"cluster": "c", "user": "u"}});
        let (clusters, users) = (json!([{"name": "c", "cluster": cluster}]), json!([{"name": "u", "user": user}]));
        format!("{:#}", json!({"current-context": "c", "contexts": [context], "clusters": clusters, "users": users}))
    }

    async fn start(&self, cluster: Value, user: Value) -> Running {
        let file = self.write("kubeconfig", &self.kubeconfig(cluster, user));
        self.fleet.agent("eu").await.controller_kubeconfig(&file).flags("--log-format json --log-level trace").start()
    }

    /// Waits for a new request by `user`, and then for a change to arrive.
    async fn syncs_as(&self, user: &str) {
        let audit = self.fleet.controller.plane.audit();
        let mark = audit.mark();
        eventually(&format!("a request by {user}"), async || {
            publish(&self.fleet, &fastrand::u64(..).to_string()).await;
            audit.since(mark).namespace(&self.fleet.namespace).user(user).first().map(drop).ok_or(())
        })
        .await;
        let version = fastrand::u64(..).to_string();
        publish(&self.fleet, &version).await;
        arrives(&self.fleet, "eu", &version).await;
    }
}

#[tokio::test]
async fn a_token_file_and_a_ca_are_read_again_when_they_are_rotated() {
    let setup = Setup::new();
    let relay = Relay::start(&setup.fleet.controller.plane).unwrap();
    setup.write("token", "not-yet-valid\n");
    let agent = setup.start(json!({"server": relay.url()}), json!({"tokenFile": "token"})).await;
    agent.says(503, "401").await;
    setup.write("token", &format!("{}\n", setup.token("alice")));
    setup.syncs_as("alice").await;

    let ca = relay.rotate_ca().unwrap();
    agent.says(503, "certificate").await;
    setup.write("ca", &ca);
    setup.write("token", &format!("{}\r\n", setup.token("bob")));
    setup.syncs_as("bob").await;
    assert!(!agent.log().contains(&setup.token("alice")));
}

#[tokio::test]
async fn a_client_certificate_is_read_again_while_the_old_one_still_works() {
    let setup = Setup::new();
    let issue = |user| {
        let (certificate, key) = setup.fleet.controller.plane.client_certificate(user).unwrap();
        setup.write("certificate", &certificate);
        setup.write("key", &key);
    };
    issue("alice");
    let _agent = setup.start(json!({}), json!({"client-certificate": "certificate", "client-key": "key"})).await;
    setup.syncs_as("alice").await;
    issue("bob");
    setup.syncs_as("bob").await;
}

#[tokio::test]
async fn an_exec_plugin_is_run_again_when_its_certificate_or_token_expires() {
    let setup = Setup::new();
    let offer = |mut status: Value| {
        status["expirationTimestamp"] = json!(Timestamp::now() + SignedDuration::from_secs(3));
        let credential =
            json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        setup.write("credential", &credential.to_string())
    };
    let certificate = |user| {
        let (certificate, key) = setup.fleet.controller.plane.client_certificate(user).unwrap();
        json!({"clientCertificateData": certificate, "clientKeyData": key})
    };
    let (credential, exit) = (offer(certificate("alice")), setup.write("exit", "1"));
    let script = r#"cat "$1"; echo 'chatter of the plugin' >&2; exit "$(cat "$2")""#;
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "sh",
        "args": ["-c", script, "plugin", credential, exit],
        "interactiveMode": "IfAvailable",
    });
    let agent = setup.start(json!({}), json!({"exec": exec})).await;
    agent.says(503, "credential plugin failed (exit status: 1) chatter of the plugin").await;
    setup.write("exit", "0");
    setup.syncs_as("alice").await;
    offer(certificate("bob"));
    setup.syncs_as("bob").await;
    for user in ["alice", "bob"] {
        offer(json!({"token": setup.token(user)}));
        setup.syncs_as(user).await;
    }
    let log = agent.log();
    assert!(!log.contains("PRIVATE KEY") && !log.contains(&setup.token("alice")));
    assert_json_lines(&log);
}

#[tokio::test]
async fn the_controller_cluster_is_reached_through_a_proxy_whose_password_is_never_shown() {
    let setup = Setup::new();
    let plane = &setup.fleet.controller.plane;
    let (proxy, closed) = (proxy::start(plane.url(), "agent:right-password"), Relay::start(plane).unwrap());
    closed.cut();
    let cluster = |password| json!({"server": closed.url(), "proxy-url": format!("http://agent:{password}@{proxy}")});
    let user = json!({"token": setup.token("alice")});
    let agent = setup.start(cluster("wrong-password"), user.clone()).await;
    agent.says(503, "proxy").await;
    setup.write("kubeconfig", &setup.kubeconfig(cluster("right-password"), user));
    setup.syncs_as("alice").await;
    assert!(!agent.log().contains("-password"), "{}", agent.log());
}

#[tokio::test]
async fn a_renewed_token_is_stored_and_a_restarted_pod_uses_it() {
    let linked = Linked::join(installed()).await;
    let (fleet, relay) = (&linked.fleet, linked.relay(Side::Controller));
    let token = async || stored_kubeconfig(fleet).await["users"][0]["user"]["token"].as_str().unwrap().to_owned();
    let first = token().await;
    relay.answer_if(503, |request| request.path.ends_with("/token"));
    let mut agent = linked.pod.clone().flags("--renew-token-after 2s --log-level trace").start();
    logs(&agent, "cannot renew the token").await;
    linked.caught_up(&agent, "first").await;
    relay.pass();
    logs(&agent, "renewed the token").await;
    assert!(agent.metric("nexus_credential_expiry_timestamp_seconds").await > Timestamp::now().as_second() as f64);
    assert_eq!(agent.terminate().code(), Some(0));
    let renewed = token().await;
    assert_ne!(renewed, first);
    assert!(!agent.log().contains(&first) && !agent.log().contains(&renewed));

    // The kubelet is slow to update a mounted Secret, so the file may hold a token that has run out.
    let lagging = fleet.controller.plane.admin().server(relay.url()).token("expired").kubeconfig();
    let restarted = linked.pod.clone().env("NEXUS_CONTROLLER_KUBECONFIG", &lagging).start();
    publish(fleet, "after-restart").await;
    linked.caught_up(&restarted, "after-restart").await;
}

#[tokio::test]
async fn a_broken_kubeconfig_is_explained_without_quoting_its_secrets() {
    const SECRET: &str = "hunter2hunter2";
    let setup = Setup::new();
    let pod = setup.fleet.agent("eu").await;
    let with_user = |user| setup.kubeconfig(json!({}), user);
    let with_cluster = |cluster| setup.kubeconfig(cluster, json!({"token": SECRET}));
    let unreadable = [
        (format!("users:\n- name: u\n  user: {{token: {SECRET}\nclusters: ["), "at line"),
        (SECRET.to_owned(), "not a valid kubeconfig"),
        (String::new(), "no cluster is configured"),
        (with_user(json!(SECRET)), "not a valid kubeconfig"),
        (with_user(json!({"tokenFile": "absent"})), "cannot read the token file"),
        (with_cluster(json!({"certificate-authority": "absent"})), "absent"),
        (with_cluster(json!({"server": format!("https://u:{SECRET}@127.0.0.1 x")})), "url"),
    ];
    for (text, words) in unreadable {
        let mut agent = pod.clone().controller_kubeconfig(&setup.write("kubeconfig", &text)).start();
        assert_eq!(agent.wait().code(), Some(2), "{text}");
        let log = agent.log();
        assert!(log.contains("--controller-kubeconfig") && log.contains(words) && !log.contains(SECRET), "{log}");
    }

    let garbage = BASE64_STANDARD.encode(SECRET);
    let unusable = [
        (with_user(json!({"token": format!("{SECRET}\n{SECRET}")})), "line break"),
        (with_user(json!({"token": format!("{SECRET}é")})), "not printable ASCII"),
        (with_user(json!({"client-certificate-data": garbage, "client-key-data": garbage})), "cannot be used"),
        (with_user(json!({"exec": {"command": "absent-plugin", "args": [SECRET]}})), "install it"),
        (with_user(json!({"exec": {"command": "echo", "args": [SECRET]}})), "did not print an ExecCredential"),
        (with_cluster(json!({"proxy-url": format!("ftp://u:{SECRET}@127.0.0.1")})), "must start with http"),
    ];
    for (text, words) in unusable {
        let agent = pod.clone().controller_kubeconfig(&setup.write("kubeconfig", &text)).start();
        agent.says(503, words).await;
        let log = agent.log();
        assert!(![SECRET, &garbage, "panicked"].iter().any(|word| log.contains(word)), "{log}");
    }
}

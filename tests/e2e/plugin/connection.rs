//! kubectl's connection flags, its `KUBECONFIG` rules, and tab completion.

use std::{fs, os::unix::fs::PermissionsExt};

use nexus_tests::{objects::*, scratch_dir};
use serde_json::json;

use crate::{common::installed, coordinator::support::*};

#[tokio::test]
async fn flags_and_files_choose_the_cluster_as_they_do_in_kubectl() {
    let fleet = installed();
    fleet.controller.client.apply(&mla("forecast", "v1", &[])).await;
    let (admin, folder, namespace) = (fleet.controller.plane.admin(), scratch_dir(), &fleet.namespace);
    let file = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let (ca, empty, all) = (file("ca.pem", &admin.ca_pem), file("empty", ""), fleet.kubeconfig.path().display());
    file("token", &format!("{}\n", admin.token));
    let (server, token) = (&admin.server, &admin.token);
    let clusters = format!(
        "\u{feff}clusters:\r\n- name: c\r\n  cluster:\r\n    server: {server}\r\n    certificate-authority: ca.pem\r\nusers: null\r\n"
    );
    let clusters = file("clusters", &clusters);
    let context = json!({"name": "c", "context": {"cluster": "c", "user": "u", "namespace": namespace}});
    let users = json!({"current-context": "c", "contexts": [context], "users": [{"name": "u", "user": {"tokenFile": "token"}}]});
    let users = file("users.json", &users.to_string());
    let elsewhere = file("elsewhere", "current-context: eu\n");
    let direct = format!("--server {server} --token {token} -n {namespace}");

    for (files, flags, works) in [
        (format!("{empty}:{empty}.missing::{clusters}:{users}:{elsewhere}:{all}"), String::new(), true),
        (format!("{elsewhere}:{all}"), String::new(), false),
        (format!("{elsewhere}:{all}"), "--context controller --request-timeout 30".into(), true),
        (format!("{elsewhere}:{all}"), "--cluster controller --user controller".into(), true),
        (elsewhere.clone(), format!("--kubeconfig {all}"), true),
        (all.to_string(), format!("--kubeconfig {empty}.missing"), false),
        (
            all.to_string(),
            "--context= --cluster= --user= --server= --token= --as= --certificate-authority=".into(),
            true,
        ),
        (all.to_string(), "--token wrong".into(), false),
        (all.to_string(), "--as alice".into(), false),
        (all.to_string(), "--as alice --as-group system:masters".into(), true),
        (all.to_string(), "--as-group nobody".into(), false),
        (all.to_string(), "--tls-server-name other.example".into(), false),
        (empty.clone(), format!("{direct} --certificate-authority {ca}"), true),
        (empty.clone(), format!("{direct} --insecure-skip-tls-verify"), true),
        (empty.clone(), direct.clone(), false),
    ] {
        let run = |line: &str| fleet.kubectl.command(&format!("{line} {flags}")).env("KUBECONFIG", &files).run();
        let (kubectl, plugin) = (run("get mla/forecast"), run("nexus status forecast"));
        assert_eq!(
            (kubectl.code == 0, plugin.code),
            (works, if works { 0 } else { 2 }),
            "{files} {flags}\n{kubectl}\n{plugin}"
        );
        assert!(works || plugin.stderr.lines().count() == 1, "{plugin}");
    }
}

#[tokio::test]
async fn kubectl_completes_commands_flags_names_and_shards() {
    let fleet = installed();
    fleet.join("eu", "");
    fleet.controller.client.apply(&mla("forecast", "v1", &["secret/db"])).await;
    let folder = scratch_dir();
    let helper = folder.path().join("kubectl_complete-nexus");
    fs::write(&helper, fleet.nexus("completion").success().stdout).unwrap();
    fs::set_permissions(&helper, fs::Permissions::from_mode(0o755)).unwrap();
    let path = std::env::join_paths([
        folder.path(),
        fleet.product.plugin.parent().unwrap(),
        "/bin".as_ref(),
        "/usr/bin".as_ref(),
    ]);
    let complete = |line: &str| {
        let command = fleet.kubectl.command("__complete nexus").args(line.split(' '));
        let output = command.env("PATH", path.as_ref().unwrap()).run().success().stdout;
        output.lines().map(|line| line.split('\t').next().unwrap()).collect::<Vec<_>>().join(" ")
    };
    for (line, expected) in [
        ("res", "resync resume :4"),
        ("status ", "secret/db forecast :4"),
        ("pause fo", "forecast :4"),
        ("wait mla/", "mla/forecast :4"),
        ("status --shard ", "eu :4"),
        ("leave ", "eu :4"),
        ("status --sh", "--shard --shard-selector :4"),
        ("status -o ", "wide name json yaml :4"),
        ("diff --shard-context u", "us :4"),
        ("status -n default ", ":4"),
        ("status --kubeconfig ", ":0"),
    ] {
        let sorted = |words: &str| words.split(' ').map(str::to_owned).collect::<std::collections::BTreeSet<_>>();
        // Completion gives up on a slow cluster.
        nexus_tests::eventually_eq(line, sorted(expected), async || sorted(&complete(line))).await;
    }
    assert_has(&complete(""), &["status", "doctor"]);
}

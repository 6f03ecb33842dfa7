//! A planted Secret value, and its encodings and hashes, appear nowhere but in the Secret.

use base64::prelude::{BASE64_STANDARD, Engine};
use nexus_tests::{Fleet, SECRET, eventually, eventually_eq, objects::*};
use ring::digest::{SHA256, digest};
use serde_json::json;

use super::linked::{assert_json_lines, logs};
use crate::common::installed;

const VALUES: [&str; 3] = ["planted-first-7f3a9c", "planted-second-b81d2e", "planted-drift-40c6aa"];

/// The start of a hash is enough to give a value away.
fn disguises(value: &str) -> Vec<String> {
    let spellings = [value.to_owned(), BASE64_STANDARD.encode(value)];
    let hashes = spellings.iter().flat_map(|spelling| {
        let hash = digest(&SHA256, spelling.as_bytes());
        let start = &hash.as_ref()[..6];
        [start.iter().map(|byte| format!("{byte:02x}")).collect(), BASE64_STANDARD.encode(start)]
    });
    hashes.chain(spellings.clone()).collect()
}

/// With kubectl, which repeats the value in the last-applied annotation.
fn plant(fleet: &Fleet, name: &str, value: &str) {
    let secret = object(SECRET, name, json!({"stringData": {"value": value}}));
    fleet.kubectl.command("apply -f -").stdin(&secret.to_string()).run().success();
}

/// Makes the shard refuse the Secret `denied`, quoting it.
async fn deny_with_an_echo(fleet: &Fleet) {
    let (shard, name) = (&fleet.shard("eu").client, format!("echo-{}", fleet.namespace));
    let group = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": fleet.namespace}});
    let policy = json!({"spec": {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{
            "expression": "!object.metadata.name.startsWith('denied')",
            "messageExpression": "'too weak: ' + string(object.data.value)",
        }],
    }});
    shard.apply(&object((group, "ValidatingAdmissionPolicy"), &name, policy)).await;
    let binding = json!({"spec": {"policyName": name, "validationActions": ["Deny"]}});
    shard.apply(&object((group, "ValidatingAdmissionPolicyBinding"), &name, binding)).await;
    eventually("the policy to echo", async || {
        match shard.try_apply(&secret(&format!("denied-{}", fastrand::u32(..)), "probe")).await {
            Err(error) if error.to_string().contains(&BASE64_STANDARD.encode("probe")) => Ok(()),
            other => Err(other),
        }
    })
    .await;
}

#[tokio::test]
async fn a_secret_value_shows_in_no_log_object_metric_or_output() {
    let fleet = installed();
    fleet.join("eu", "");
    fleet.join("us", "--access namespace");
    deny_with_an_echo(&fleet).await;
    let processes = [
        fleet.coordinator().await.flags("--log-level trace --log-format json").start(),
        fleet.agent("eu").await.flags("--log-level trace --log-format json").start(),
        fleet.agent("us").await.flags("--log-level trace").start(),
    ];
    let (source, eu) = (&fleet.controller.client, &fleet.shard("eu").client);
    for name in ["db", "denied"] {
        plant(&fleet, name, VALUES[0]);
        source.apply(&mla(&format!("uses-{name}"), "v1", &[&format!("secret/{name}")])).await;
    }
    fleet.reaches("uses-db", "Synced").await;
    let refused = fleet.reaches("uses-denied", "Failed").await;
    assert!(refused.to_string().contains("ValidatingAdmissionPolicy"), "{refused}");
    plant(&fleet, "db", VALUES[1]);
    let rotated =
        async || eventually_eq("the copy", Some(VALUES[1].into()), async || eu.secret_value("db").await).await;
    rotated().await;
    eu.apply(&secret("db", VALUES[2])).await;
    rotated().await;
    logs(&processes[1], "TRACE").await;
    eventually("an event about the refusal", async || {
        let events = json!(source.list(("v1", "Event")).await).to_string();
        if events.contains("ValidatingAdmissionPolicy") { Ok(()) } else { Err(events) }
    })
    .await;
    fleet.nexus("pause uses-db").success();
    eu.apply(&secret("db", VALUES[2])).await;

    let mut places = Vec::new();
    for line in [
        "status -o wide",
        "status -o yaml",
        "status uses-denied",
        "status secret/db secret/denied -o json",
        "diff --shard-context eu",
        "doctor --shard-context eu",
        "resync uses-denied",
        "wait --all --timeout 1s",
        "pause secret/db",
    ] {
        let output = fleet.nexus(line);
        assert!(output.code < 2, "{line}: {output}");
        places.push((line.to_owned(), output.to_string()));
    }
    let index = (REPORT.0, "DependencyIndex");
    for kind in [REPORT, LEASE, SHARD, MLA, index, ("v1", "Event")] {
        let objects = source.list(kind).await;
        assert!(!objects.is_empty(), "{kind:?}");
        places.push((format!("{kind:?}"), json!(objects).to_string()));
    }
    for shard in &fleet.shards {
        for kind in [SECRET, MLA, LEASE, ("v1", "Event")] {
            let metadata = shard.client.list(kind).await.into_iter().map(|mut copy| {
                copy["data"].take();
                copy
            });
            places.push((format!("{kind:?} in {}", shard.name), json!(metadata.collect::<Vec<_>>()).to_string()));
        }
    }
    for process in &processes {
        places.push(("a log".into(), process.log()));
        for path in ["/metrics", "/readyz"] {
            places.push((path.into(), process.http(path).await.unwrap().1));
        }
    }
    for disguise in VALUES.into_iter().flat_map(disguises) {
        for (place, text) in &places {
            assert!(!text.contains(&disguise), "{place} shows {disguise}:\n{text}");
        }
    }
    processes[..2].iter().for_each(|process| assert_json_lines(&process.log()));
    assert!(!processes[2].log().contains("http.url"), "the HTTP stack, which can quote bodies, logs too");
}

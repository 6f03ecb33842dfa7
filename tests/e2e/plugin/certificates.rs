//! Certificates, exec plugins and proxies that kubectl connects with.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use nexus_tests::{Fleet, Output, Relay, scratch_dir};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::{common::installed, survival::proxy};

/// How kubectl and the plugin fare. Both act as a user who may do nothing, so a 403 means that they got through.
pub fn attempt(fleet: &Fleet, mut cluster: Value, user: Value, variables: &[(&str, &str)]) -> [Output; 2] {
    let (admin, folder) = (fleet.controller.plane.admin(), scratch_dir());
    for (field, default) in
        [("server", admin.server), ("certificate-authority-data", BASE64_STANDARD.encode(admin.ca_pem))]
    {
        cluster.as_object_mut().unwrap().entry(field).or_insert(json!(default));
    }
    let file = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    });
    fs::write(folder.path().join("config"), file.to_string()).unwrap();
    ["get --raw /api/v1/secrets", "nexus status"].map(|line| {
        let command = fleet.kubectl.command(line).env("KUBECONFIG", folder.path().join("config"));
        variables.iter().fold(command, |command, (name, value)| command.env(name, value)).run()
    })
}

#[track_caller]
fn assert_both_connect(outputs: &[Output; 2]) {
    outputs.iter().for_each(|output| assert!(output.stderr.contains("User \"carol\" cannot"), "{output}"));
}

#[test]
fn a_client_certificate_works_in_version_1_wrapped_and_among_other_sections() {
    let fleet = installed();
    let plane = &fleet.controller.plane;
    let (certificate, key) = plane.client_certificate("carol").unwrap();
    let wrapped = |text: &str| {
        BASE64_STANDARD
            .encode(text)
            .as_bytes()
            .chunks(60)
            .map(|line| format!("{}\n", str::from_utf8(line).unwrap()))
            .collect::<String>()
    };
    let with = |certificate: &str, key: &str| {
        let user = json!({"client-certificate-data": wrapped(certificate), "client-key-data": wrapped(key)});
        attempt(&fleet, json!({"certificate-authority-data": wrapped(&plane.admin().ca_pem)}), user, &[])
    };
    assert_both_connect(&with(&plane.as_version_1(&certificate).unwrap(), &key));
    let parameters = "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n";
    assert_both_connect(&with(&certificate, &format!("{parameters}{key}")));
    let [_, mismatched] = with(&certificate, &plane.client_certificate("carol").unwrap().1);
    assert!(mismatched.stderr.contains("does not belong to"), "{mismatched}");
}

#[test]
fn a_pinned_certificate_is_trusted_for_its_name_dates_and_purpose_only() {
    let fleet = installed();
    let relay = Relay::start(&fleet.controller.plane).unwrap();
    let params = |name: &str, is_ca| {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
        params
    };
    let issuer = CertifiedIssuer::self_signed(params("issuer", true), KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let issued = |params: CertificateParams| params.signed_by(&key, &issuer).unwrap();
    let (mut expired, mut for_clients) = (params("127.0.0.1", true), params("127.0.0.1", true));
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    for_clients.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    let sibling = issued(params("127.0.0.1", false)).pem();
    // What is served, what is trusted if not that, whether kubectl connects, and our complaint.
    for (served, trusted, kubectl_connects, complaint) in [
        (issued(params("127.0.0.1", false)), None, true, None),
        (params("127.0.0.1", true).self_signed(&key).unwrap(), None, true, None),
        (issued(params("127.0.0.1", true)), Some(issuer.pem()), true, Some("put that very certificate in")),
        (issued(params("127.0.0.1", false)), Some(sibling), false, Some("did not issue it")),
        (issued(params("other.example", false)), None, false, Some("tls-server-name")),
        (issued(expired), None, false, Some("renew it")),
        (issued(for_clients), None, false, Some("InvalidPurpose")),
    ] {
        relay.serve_as(&[&served], &key).unwrap();
        let trusted = BASE64_STANDARD.encode(trusted.unwrap_or(served.pem()));
        let cluster = json!({"server": relay.url(), "certificate-authority-data": trusted});
        let [kubectl, plugin] =
            attempt(&fleet, cluster, json!({"token": fleet.controller.plane.user("carol").token}), &[]);
        assert_eq!(kubectl.stderr.contains("carol"), kubectl_connects, "{kubectl}");
        assert!(plugin.stderr.contains(complaint.unwrap_or("carol")), "{complaint:?}: {plugin}");
    }
}

#[test]
fn an_exec_plugin_runs_once_and_its_prompt_is_seen() {
    let fleet = installed();
    let status = json!({"token": fleet.controller.plane.user("carol").token});
    let answer = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    let script = r#"echo "open the browser: $KUBERNETES_EXEC_INFO" >&2; echo "$0""#;
    for mode in ["Never", "IfAvailable"] {
        let args = json!(["-c", script, answer.to_string()]);
        let exec = json!({"apiVersion": answer["apiVersion"], "command": "sh", "args": args, "interactiveMode": mode, "provideClusterInfo": true});
        let outputs = attempt(&fleet, json!({}), json!({"exec": exec}), &[]);
        assert_both_connect(&outputs);
        for Output { stderr, .. } in outputs {
            assert_eq!(stderr.matches("open the browser").count(), 1, "{stderr}");
            assert!(
                stderr.contains(fleet.controller.plane.url()) && stderr.contains(r#""interactive":false"#),
                "{stderr}"
            );
        }
    }
}

#[test]
fn proxy_variables_count_as_they_do_in_kubectl() {
    let fleet = installed();
    let plane = &fleet.controller.plane;
    let (proxy, user) = (proxy::start(plane.url(), "me:p@ss"), json!({"token": plane.user("carol").token}));
    // Only the proxy is ever asked for this name.
    let behind = json!({"server": "https://controller.invalid", "tls-server-name": "localhost"});
    let url = format!("me:p%40ss@{proxy}");
    assert_both_connect(&attempt(
        &fleet,
        behind,
        user.clone(),
        &[("https_proxy", &url), ("NO_PROXY", "10.0.0.0/8,.example,")],
    ));
    let refusing = format!("http://{proxy}");
    assert_both_connect(&attempt(&fleet, json!({}), user, &[("HTTPS_PROXY", &refusing)]));
}

//! Where kubectl keeps its credential to itself, so does the plugin.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::mpsc,
    thread,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use nexus_tests::{Relay, scratch_dir};
use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, date_time_ymd,
};
use serde_json::json;

use super::certificates::attempt;
use crate::common::installed;

/// A server without TLS that answers 401. Returns its URL, and the head of each request.
fn plain_server() -> (String, mpsc::Receiver<String>) {
    let (listener, (heads, received)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let _ = heads.send(head.collect::<Vec<_>>().join("\n").to_lowercase());
            let _ = client.write_all(b"HTTP/1.1 401 Unauthorized\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
        }
    });
    (url, received)
}

#[test]
fn no_credential_goes_to_a_server_without_tls() {
    let (fleet, (url, heads)) = (installed(), plain_server());
    let version = "client.authentication.k8s.io/v1";
    let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "hunter2"}});
    let exec =
        json!({"apiVersion": version, "command": "echo", "args": [answer.to_string()], "interactiveMode": "Never"});
    for mut user in [json!({"token": "hunter2"}), json!({"username": "me", "password": "p"}), json!({"exec": exec})] {
        user["as"] = json!("carol");
        let [_, plugin] = attempt(&fleet, json!({"server": url}), user, &[]);
        let heads: Vec<_> = heads.try_iter().filter(|head| !head.is_empty()).collect();
        for agent in ["user-agent: kubectl/", "user-agent: kubectl-nexus/"] {
            assert!(heads.iter().any(|head| head.contains(agent)), "{agent} {heads:?}");
        }
        for head in heads {
            assert!(!head.contains("authorization") && head.contains("impersonate-user: carol"), "{head}");
        }
        assert!(plugin.stderr.contains("no credential is sent") && plugin.stderr.contains("https://"), "{plugin}");
    }
    let mistyped = fleet.controller.plane.url().replace("https", "http");
    let [_, plugin] = attempt(&fleet, json!({"server": mistyped}), json!({"token": "hunter2"}), &[]);
    assert!(plugin.stderr.contains("use an https:// address"), "{plugin}");
}

#[test]
fn an_agent_is_given_no_credential_that_it_would_refuse_to_use() {
    let (fleet, folder) = (installed(), scratch_dir());
    let mut proxy = fleet.kubectl.command("proxy --port 0").spawn();
    let address = nexus_tests::block_on(nexus_tests::eventually("kubectl proxy to listen", async || {
        proxy.stdout().strip_suffix('\n').and_then(|line| Some(line.rsplit(' ').next()?.to_owned())).ok_or(proxy.log())
    }));
    let join = |flags: &str| fleet.nexus(&format!("join eu --shard-context eu --wait=false {flags}"));
    let proxied = format!("--server http://{address}");
    let refused = join(&proxied).expect_code(2);
    assert!(refused.stderr.contains("--controller-url") && refused.stdout.is_empty(), "{refused}");
    join(&format!("{proxied} --controller-url {}", fleet.controller.plane.url())).success();
    fleet.nexus(&format!("shards eu {proxied}")).success();
    proxy.kill();

    let (bob, path) = (fleet.controller.plane.user("bob").kubeconfig(), folder.path().join("both"));
    let mut file: serde_json::Value = serde_saphyr::from_str(&fs::read_to_string(bob.path()).unwrap()).unwrap();
    file["clusters"][0]["cluster"]["insecure-skip-tls-verify"] = json!(true);
    fs::write(&path, file.to_string()).unwrap();
    let refused = join(&format!("--subject User:bob --agent-kubeconfig {}", path.display())).expect_code(2);
    assert!(refused.stderr.contains("insecure-skip-tls-verify") && refused.stdout.is_empty(), "{refused}");
}

#[test]
fn a_kubeconfig_that_contradicts_itself_is_refused() {
    let (fleet, folder) = (installed(), scratch_dir());
    let plane = &fleet.controller.plane;
    let (relay, token) = (Relay::start(plane).unwrap(), plane.user("carol").token);
    let file = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let (ca, (certificate, key)) = (file("ca", &plane.admin().ca_pem), plane.client_certificate("carol").unwrap());
    let with_certificate = |field: &str, text: &str| {
        let [certificate, key] = [&certificate, &key].map(|pem| BASE64_STANDARD.encode(pem));
        json!({"token": token, "client-certificate-data": certificate, "client-key-data": key, field: file(field, text)})
    };
    let mut failures = Vec::new();
    for (mut cluster, user, named) in [
        (json!({"insecure-skip-tls-verify": true}), json!({"token": token}), "insecure-skip-tls-verify"),
        (
            json!({"insecure-skip-tls-verify": true, "certificate-authority": ca, "certificate-authority-data": ""}),
            json!({"token": token}),
            "insecure-skip-tls-verify",
        ),
        (json!({"certificate-authority": ca}), json!({"token": token}), "certificate-authority-data"),
        (json!({}), json!({"token": token, "username": "me", "password": "p"}), "username"),
        (json!({}), with_certificate("client-certificate", &certificate), "client-certificate-data"),
        (json!({}), with_certificate("client-key", &key), "client-key-data"),
    ] {
        cluster["server"] = json!(relay.url());
        let [kubectl, plugin] = attempt(&fleet, cluster, user, &[]);
        assert!(kubectl.code != 0 && !kubectl.stderr.contains("Forbidden"), "{kubectl}");
        if !(plugin.code == 2 && plugin.stderr.contains(named) && plugin.stderr.contains("remove one")) {
            failures.push(format!("{named}: {plugin}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(relay.requests().is_empty());
}

type Flaw = fn(&mut CertificateParams);

const SOUND: Flaw = |_| {};
const EXPIRED: Flaw = |ca| ca.not_after = date_time_ymd(2001, 1, 1);
const EARLY: Flaw = |ca| ca.not_before = date_time_ymd(3001, 1, 1);
const NO_CA: Flaw = |ca| ca.is_ca = IsCa::ExplicitNoCa;
const UNMARKED: Flaw = |ca| (ca.is_ca, ca.use_authority_key_identifier_extension) = (IsCa::NoCa, true);
const SIGNS_NO_CERTIFICATES: Flaw = |ca| ca.key_usages = vec![KeyUsagePurpose::DigitalSignature];
const FOR_CLIENTS: Flaw = |ca| ca.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
const LAST_CA: Flaw = |ca| ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
const STRANGE: Flaw = |ca| {
    let mut extension = CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 32473, 1], vec![5, 0]);
    extension.set_criticality(true);
    ca.custom_extensions.push(extension);
};

fn authority(name: &str, flaw: Flaw) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    flaw(&mut params);
    params
}

#[test]
fn an_issuer_counts_only_while_it_is_valid_and_may_issue() {
    let fleet = installed();
    let relay = Relay::start(&fleet.controller.plane).unwrap();
    let [root_key, middle_key, key] = [(); 3].map(|()| KeyPair::generate().unwrap());
    let root = Issuer::new(authority("root", SOUND), &root_key);
    let middle = Issuer::new(authority("middle", SOUND), &middle_key);
    let (user, folder) = (json!({"token": fleet.controller.plane.user("carol").token}), scratch_dir());
    // Each edition of the root that is trusted, the CA between it and the server, and our complaint.
    let cases: [(&[Flaw], Option<Flaw>, Option<&str>); 15] = [
        (&[SOUND], None, None),
        (&[SOUND], Some(SOUND), None),
        (&[EXPIRED, SOUND], None, None),
        (&[LAST_CA], None, None),
        (&[EXPIRED], None, Some("has expired")),
        (&[EXPIRED], Some(SOUND), Some("has expired")),
        (&[EARLY], None, Some("is not valid yet")),
        (&[NO_CA], None, Some("is no CA")),
        (&[UNMARKED], None, Some("is no CA")),
        (&[SIGNS_NO_CERTIFICATES], None, Some("may not sign certificates")),
        (&[SOUND], Some(SIGNS_NO_CERTIFICATES), Some("may not sign certificates")),
        (&[SOUND], Some(EXPIRED), Some("renew")),
        (&[FOR_CLIENTS], None, Some("may not vouch for servers")),
        (&[LAST_CA], Some(SOUND), Some("allows fewer CAs below it")),
        (&[STRANGE], None, Some("critical extension")),
    ];
    let mut failures = Vec::new();
    for (row, (editions, between, complaint)) in cases.into_iter().enumerate() {
        let between = between.map(|flaw| authority("middle", flaw).signed_by(&middle_key, &root).unwrap());
        let issuer = if between.is_some() { &middle } else { &root };
        let served = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, issuer).unwrap();
        relay.serve_as(&Vec::from_iter([&served].into_iter().chain(&between)), &key).unwrap();
        let trusted: String =
            editions.iter().map(|flaw| authority("root", *flaw).self_signed(&root_key).unwrap().pem()).collect();
        let bundle = folder.path().join("bundle");
        fs::write(&bundle, &trusted).unwrap();
        let machines = [("SSL_CERT_FILE", bundle.to_str().unwrap())];
        for (data, variables) in [(BASE64_STANDARD.encode(&trusted), &[][..]), (String::new(), &machines)] {
            let before = relay.requests().len();
            let cluster = json!({"server": relay.url(), "certificate-authority-data": data});
            let [kubectl, plugin] = attempt(&fleet, cluster, user.clone(), variables);
            assert_eq!(kubectl.stderr.contains("carol"), complaint.is_none(), "row {row}: {kubectl}");
            let was_sent = relay.requests().len() > before;
            if was_sent != complaint.is_none() || !plugin.stderr.contains(complaint.unwrap_or("carol")) {
                failures.push(format!("row {row} {variables:?}: sent: {was_sent}; {}", plugin.stderr));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.concat());
}

use nexus_shared::model::{Change, Version};
use serde_json::json;

use super::*;
use crate::{
    commands::doctor::finding::assert_findings,
    fixtures::{feed, fleet, view},
};

#[test]
fn a_reference_is_checked_down_to_its_key_and_in_each_variant() {
    let (with_key, by_shard) = (json!({"data": {"password": ""}}), [("variant-by", "nexus.sneaksanddata.com/shard")]);
    for (case, annotations, secrets, expected) in [
        ("whole", &[][..], vec![("secret/db", with_key.clone())], &[][..]),
        ("missing", &[], vec![], &["problem: mla/a requires Secret \"db\", which does not exist"]),
        ("no key", &[], vec![("secret/db", json!({}))], &["problem: mla/a reads the key \"password\""]),
        (
            "one variant",
            &by_shard,
            vec![("secret/db.eu", with_key)],
            &["\"db.us\", which does not exist; fix: create it, as a variant"],
        ),
    ] {
        let mut view = view("secret/db", annotations);
        let env = json!([{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}]);
        feed(&mut view, &Stream::Sources(Kind::Mla), &json!({"metadata": {"name": "a"}, "spec": {"env": env}}));
        let sources = Sources::of(&[secrets, vec![("mla/a", json!({}))]].concat());
        assert_findings(&sources.references(&fleet(view)).unwrap(), expected, case);
    }
}

#[test]
fn an_annotation_is_stray_if_it_is_misspelt_or_for_another_kind() {
    for (source, name, expected) in [
        ("secret/db", "export", &[][..]),
        ("secret/db", "resync", &[]),
        ("secret/db", "exprot", &["secret/db stays where it is, as its annotation"]),
        ("secret/db", "readiness", &["means nothing on a dependency"]),
        ("mla/a", "export", &["means nothing on an algorithm"]),
    ] {
        let annotations = json!({format!("{}{name}", annotation::PREFIX): "true"});
        let sources = Sources::of(&[(source, json!({"metadata": {"annotations": annotations}}))]);
        assert_findings(&sources.annotations(&fleet(view("fleet", &[]))).unwrap(), expected, name);
    }
}

#[test]
fn a_kubeconfig_is_a_problem_once_a_shard_can_read_it() {
    let kubeconfig = json!({"data": {"config": STANDARD.encode("clusters:\n- server: a\nusers: []")}});
    for (name, access, export, expected) in [
        ("db", "Namespace", "false", &["problem: Secret \"db\" holds a kubeconfig, and eu, us can read it"][..]),
        ("db", "Referenced", "true", &["problem: Secret \"db\" holds a kubeconfig, and shards can read it"]),
        ("unused", "Referenced", "true", &["warning: Secret \"unused\" holds a kubeconfig"]),
        ("db", "Referenced", "false", &[]),
    ] {
        let mut view = view("fleet", &[]);
        let metadata = json!({"name": name, "annotations": {Guard::Export.annotation(): export}});
        feed(&mut view, &Stream::Sources(Kind::Secret), &json!({"metadata": metadata}));
        for shard in ["eu", "us"] {
            feed(&mut view, &Stream::Shards, &json!({"metadata": {"name": shard}, "spec": {"access": access}}));
        }
        let sources = Sources::of(&[(&format!("secret/{name}"), kubeconfig.clone())]);
        assert_findings(&sources.kubeconfigs(&fleet(view)).unwrap(), expected, access);
    }
}

#[test]
fn an_owner_that_would_take_a_secret_from_other_users_is_a_problem() {
    for (owner, expected) in [
        (None, &[][..]),
        (Some("uid-a"), &["warning: Kubernetes will delete"]),
        (Some("uid-b"), &["though other algorithms use it"]),
    ] {
        let mut view = view("fleet", &[]);
        view.observe(&Stream::Sources(Kind::ConfigMap), Change::Listed(Vec::new(), Version(1)));
        let user =
            json!({"metadata": {"name": "a", "uid": "uid-a"}, "spec": {"envFrom": [{"secretRef": {"name": "db"}}]}});
        feed(&mut view, &Stream::Sources(Kind::Mla), &user);
        let owner = owner.map(|uid| json!({"apiVersion": names::NEXUS_API_VERSION, "kind": Kind::Mla.name(), "name": &uid[4..], "uid": uid}));
        feed(
            &mut view,
            &Stream::Sources(Kind::Secret),
            &json!({"metadata": {"name": "db", "ownerReferences": owner.as_slice()}}),
        );
        assert_findings(&garbage_collection(&fleet(view)).unwrap(), expected, &format!("{owner:?}"));
    }
}

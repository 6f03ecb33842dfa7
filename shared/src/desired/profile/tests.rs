//! What each profile makes of the objects and statuses of its kind.

use serde_json::{Value, json};

use super::*;
use crate::{
    desired::Algorithm,
    fixtures::{object, ours},
};

fn kind(name: &str) -> Kind {
    let known = KNOWN.iter().find(|known| known.kind == name);
    Kind::of_algorithm(&format!("{}/v1", known.map_or("example.com", |known| &known.group)), name)
}

fn algorithm(name: &str, given: Value, source: Value) -> Algorithm {
    let profile = Profile::new(&kind(name), serde_json::from_value(given).unwrap());
    Algorithm::new(&kind(name), &object(source), &Arc::new(profile))
}

/// `?` marks an optional one.
fn references(algorithm: &Algorithm) -> String {
    let shown = algorithm.references.iter().map(|it| format!("{}{}", it.key, if it.optional { "?" } else { "" }));
    Vec::from_iter(shown).join(" ")
}

#[test]
fn every_profile_can_be_read_and_has_no_field_that_is_passed_over() {
    let written: Vec<Value> = serde_saphyr::from_str(include_str!("known.yaml")).unwrap();
    assert_eq!((KNOWN.len(), written.len()), (11, 11));
    for (known, mut written) in KNOWN.iter().zip(written) {
        let profile = Profile::new(&kind(&known.kind), ProfileSpec::default());
        assert_eq!((&profile.fault, profile.runs_once), (&None, profile.ended.is_some()), "{}", known.kind);
        assert_eq!(known.spec.references.iter().try_for_each(Rule::check), Ok(()));
        written.as_object_mut().unwrap().retain(|field, _| field != "group" && field != "kind");
        assert_eq!(json!(known.spec), written);
    }
}

#[test]
fn a_status_reads_as_its_operator_means_it() {
    let conditions = |pairs: &[(&str, &str, &str)]| {
        let condition = |(name, status, reason): &(&str, &str, &str)| match *reason {
            "" => json!({"type": name, "status": status}),
            _ => json!({"type": name, "status": status, "reason": reason}),
        };
        json!({"conditions": Vec::from_iter(pairs.iter().map(condition))})
    };
    let ray = |deployment: &str, job: &str| json!({"jobDeploymentStatus": deployment, "jobStatus": job});
    let spark = |state: &str| json!({"applicationState": {"state": state}});
    let ready = ("Ready", "True", "");
    let knative = |latest: &str| {
        let predictor = json!({"latestCreatedRevision": "2", "latestReadyRevision": latest});
        json!({"conditions": conditions(&[ready])["conditions"], "components": {"predictor": predictor}})
    };
    for (name, status, expected) in [
        ("RayJob", ray("Running", "RUNNING"), ""),
        ("RayJob", ray("Retrying", "FAILED"), ""),
        ("RayJob", ray("Suspended", ""), "ended"),
        ("RayJob", ray("Complete", "STOPPED"), "ended"),
        ("RayJob", ray("Complete", "SUCCEEDED"), "ready ended"),
        ("RayJob", ray("Failed", "FAILED"), "failed ended"),
        ("RayCluster", json!({"state": "ready"}), "ready"),
        ("RayService", conditions(&[ready, ("UpgradeInProgress", "False", "NoPendingCluster")]), "ready"),
        ("RayService", conditions(&[ready, ("UpgradeInProgress", "True", "")]), ""),
        ("RayService", conditions(&[("Ready", "False", "Initializing")]), ""),
        ("RayService", conditions(&[("Ready", "False", "ValidationFailed")]), "failed"),
        ("SparkApplication", spark("SUBMISSION_FAILED"), ""),
        ("SparkApplication", spark("COMPLETED"), "ready ended"),
        ("SparkApplication", spark("FAILED"), "failed ended"),
        ("ScheduledSparkApplication", json!({"scheduleState": "Scheduled"}), "ready"),
        ("ScheduledSparkApplication", json!({"scheduleState": "FailedValidation"}), "failed"),
        ("InferenceService", knative("1"), ""),
        ("InferenceService", knative("2"), "ready"),
        ("InferenceService", conditions(&[ready, ("PredictorReady", "True", "MinimumReplicasAvailable")]), ""),
        ("InferenceService", conditions(&[ready, ("PredictorReady", "True", "NewReplicaSetAvailable")]), "ready"),
        ("InferenceService", json!({"modelStatus": {"transitionStatus": "InvalidSpec"}}), "failed"),
        ("Workflow", json!({"phase": "Running"}), ""),
        ("Workflow", json!({"phase": "Succeeded"}), "ready ended"),
        ("Workflow", json!({"phase": "Error"}), "failed ended"),
        ("WorkflowTemplate", json!({}), "ready"),
        ("CronWorkflow", json!({"conditions": null}), "ready"),
        ("CronWorkflow", conditions(&[("SpecError", "True", "")]), "ready failed"),
        ("PyTorchJob", conditions(&[("Created", "True", ""), ("Suspended", "False", "")]), ""),
        ("PyTorchJob", conditions(&[("Running", "False", ""), ("Succeeded", "True", "")]), "ready ended"),
        ("TrainJob", conditions(&[("Complete", "True", "")]), "ready ended"),
        ("TrainJob", conditions(&[("Failed", "True", "")]), "failed ended"),
    ] {
        let profile = Profile::new(&kind(name), ProfileSpec::default());
        let read = |status: &Value| {
            let copy = object(json!({"metadata": {"generation": 1}, "status": status}));
            let tests = [("ready", &profile.readiness), ("failed", &profile.failure), ("ended", &profile.ended)];
            let holds = |test: &Readiness| test.holds_of("v1", name, &copy, true).expect(name);
            Vec::from_iter(tests.iter().filter(|(_, test)| test.as_ref().is_some_and(holds)).map(|(word, _)| *word))
        };
        assert_eq!(read(&status).join(" "), expected, "{name} {status}");
        assert!(read(&json!({})).iter().all(|word| *word == "ready"), "{name} with an empty status");
    }
}

#[test]
fn each_kind_names_what_its_operator_reads_and_nothing_that_it_makes() {
    let key = |name: &str| json!({"name": name, "key": "k"});
    let settings = json!({
        "spark.kubernetes.driver.secrets.a.b": "/mnt",
        "spark.kubernetes.executor.secretKeyRef.PASSWORD": "c:password",
        "spark.kubernetes.container.image.pullSecrets": "d, e",
        "spark.app.name": "f",
    });
    let memoized = json!({"templates": [{"memoize": {"cache": {"configMap": {"name": "cache"}}}}]});
    for (name, spec, expected) in [
        ("RayJob", json!({"rayClusterSpec": {"authOptions": {"secretName": "s"}}}), "secret/s"),
        ("Widget", json!({"authOptions": {"secretName": "s"}}), ""),
        ("SparkApplication", json!({"sparkConf": settings}), "secret/a.b secret/c secret/d secret/e"),
        ("ScheduledSparkApplication", json!({"template": {"imagePullSecrets": ["s"]}}), "secret/s"),
        ("WorkflowTemplate", memoized.clone(), ""),
        ("Widget", memoized, ""),
        ("Workflow", json!({"valueFrom": {"configMapKeyRef": key("c"), "default": "x"}}), "configmap/c?"),
        ("Workflow", json!({"semaphores": [{"configMapKeyRef": key("c")}]}), "configmap/c"),
        ("Workflow", json!({"semaphores": [{"configMapKeyRef": key("c"), "namespace": "argo"}]}), "configmap/c?"),
        ("Workflow", json!({"artifactRepositoryRef": {"configMap": "c", "key": "k"}}), "configmap/c?"),
        ("CronWorkflow", json!({"artifactRepositoryRef": {"key": "k"}}), "configmap/artifact-repositories?"),
        ("InferenceService", json!({"model": {"storage": {"key": "k"}}}), "secret/storage-config"),
        ("InferenceService", json!({"model": {"storage": {"path": "p"}}}), "secret/storage-config?"),
        ("TrainJob", json!({"initializer": {"model": {"secretRef": {"name": "s"}}}}), "secret/s"),
    ] {
        assert_eq!(references(&algorithm(name, json!({}), json!({"spec": spec}))), expected, "{name} {spec}");
    }
    let annotations = json!({"serving.kserve.io/storageSecretName": "own"});
    let source = json!({"metadata": {"annotations": annotations}, "spec": {"storage": {"key": "k", "path": "p"}}});
    assert_eq!(references(&algorithm("InferenceService", json!({}), source)), "secret/own");
}

#[test]
fn an_annotation_overrides_the_fleet_and_that_the_built_in_profile() {
    let off = [("run-once", "false"), ("failure", " None\n"), ("shard-owned", "none")];
    // Whether it runs once, can fail, has fields that are the shard's, and awaits readiness.
    for (name, given, annotations, expected) in [
        ("Workflow", json!({}), &[][..], [true, true, true, false]),
        ("Workflow", json!({}), &[("readiness", "'Auto'")], [true, true, true, true]),
        ("Workflow", json!({}), &off, [false; 4]),
        ("Workflow", json!({"runOnce": false, "failure": "none", "shardOwned": []}), &[], [false; 4]),
        ("Workflow", json!({"runOnce": false}), &[("run-once", "true")], [true, true, true, false]),
        ("Widget", json!({}), &[], [false; 4]),
        ("Widget", json!({"runOnce": true, "readiness": "true"}), &[("readiness", "auto")], [true, false, false, true]),
        ("RayCluster", json!({}), &[], [false; 4]),
        ("RayCluster", json!({"shardOwnedIf": {"spec.scales": ["spec.size"]}}), &[], [false, false, true, false]),
    ] {
        let spec = json!({"scales": true, "enableInTreeAutoscaling": false});
        let source = json!({"metadata": {"annotations": ours(annotations)}, "spec": spec});
        let it = algorithm(name, given.clone(), source).controls.unwrap();
        let found = [it.runs_once, it.failure.is_some(), !it.terms.shard_owned.is_empty(), it.readiness.is_some()];
        assert_eq!(found, expected, "{name} {given} {annotations:?}");
    }
}

#[test]
fn a_reference_that_the_fleet_gives_is_required() {
    let given = json!({"references": [
        {"kind": "Secret", "path": "spec.logins[].from"},
        {"kind": "ConfigMap", "path": "settings", "optional": true},
    ]});
    let spec = json!({"logins": [{"from": "a"}], "deep": {"settings": "b", "logins": [{"from": "c"}]}});
    let algorithm = algorithm("Widget", given, json!({"spec": spec}));
    assert_eq!((&*references(&algorithm), algorithm.tentative.len()), ("secret/a configmap/b?", 0));
}

#[test]
fn what_cannot_be_read_fails_the_algorithm_and_names_the_place() {
    for (given, annotations, words) in [
        (json!({"failure": "self.status =="}), &[][..], "failure of Widget in the Fleet's spec.kinds"),
        (json!({"shardOwned": ["replicas"]}), &[], "shardOwned of Widget"),
        (json!({"references": [{"kind": "Secret", "path": "a[0].b"}]}), &[], "references of Widget"),
        (json!({}), &[("readiness", "auto")], "its kind has no test"),
    ] {
        let source = json!({"metadata": {"annotations": ours(annotations)}});
        let problem = algorithm("Widget", given, source).controls.unwrap_err().0;
        assert!(problem.contains(words), "{problem}");
    }
}

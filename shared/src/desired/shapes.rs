//! Where in a spec a name can stand: one table for Secrets and ConfigMaps, and one for what we never sync.
//!
//! In a path, `[]` is each item of a list, `*` each value of a map and `@` each key of one. `*Secret` is each field
//! whose name ends so.

use serde_json::Value;

use self::Since::{First, Later};
use crate::model::Kind::{self, ConfigMap, Secret};

/// Whether format 1 followed a shape. One that it did not must make no working algorithm fail.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Since {
    First,
    Later,
}

pub(super) struct Shape {
    pub kind: Kind,
    pub since: Since,
    /// To the name.
    path: &'static str,
    /// A field that must stand beside the name, where the path alone could be anything.
    beside: Option<&'static str>,
    /// What is at the path is a key of the object with this name.
    key_of: Option<&'static str>,
}

const fn at(kind: Kind, path: &'static str, since: Since) -> Shape {
    Shape { kind, since, path, beside: None, key_of: None }
}

const fn beside(kind: Kind, path: &'static str, field: &'static str) -> Shape {
    Shape { kind, since: Later, path, beside: Some(field), key_of: None }
}

static OF_AN_MLA: [Shape; 4] = [
    at(Secret, "env.[].valueFrom.secretKeyRef.name", First),
    at(ConfigMap, "env.[].valueFrom.configMapKeyRef.name", First),
    at(Secret, "envFrom.[].secretRef.name", First),
    at(ConfigMap, "envFrom.[].configMapRef.name", First),
];

static OF_A_TEMPLATE: [Shape; 6] = [
    at(Secret, "runtimeEnvironment.environmentVariables.[].valueFrom.secretKeyRef.name", First),
    at(ConfigMap, "runtimeEnvironment.environmentVariables.[].valueFrom.configMapKeyRef.name", First),
    at(Secret, "runtimeEnvironment.mappedEnvironmentVariables.[].secretRef.name", First),
    at(ConfigMap, "runtimeEnvironment.mappedEnvironmentVariables.[].configMapRef.name", First),
    at(Secret, "runtimeEnvironment.secretFileMounts.@", First),
    at(ConfigMap, "runtimeEnvironment.configurationFileMounts.@", First),
];

/// For a Job and a custom kind, at any depth.
static ANYWHERE: [Shape; 23] = [
    // A pod, which is all that KubeRay has. `secretRef` also covers the volumes of Ceph, iSCSI and the like.
    at(Secret, "secretKeyRef.name", First),
    at(ConfigMap, "configMapKeyRef.name", First),
    at(Secret, "secretRef.name", First),
    at(ConfigMap, "configMapRef.name", First),
    at(Secret, "secret.secretName", First),
    at(ConfigMap, "configMap.name", First),
    at(Secret, "projected.sources.[].secret.name", First),
    at(Secret, "imagePullSecrets.[].name", First),
    at(Secret, "azureFile.secretName", Later),
    at(Secret, "nodePublishSecretRef.name", Later),
    // Nexus.
    at(Secret, "secretFileMounts.@", First),
    at(ConfigMap, "configurationFileMounts.@", First),
    // The Spark operator.
    at(Secret, "imagePullSecrets.[]", Later),
    at(ConfigMap, "sparkConfigMap", Later),
    at(ConfigMap, "hadoopConfigMap", Later),
    beside(Secret, "secrets.[].name", "path"),
    beside(ConfigMap, "configMaps.[].name", "path"),
    at(Secret, "envSecretKeyRefs.*.name", Later),
    at(Secret, "ingressTLS.[].secretName", Later),
    // Argo Workflows.
    beside(Secret, "*Secret.name", "key"),
    at(ConfigMap, "krbConfigConfigMap.name", Later),
    at(ConfigMap, "artifactRepositoryRef.configMap", Later),
    // KServe.
    Shape { kind: Secret, since: Later, path: "storage.key", beside: Some("path"), key_of: Some("storage-config") },
];

/// The one annotation that names a Secret.
pub(super) const KSERVE_SECRET: &str = "serving.kserve.io/storageSecretName";

/// What a pod needs besides, by kind.
const SURROUNDINGS: [(&str, &str); 4] = [
    ("ServiceAccount", "serviceAccountName"),
    ("ServiceAccount", "serviceAccount"),
    ("PersistentVolumeClaim", "persistentVolumeClaim.claimName"),
    ("NexusAlgorithmWorkgroup", "workgroupRef.name"),
];

/// Calls `found` with each name in the spec of an algorithm of `kind`, or of a Job, and the object that it stands in.
pub(super) fn find<'a>(kind: Option<&Kind>, spec: &'a Value, mut found: impl FnMut(&Shape, &'a str, &'a Value)) {
    let mut look = |shapes: &[Shape], value: &'a Value| {
        for shape in shapes {
            follow(value, &Value::Null, shape.path, &mut |name, parent| {
                if shape.beside.is_none_or(|field| parent.get(field).is_some()) {
                    found(shape, shape.key_of.unwrap_or(name), parent);
                }
            });
        }
    };
    match kind {
        Some(Kind::Mla) => look(&OF_AN_MLA, spec),
        Some(Kind::Template) => look(&OF_A_TEMPLATE, spec),
        Some(Kind::Workgroup | Secret | ConfigMap) => {}
        Some(Kind::Custom(_)) | None => each_object(spec, &mut |value| look(&ANYWHERE, value)),
    }
}

/// The kind and name of each service account, volume claim and workgroup that a spec names.
pub fn surroundings(spec: &Value) -> Vec<(&'static str, &str)> {
    let mut found = Vec::new();
    each_object(spec, &mut |value| {
        SURROUNDINGS
            .iter()
            .for_each(|(kind, path)| follow(value, value, path, &mut |name, _| found.push((*kind, name))));
    });
    found
}

fn each_object<'a>(value: &'a Value, visit: &mut impl FnMut(&'a Value)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| each_object(item, visit)),
        Value::Object(fields) => {
            visit(value);
            fields.values().for_each(|field| each_object(field, visit));
        }
        _ => {}
    }
}

fn follow<'a>(value: &'a Value, parent: &'a Value, path: &str, found: &mut impl FnMut(&'a str, &'a Value)) {
    let (step, rest) = path.split_once('.').unwrap_or((path, ""));
    match (value, step) {
        (Value::String(name), "") if !name.is_empty() => found(name, parent),
        (_, "") => {}
        (Value::Array(items), "[]") => items.iter().for_each(|item| follow(item, value, rest, found)),
        (Value::Object(fields), "@") => fields.keys().for_each(|name| found(name, &Value::Null)),
        (Value::Object(fields), _) => match step.strip_prefix('*') {
            Some(ending) => {
                let fields = fields.iter().filter(|(name, _)| name.ends_with(ending));
                fields.for_each(|(_, field)| follow(field, value, rest, found));
            }
            None => fields.get(step).into_iter().for_each(|field| follow(field, value, rest, found)),
        },
        _ => {}
    }
}

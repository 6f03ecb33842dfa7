//! CRDs with the traits of those that Nexus publishes, which are not ours to ship. Every schema is closed, so a field
//! that it lacks is dropped.

use nexus_tests::objects::*;
use serde_json::{Value, json};

fn typed(name: &str) -> Value {
    json!({"type": name})
}

fn with(mut schema: Value, keyword: &str, value: Value) -> Value {
    schema[keyword] = value;
    schema
}

fn array(items: Value) -> Value {
    with(typed("array"), "items", items)
}

fn fields(properties: Value) -> Value {
    with(typed("object"), "properties", properties)
}

/// An object of strings that must all be there.
fn strings(names: &[&str]) -> Value {
    let properties = names.iter().map(|name| (name.to_string(), typed("string"))).collect();
    with(fields(Value::Object(properties)), "required", json!(names))
}

/// The schemas of a container's `env` and `envFrom`.
fn environment() -> (Value, Value) {
    let (one_key, whole) = (strings(&["name", "key"]), strings(&["name"]));
    let value_from = fields(json!({"secretKeyRef": one_key, "configMapKeyRef": one_key}));
    let variable = fields(json!({"name": typed("string"), "value": typed("string"), "valueFrom": value_from}));
    (array(variable), array(fields(json!({"secretRef": whole, "configMapRef": whole}))))
}

/// As strict as Kubernetes' own conditions.
fn conditions() -> Value {
    let mut condition = strings(&["type", "status", "reason", "message", "lastTransitionTime"]);
    let properties = &mut condition["properties"];
    properties["status"]["enum"] = json!(["True", "False", "Unknown"]);
    properties["reason"]["pattern"] = json!("^[A-Za-z]+$");
    properties["lastTransitionTime"]["format"] = json!("date-time");
    properties["observedGeneration"] = with(typed("integer"), "minimum", json!(0));
    array(condition)
}

/// Has the plural `algorithms`, defaults in its spec, and a status subresource with no schema.
fn algorithms() -> Value {
    let (env, env_from) = environment();
    let spec = fields(json!({
        "imageTag": typed("string"),
        "imageRegistry": with(typed("string"), "default", json!("registry.example.com")),
        "workgroupHost": with(typed("string"), "default", json!("")),
        "command": {"type": "string", "enum": ["run", "trace"], "default": "run"},
        "args": with(array(typed("string")), "default", json!(["--job={0}"])),
        "fatalExitCodes": with(array(typed("integer")), "default", json!([])),
        "mountDatadogSocket": {"type": "boolean", "nullable": true, "default": true},
        "env": env,
        "envFrom": env_from,
    }));
    crd(MLA, "algorithms", &spec, &Value::Null)
}

/// Has required fields, no `*FileMounts`, and the whole status.
fn templates() -> Value {
    let ((env, env_from), names) = (environment(), array(typed("string")));
    let spec = fields(json!({
        "command": typed("string"),
        "args": names,
        "container": strings(&["image", "registry", "versionTag"]),
        "workgroupRef": strings(&["group", "kind", "name"]),
        "runtimeEnvironment": fields(json!({"environmentVariables": env, "mappedEnvironmentVariables": env_from})),
    }));
    let status = fields(json!({
        "conditions": conditions(), "syncedSecrets": names, "syncedConfigurations": names, "syncedToClusters": names,
    }));
    crd(TEMPLATE, "nexusalgorithmtemplates", &with(spec, "required", json!(["command", "container"])), &status)
}

/// Keeps only the conditions of a status.
fn workgroups() -> Value {
    let mut spec = strings(&["cluster", "description"]);
    spec["properties"]["capabilities"] = with(typed("object"), "additionalProperties", typed("boolean"));
    crd(WORKGROUP, "nexusalgorithmworkgroups", &spec, &fields(json!({"conditions": conditions()})))
}

pub fn all() -> [Value; 3] {
    let requiring_a_spec = |mut crd: Value| {
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["required"] = json!(["spec"]);
        crd
    };
    [algorithms(), requiring_a_spec(templates()), requiring_a_spec(workgroups())]
}

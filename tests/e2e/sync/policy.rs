//! A real validating admission policy on the shard, for one test's namespace.

use nexus_tests::{Client, Kind, eventually_eq, objects::object};
use serde_json::{Value, json};

use super::scene::Scene;

const POLICY: Kind = ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy");
const BINDING: Kind = ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding");

pub struct Policy {
    shard: Client,
    name: String,
}

impl Policy {
    /// Refuses the operation unless `allowed` holds. That takes a moment to begin.
    pub async fn install(scene: &Scene, operation: &str, resource: &str, allowed: &str) -> Self {
        let name = scene.fleet.namespace.clone();
        let rule =
            json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
        let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": allowed}]});
        scene.shard.apply(&object(POLICY, &name, json!({"spec": spec}))).await;
        let here = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}});
        let spec = json!({"policyName": name, "validationActions": ["Deny"], "matchResources": here});
        scene.shard.apply(&object(BINDING, &name, json!({"spec": spec}))).await;
        Self { shard: scene.shard.clone(), name }
    }

    /// Waits until it refuses one of the objects that `probe` makes, each from another word.
    pub async fn refuses(&self, probe: impl Fn(&str) -> Value) {
        let refused = async || self.shard.try_apply(&probe(&fastrand::u32(..).to_string())).await.is_err();
        eventually_eq("the policy to hold", true, refused).await;
    }

    pub async fn lift(self) {
        self.shard.delete(BINDING, &self.name).await;
    }
}

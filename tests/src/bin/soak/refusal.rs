//! Admission policies that refuse the product's writes for a while.

use std::time::{Duration, Instant};

use fastrand::Rng;
use nexus_tests::{Client, Kind, SYSTEM_NAMESPACE, objects::object};
use serde_json::json;

use crate::member::FAULT_SECONDS;

const POLICY: Kind = ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy");
const BINDING: Kind = ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding");

/// A policy for one resource of one cluster. It is in force while it is bound.
pub struct Refusal {
    client: Client,
    plural: &'static str,
    step: &'static str,
    until: Option<Instant>,
}

impl Refusal {
    pub async fn prepare(client: &Client, plural: &'static str, step: &'static str) -> Self {
        let operations = ["CREATE", "UPDATE", "DELETE"];
        let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": operations, "resources": [plural]});
        let others = format!("!request.userInfo.username.startsWith('system:serviceaccount:{SYSTEM_NAMESPACE}:')");
        let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": others}]});
        client.apply(&object(POLICY, plural, json!({"spec": spec}))).await;
        Self { client: client.clone(), plural, step, until: None }
    }

    pub async fn begin(&mut self, rng: &mut Rng) -> &'static str {
        let spec = json!({"policyName": self.plural, "validationActions": ["Deny"]});
        self.client.apply(&object(BINDING, self.plural, json!({"spec": spec}))).await;
        self.until = Some(Instant::now() + Duration::from_secs(rng.u64(FAULT_SECONDS) * 2));
        self.step
    }

    pub async fn end_if_due(&mut self) {
        if self.until.is_some_and(|until| until <= Instant::now()) {
            self.end().await;
        }
    }

    pub async fn end(&mut self) {
        if self.until.take().is_some() {
            self.client.delete(BINDING, self.plural).await;
        }
    }
}

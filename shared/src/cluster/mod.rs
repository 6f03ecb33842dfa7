//! The edge: requests to one API server, which give up on silence, and errors that are safe to show.
//!
//! kube supplies transport and authentication. Responses are decoded here, because kube logs one that it cannot
//! decode, Secrets included, and reads a list into memory whole.

mod connection;
mod deadline;
mod discovery;
mod error;
mod feed;
pub mod kubeconfig;
mod list;
mod resource;
mod target;
mod transfer;

pub use connection::{Cluster, Source};
pub use deadline::Deadline;
pub use discovery::Served;
pub use error::Error;
pub use feed::{Event, Feeds};
use http::Method;
pub use list::Filter;
pub use resource::{Collection, Detail, Resource};
use secrecy::SecretString;
use serde::Serialize;
use serde_json::{json, value::RawValue};
pub use target::Target;

use self::connection::Request;
use crate::model::object::{Object, Version};

/// Whether a write is stored, or only checked by the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Real,
    DryRun,
}

impl Cluster {
    /// `None` only if the server says that no object has this name.
    pub async fn get(&self, collection: &Collection, name: &str, detail: Detail) -> Result<Option<Object>, Error> {
        let request = Request::get(collection.path(Some(name))).accept(detail.accept(false)).about(collection);
        match self.json(request).await {
            Err(Error::NotFound) => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn create(&self, collection: &Collection, body: &impl Serialize, mode: Mode) -> Result<Object, Error> {
        self.json(self.write(Method::POST, collection, collection.path(None), mode).body("application/json", body))
            .await
    }

    /// Replaces the object, if its `resourceVersion` is still the one in `body`.
    pub async fn update(&self, collection: &Collection, name: &str, body: &impl Serialize) -> Result<Object, Error> {
        let request = self.write(Method::PUT, collection, collection.path(Some(name)), Mode::Real);
        self.json(request.body("application/json", body)).await
    }

    pub async fn json_patch(
        &self,
        collection: &Collection,
        name: &str,
        patch: &impl Serialize,
        mode: Mode,
    ) -> Result<Object, Error> {
        let request = self.write(Method::PATCH, collection, collection.path(Some(name)), mode);
        self.json(request.body("application/json-patch+json", patch)).await
    }

    /// Answers with metadata alone, so that annotating a Secret does not fetch its values.
    pub async fn merge_patch(
        &self,
        collection: &Collection,
        name: &str,
        patch: &impl Serialize,
    ) -> Result<Object, Error> {
        let request = self.write(Method::PATCH, collection, collection.path(Some(name)), Mode::Real);
        self.json(request.accept(Detail::Metadata.accept(false)).body("application/merge-patch+json", patch)).await
    }

    pub async fn merge_status(
        &self,
        collection: &Collection,
        name: &str,
        patch: &impl Serialize,
    ) -> Result<Object, Error> {
        let path = format!("{}/status?fieldManager={}", collection.path(Some(name)), self.manager());
        self.json(Request::new(Method::PATCH, path).about(collection).body("application/merge-patch+json", patch)).await
    }

    /// Server-side apply, forced. Unlike a plain create, RBAC can limit it to named objects.
    pub async fn apply(&self, collection: &Collection, name: &str, body: &impl Serialize) -> Result<Object, Error> {
        let path = format!("{}?fieldManager={}&force=true", collection.path(Some(name)), self.manager());
        let request = Request::new(Method::PATCH, path).about(collection);
        self.json(request.body("application/apply-patch+yaml", &also_yaml(body))).await
    }

    /// Deletes the object if it is still the one `observed`. Returns it if a finalizer keeps it for now.
    pub async fn delete(
        &self,
        collection: &Collection,
        name: &str,
        observed: Option<(&str, Version)>,
        mode: Mode,
    ) -> Result<Option<Object>, Error> {
        let options = json!({
            "propagationPolicy": "Background",
            "preconditions": observed.map(|(uid, version)| json!({"uid": uid, "resourceVersion": version})),
            "dryRun": (mode == Mode::DryRun).then_some(["All"]),
        });
        let request = Request::new(Method::DELETE, collection.path(Some(name))).about(collection);
        match self.json::<Object>(request.body("application/json", &options)).await {
            Err(Error::NotFound) => Ok(None),
            other => other.map(|left| Some(left).filter(|left| !left.meta.finalizers.is_empty())),
        }
    }

    /// A token for a service account. The server may grant less than `seconds`.
    pub async fn request_token(&self, namespace: &str, account: &str, seconds: i64) -> Result<SecretString, Error> {
        let path = Resource::known("ServiceAccount").within(namespace).path(Some(account)) + "/token";
        // The server accepts no request for less than ten minutes.
        let request = json!({"spec": {"expirationSeconds": seconds.max(600)}});
        let answer: serde_json::Value = self.call(path, Some(&request)).await?;
        answer["status"]["token"]
            .as_str()
            .map(Into::into)
            .ok_or_else(|| Error::Rejected("the server issued no token".into()))
    }

    /// A request that has no place in a [`Collection`]: a review, or an OpenAPI document.
    pub async fn call<T: serde::de::DeserializeOwned>(
        &self,
        path: String,
        post: Option<&serde_json::Value>,
    ) -> Result<T, Error> {
        self.json(match post {
            Some(body) => Request::new(Method::POST, path).body("application/json", body),
            None => Request::get(path),
        })
        .await
    }

    /// `Strict` turns a field that the server would drop in silence into an error that names it.
    fn write(&self, method: Method, collection: &Collection, path: String, mode: Mode) -> Request {
        let dry_run = if mode == Mode::DryRun { "&dryRun=All" } else { "" };
        let strict =
            if collection.resource.api_version == crate::model::names::API_VERSION { "Ignore" } else { "Strict" };
        Request::new(method, format!("{path}?fieldManager={}&fieldValidation={strict}{dry_run}", self.manager()))
            .about(collection)
    }
}

/// The server reads an apply as YAML, which refuses or folds some characters that JSON leaves as they are.
fn also_yaml(body: &impl Serialize) -> Option<Box<RawValue>> {
    let mut escaped = String::new();
    for c in serde_json::to_string(body).ok()?.chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                escaped += &format!("\\u{:04x}", u32::from(c));
            }
            c => escaped.push(c),
        }
    }
    RawValue::from_string(escaped).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_apply_escapes_what_yaml_would_refuse() {
        let body = super::also_yaml(&["é\u{9b}\u{2028}\u{ffff}\n"]).unwrap();
        assert_eq!(body.get(), r#"["é\u009b\u2028\uffff\n"]"#);
    }
}

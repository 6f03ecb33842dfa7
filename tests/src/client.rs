//! A terse client that speaks JSON. Its methods panic on failure, except those that return a `Result`.

use std::fs;
use std::path::Path;

use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{Method, StatusCode};
use serde_json::{Value, json};

use crate::DEADLINE;
use crate::runtime::RUNTIME;

/// An `apiVersion` and a `kind`.
pub type Kind<'a> = (&'a str, &'a str);

pub const SECRET: Kind = ("v1", "Secret");
pub const CONFIG_MAP: Kind = ("v1", "ConfigMap");
pub const NAMESPACE: Kind = ("v1", "Namespace");
pub const CRD: Kind = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");

/// Our user agent and field manager.
pub const NAME: &str = "nexus-tests";

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";

/// Works in one namespace, unless an object names another.
#[derive(Clone)]
pub struct Client {
    kube: kube::Client,
    namespace: String,
}

impl Client {
    pub(crate) fn new(mut config: kube::Config) -> Self {
        let _entered = RUNTIME.enter();
        config.default_retry = false;
        config.read_timeout = Some(DEADLINE);
        config.headers.push((USER_AGENT, http::HeaderValue::from_static(NAME)));
        Self { namespace: config.default_namespace.clone(), kube: config.try_into().expect("build a client") }
    }

    /// The same client in another namespace.
    pub fn namespace(&self, name: &str) -> Self {
        Self { kube: self.kube.clone(), namespace: name.into() }
    }

    /// Creates a namespace if need be, and returns the client for it.
    pub async fn create_namespace(&self, name: &str) -> Self {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await;
        self.namespace(name)
    }

    /// Applies on the server's side, by force.
    pub async fn apply(&self, object: &Value) -> Value {
        expect("apply", name_of(object), self.try_apply(object).await)
    }

    pub async fn try_apply(&self, object: &Value) -> kube::Result<Value> {
        let (collection, name) = (self.collection_of(object).await?, name_of(object));
        let path = format!("{collection}/{name}?fieldManager={NAME}&force=true");
        self.send(Method::PATCH, &path, APPLY_PATCH, Some(object)).await
    }

    /// Applies every object in a YAML file, or in the YAML files of a folder in the order of their names.
    pub async fn apply_path(&self, path: impl AsRef<Path>) -> Vec<Value> {
        let mut applied = Vec::new();
        for object in read_yaml(path) {
            applied.push(self.apply(&object).await);
        }
        applied
    }

    /// The API server delays this by 2 s while the kind's CRD is under 5 s old. It does not delay `apply`.
    pub async fn create(&self, object: &Value) -> Value {
        let created = async { self.request(Method::POST, &self.collection_of(object).await?, Some(object)).await };
        expect("create", name_of(object), created.await)
    }

    pub async fn get(&self, kind: Kind<'_>, name: &str) -> Option<Value> {
        expect("get", name, self.try_get(kind, name).await)
    }

    /// A missing object is `None`; a missing kind is an error.
    pub async fn try_get(&self, kind: Kind<'_>, name: &str) -> kube::Result<Option<Value>> {
        let path = format!("{}/{name}", self.collection(kind).await?);
        match self.request(Method::GET, &path, None).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub async fn list(&self, kind: Kind<'_>) -> Vec<Value> {
        let list = async { self.request(Method::GET, &self.collection(kind).await?, None).await };
        serde_json::from_value(expect("list", kind.1, list.await)["items"].take()).expect("a list has items")
    }

    /// Sends a JSON merge patch, in which `null` removes a field.
    pub async fn patch(&self, kind: Kind<'_>, name: &str, patch: &Value) -> Value {
        let patched = async {
            let path = format!("{}/{name}", self.collection(kind).await?);
            self.request(Method::PATCH, &path, Some(patch)).await
        };
        expect("patch", name, patched.await)
    }

    /// Merges `status` into the object's `.status`.
    pub async fn patch_status(&self, kind: Kind<'_>, name: &str, status: &Value) -> Value {
        self.patch(kind, &format!("{name}/status"), &json!({"status": status})).await
    }

    /// Deletes an object, which must exist. It does not wait for finalizers.
    pub async fn delete(&self, kind: Kind<'_>, name: &str) {
        let deleted =
            async { self.request(Method::DELETE, &format!("{}/{name}", self.collection(kind).await?), None).await };
        expect("delete", name, deleted.await);
    }

    /// A token, good for a day, for a service account, which is created if need be.
    pub async fn service_account_token(&self, name: &str) -> String {
        self.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})).await;
        let path = format!("/api/v1/namespaces/{}/serviceaccounts/{name}/token", self.namespace);
        let request = json!({"spec": {"expirationSeconds": 86_400}});
        let issued = expect("issue a token for", name, self.request(Method::POST, &path, Some(&request)).await);
        issued["status"]["token"].as_str().expect("a token").into()
    }

    /// Any request with a JSON answer. A `PATCH` is a merge patch.
    pub async fn request(&self, method: Method, path: &str, body: Option<&Value>) -> kube::Result<Value> {
        let content_type = if method == Method::PATCH { MERGE_PATCH } else { JSON };
        self.send(method, path, content_type, body).await
    }

    /// The status that a `GET` is answered with. The body is not read, so it may be a watch.
    pub async fn status_of(&self, path: &str) -> kube::Result<StatusCode> {
        let request = http::Request::get(path).body(Vec::new().into()).map_err(kube::Error::HttpError)?;
        self.with_kube(|kube| async move { Ok(kube.send(request).await?.status()) }).await
    }

    /// Uses kube's own client. A connection belongs to the runtime that opened it, and is then pooled
    /// for other tests, so `work` runs on the runtime that outlives them all.
    pub async fn with_kube<F>(&self, work: impl FnOnce(kube::Client) -> F) -> F::Output
    where
        F: Future<Output: Send> + Send + 'static,
    {
        RUNTIME.spawn(work(self.kube.clone())).await.expect("a request does not panic")
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: Option<&Value>) -> kube::Result<Value> {
        // An apply is read as YAML, which takes these only when they are escaped.
        let escaped =
            |c: char| if c.is_control() || c == '\u{ffff}' { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
        let text = body.map(Value::to_string).unwrap_or_default();
        let body = if content_type == APPLY_PATCH { text.chars().map(escaped).collect() } else { text }.into_bytes();
        let request = http::Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type).body(body);
        let request = request.map_err(kube::Error::HttpError)?;
        self.with_kube(|kube| async move { kube.request(request).await }).await
    }

    async fn collection_of(&self, object: &Value) -> kube::Result<String> {
        let text = |field: &str| object[field].as_str().unwrap_or_else(|| panic!("no {field} in {object}"));
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace);
        self.namespace(namespace).collection((text("apiVersion"), text("kind"))).await
    }

    /// Discovery is never cached: tests reinstall kinds under other plurals.
    pub(crate) async fn collection(&self, (api_version, kind): Kind<'_>) -> kube::Result<String> {
        let root = format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
        let discovery = self.request(Method::GET, &root, None).await?;
        let collection = discovery["resources"].as_array().into_iter().flatten().find_map(|resource| {
            let plural = resource["name"].as_str().filter(|name| resource["kind"] == kind && !name.contains('/'))?;
            Some(if resource["namespaced"] == true {
                format!("{root}/namespaces/{}/{plural}", self.namespace)
            } else {
                format!("{root}/{plural}")
            })
        });
        collection.ok_or_else(|| kube::Error::Discovery(kube::error::DiscoveryError::MissingKind(kind.into())))
    }
}

/// The objects in a YAML file, or in the YAML files of a folder in the order of their names.
pub fn read_yaml(path: impl AsRef<Path>) -> Vec<Value> {
    let path = path.as_ref();
    let read = || -> anyhow::Result<Vec<Value>> {
        if !path.is_dir() {
            return Ok(serde_saphyr::from_multiple(&fs::read_to_string(path)?)?);
        }
        let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<anyhow::Result<Vec<_>>>()?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml" || extension == "yml"));
        files.retain(|file| file.file_stem().is_some_and(|stem| stem != "kustomization"));
        files.sort();
        Ok(files.iter().flat_map(read_yaml).collect())
    };
    let objects = read().unwrap_or_else(|error| panic!("cannot read {}: {error:#}", path.display()));
    assert!(!objects.is_empty(), "{} holds no objects", path.display());
    objects
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn expect<T>(verb: &str, name: &str, outcome: kube::Result<T>) -> T {
    outcome.unwrap_or_else(|error| panic!("cannot {verb} {name}: {error}"))
}

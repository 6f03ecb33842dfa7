//! The requests for one object.

use kube::api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions};
use secrecy::SecretString;
use serde::Serialize;
use serde_json::{json, value::RawValue};

use crate::{Cluster, Collection, Detail, Error, Object, Resource, Version, error, request::Request};

/// Whether a write is stored, or only checked by the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Real,
    DryRun,
}

/// How a body is stored, and under which name.
#[derive(Clone, Copy)]
pub enum Verb<'a> {
    Create,
    Update(&'a str),
    JsonPatch(&'a str),
    MergePatch(&'a str),
}

impl Cluster {
    /// `None` only if the server says that no object has this name.
    pub async fn get(&self, collection: &Collection, name: &str, detail: Detail) -> Result<Option<Object>, Error> {
        let request = collection.request(|api| match detail {
            Detail::Whole => api.get(name, &GetParams::default()),
            Detail::Metadata => api.get_metadata(name, &GetParams::default()),
        });
        match self.json(request?).await {
            Err(Error::NotFound) => Ok(None),
            other => other.map(Some),
        }
    }

    /// The UID of a namespace, which stands for its cluster.
    pub async fn identify(&self, namespace: &str) -> Result<String, Error> {
        let namespaces = Resource::regular("v1", "Namespace").cluster_wide();
        let body = self.send(namespaces.request(|api| api.get_metadata(namespace, &GetParams::default()))?).await?;
        Ok(error::decode::<Object>(&self.read_rest(body, Vec::new()).await?)?.meta.uid)
    }

    pub async fn write(
        &self,
        collection: &Collection,
        verb: Verb<'_>,
        body: &impl Serialize,
        mode: Mode,
    ) -> Result<Object, Error> {
        let patch = PatchParams { dry_run: mode == Mode::DryRun, ..PatchParams::apply(self.0.caller.manager) };
        let post = PostParams { dry_run: patch.dry_run, field_manager: patch.field_manager.clone() };
        let bytes = || serde_json::to_vec(body).unwrap_or_default();
        let mut request = collection.request(|api| match verb {
            Verb::Create => api.create(&post, bytes()),
            Verb::Update(name) => api.replace(name, &post, bytes()),
            Verb::JsonPatch(name) => api.patch(name, &patch, &Patch::Merge(body)),
            Verb::MergePatch(name) => api.patch_metadata(name, &patch, &Patch::Merge(body)),
        })?;
        // kube's own JSON patch would decode the values, which are sent as they came.
        if matches!(verb, Verb::JsonPatch(_)) {
            request.set_content_type("application/json-patch+json");
        }
        // `Strict` turns a field that the server would drop in silence into an error that names it.
        let strict = if collection.resource.is_lenient { "Ignore" } else { "Strict" };
        let answer = self.upload(request.with_query(&format!("&fieldValidation={strict}"))?).await?;
        error::decode(&answer)
    }

    pub async fn create(&self, collection: &Collection, body: &impl Serialize, mode: Mode) -> Result<Object, Error> {
        self.write(collection, Verb::Create, body, mode).await
    }

    /// Replaces the object, if its `resourceVersion` is still the one in `body`.
    pub async fn update(&self, collection: &Collection, name: &str, body: &impl Serialize) -> Result<Object, Error> {
        self.write(collection, Verb::Update(name), body, Mode::Real).await
    }

    pub async fn json_patch(
        &self,
        collection: &Collection,
        name: &str,
        patch: &impl Serialize,
        mode: Mode,
    ) -> Result<Object, Error> {
        self.write(collection, Verb::JsonPatch(name), patch, mode).await
    }

    /// Answers with metadata alone, so that annotating a Secret does not fetch its values.
    pub async fn merge_patch(
        &self,
        collection: &Collection,
        name: &str,
        patch: &impl Serialize,
    ) -> Result<Object, Error> {
        self.write(collection, Verb::MergePatch(name), patch, Mode::Real).await
    }

    pub async fn merge_status(
        &self,
        collection: &Collection,
        name: &str,
        patch: &impl Serialize,
    ) -> Result<Object, Error> {
        let params = PatchParams::apply(self.0.caller.manager);
        self.json(collection.request(|api| api.patch_subresource("status", name, &params, &Patch::Merge(patch)))?).await
    }

    /// Server-side apply, forced. Unlike a plain create, RBAC can limit it to named objects.
    pub async fn apply(&self, collection: &Collection, name: &str, body: &impl Serialize) -> Result<Object, Error> {
        self.apply_as(self.0.caller.manager, collection, name, body).await
    }

    pub async fn apply_as(
        &self,
        manager: &str,
        collection: &Collection,
        name: &str,
        body: &impl Serialize,
    ) -> Result<Object, Error> {
        let params = PatchParams::apply(manager).force();
        self.json(collection.request(|api| api.patch(name, &params, &Patch::Apply(also_yaml(body))))?).await
    }

    /// Server-side apply of metadata alone, as `manager`, who thereby gives up whatever else it applied
    /// before. `metadata` must hold the object's name and UID, so that nothing is created.
    pub async fn apply_metadata(
        &self,
        collection: &Collection,
        manager: &str,
        metadata: serde_json::Value,
    ) -> Result<Object, Error> {
        let Resource { api_version, kind, .. } = &collection.resource;
        let name = metadata["name"].as_str().unwrap_or_default();
        let body = also_yaml(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}));
        let params = PatchParams::apply(manager).force();
        self.json(collection.request(|api| api.patch_metadata(name, &params, &Patch::Apply(body)))?).await
    }

    /// Deletes the object if it is still the one `observed`. Returns it if a finalizer keeps it for now.
    pub async fn delete(
        &self,
        collection: &Collection,
        name: &str,
        observed: Option<(&str, Version)>,
        mode: Mode,
    ) -> Result<Option<Object>, Error> {
        self.delete_by(
            DeleteParams { dry_run: mode == Mode::DryRun, ..DeleteParams::background() },
            collection,
            name,
            observed,
        )
        .await
    }

    /// The same, but the object stays until what it owns is gone.
    pub async fn delete_with_children(
        &self,
        collection: &Collection,
        name: &str,
        observed: (&str, Version),
    ) -> Result<Option<Object>, Error> {
        self.delete_by(DeleteParams::foreground(), collection, name, Some(observed)).await
    }

    async fn delete_by(
        &self,
        params: DeleteParams,
        collection: &Collection,
        name: &str,
        observed: Option<(&str, Version)>,
    ) -> Result<Option<Object>, Error> {
        let preconditions = observed
            .map(|(uid, version)| Preconditions { uid: Some(uid.into()), resource_version: Some(version.to_string()) });
        let params = DeleteParams { preconditions, ..params };
        match self.json::<Object>(collection.request(|api| api.delete(name, &params))?).await {
            Err(Error::NotFound) => Ok(None),
            other => other.map(|left| Some(left).filter(|left| !left.meta.finalizers.is_empty())),
        }
    }

    /// A token for a service account. The server may grant less than `seconds`.
    pub async fn request_token(&self, namespace: &str, account: &str, seconds: i64) -> Result<SecretString, Error> {
        let path = Resource::regular("v1", "ServiceAccount").within(namespace).path(Some(account)) + "/token";
        // The server accepts no request for less than ten minutes.
        let request = json!({"spec": {"expirationSeconds": seconds.max(600)}});
        let answer: serde_json::Value = self.call(path, Some(&request)).await?;
        answer["status"]["token"]
            .as_str()
            .map(Into::into)
            .ok_or_else(|| Error::Rejected("the server issued no token".into()))
    }

    /// The IDs of the keys that sign this cluster's service-account tokens.
    pub async fn signing_keys(&self) -> Result<Vec<String>, Error> {
        let mut request = Request::to("/openid/v1/jwks", None)?;
        // The server answers 406 to a request for plain JSON.
        request.set_accept("application/jwk-set+json");
        let published: serde_json::Value = self.json(request).await?;
        let keys = published["keys"].as_array().into_iter().flatten();
        Ok(keys.filter_map(|key| Some(key["kid"].as_str()?.into())).collect())
    }

    /// A request that has no place in a [`Collection`]: a review, or an OpenAPI document.
    pub async fn call<T: serde::de::DeserializeOwned>(
        &self,
        path: String,
        post: Option<&serde_json::Value>,
    ) -> Result<T, Error> {
        self.json(Request::to(&path, post)?).await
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

//! The CRDs of algorithm kinds: which are served, copying one, and comparing two.

use std::collections::BTreeSet;

use nexus_shared::{
    catalog::Topology,
    cluster::{self, Detail, Error, Filter, Resource},
    model::{Meta, Object, names},
};
use serde_json::{Value, json};

use super::{Keeper, Manifest, keeper};
use crate::{connection::Connection, fleet::DISCOVERY_AGE};

const COPIED: &str = "nexus.sneaksanddata.com/copied";

/// The namespaced kinds of algorithm that a cluster serves.
pub async fn served(connection: &Connection, topology: &Topology) -> Result<Vec<Resource>, Error> {
    let mut resources = Vec::new();
    for kind in topology.kinds() {
        let api_version = topology.api_version(&kind).unwrap_or_default();
        let served = connection.cluster.discover(api_version, kind.name(), DISCOVERY_AGE).await?;
        resources.extend(served.filter(|served| served.namespaced).map(|served| served.resource));
    }
    Ok(resources)
}

/// The same kind in another cluster, where its plural may differ.
pub fn among<'a>(kinds: &'a [Resource], wanted: &Resource) -> Option<&'a Resource> {
    kinds.iter().find(|it| (&it.api_version, &it.kind) == (&wanted.api_version, &wanted.kind))
}

/// Whether the cluster has a CRD of this one's name or kind. Discovery would miss one that serves another version.
pub async fn has_like(connection: &Connection, crd: &Manifest) -> Result<bool, Error> {
    let crds = crd.collection();
    let known = connection.metadata(&crds, &Filter::All).await?;
    let group = |name: &str| name.split_once('.').map(|(_, group)| group.to_owned());
    for name in known.iter().map(|meta| &meta.name).filter(|name| group(name) == group(crd.name())) {
        let other = connection.cluster.get(&crds, name, Detail::Whole).await?;
        let spec: Value = other.and_then(|other| other.spec().ok()).unwrap_or_default();
        if name == crd.name() || spec["names"]["kind"] == crd.0["spec"]["names"]["kind"] {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The CRD behind a resource, fit to be applied in another cluster.
pub async fn definition(connection: &Connection, resource: &Resource) -> Result<Option<Manifest>, Error> {
    let crds = cluster::resource("CustomResourceDefinition").cluster_wide();
    let name = format!("{}.{}", resource.plural, resource.group());
    let Some(crd) = connection.cluster.get(&crds, &name, Detail::Whole).await? else { return Ok(None) };
    let spec = crd.spec::<Value>().unwrap_or_default();
    let mut manifest = json!({"apiVersion": crds.resource.api_version, "kind": crds.resource.kind, "metadata": {"name": name}, "spec": spec});
    mark(&mut manifest, Keeper::of(&crd.meta), &connection.namespace);
    // A CRD in a group of the Kubernetes project is refused without it.
    const APPROVAL: &str = "api-approved.kubernetes.io";
    if let Some(approval) = crd.meta.annotation(APPROVAL) {
        manifest["metadata"]["annotations"][APPROVAL] = json!(approval);
    }
    Ok(Some(Manifest(manifest)))
}

/// Marks a CRD as put there by us, as never to be pruned, and as free for Helm to adopt: for the release that has the
/// `original`, or else for the one that Nexus documents.
pub fn mark(crd: &mut Value, original: Option<Keeper>, namespace: &str) {
    let release = match original {
        Some(Keeper::Helm { release, namespace }) => Some((release, namespace)),
        _ => (crd["spec"]["group"] == names::NEXUS_GROUP).then(|| ("nexus-crd".into(), namespace.into())),
    };
    let metadata = &mut crd["metadata"];
    for (name, value) in keeper::NEVER_PRUNE.into_iter().chain([(COPIED, "true")]) {
        metadata["annotations"][name] = json!(value);
    }
    if let Some((release, namespace)) = release {
        metadata["labels"]["app.kubernetes.io/managed-by"] = json!("Helm");
        metadata["annotations"][keeper::RELEASE] = json!(release);
        metadata["annotations"][keeper::RELEASE_NAMESPACE] = json!(namespace);
    }
}

/// Whether `join` put this CRD there, and nobody has taken it over since.
pub async fn is_our_copy(shard: &Connection, crd: &Manifest) -> Result<bool, Error> {
    let Some(Object { meta, .. }) = shard.cluster.get(&crd.collection(), crd.name(), Detail::Metadata).await? else {
        return Ok(false);
    };
    match Keeper::of(&meta) {
        _ if !looks_like_our_copy(&meta) => Ok(false),
        // Helm 3 leaves no trace on an object that it adopts as it is.
        Some(Keeper::Helm { release, namespace }) => {
            let stored = Filter::Labelled(format!("owner=helm,name={release}"));
            Ok(shard.metadata(&cluster::resource("Secret").within(&namespace), &stored).await?.is_empty())
        }
        _ => Ok(true),
    }
}

fn looks_like_our_copy(crd: &Meta) -> bool {
    let is_marked = crd.annotation(COPIED).is_some();
    let ours = [if is_marked { keeper::HELM_MANAGER } else { names::PLUGIN }, names::PLUGIN_MANAGER, "kube-apiserver"];
    let is_helms = matches!(Keeper::of(crd), Some(Keeper::Helm { .. }));
    crd.written(|manager| !ours.contains(&manager)).is_none()
        && (is_marked || !is_helms && crd.written(|manager| manager == names::PLUGIN).is_some())
}

/// The paths of the fields that `crd` has in this version and `other` would drop.
pub fn fields_lacking(crd: &Manifest, other: &Manifest, api_version: &str) -> BTreeSet<String> {
    fn spec_schema<'a>(crd: &'a Manifest, version: &str) -> &'a Value {
        let found =
            crd.0["spec"]["versions"].as_array().into_iter().flatten().find(|candidate| candidate["name"] == version);
        found.map_or(&Value::Null, |found| &found["schema"]["openAPIV3Schema"]["properties"]["spec"])
    }
    fn compare(has: &Value, other: &Value, path: &str, lacking: &mut BTreeSet<String>) {
        for (name, field) in has["properties"].as_object().into_iter().flatten() {
            match other["properties"].get(name).or_else(|| other.get("additionalProperties")) {
                Some(theirs) => compare(field, theirs, &format!("{path}.{name}"), lacking),
                None if other["x-kubernetes-preserve-unknown-fields"] == true => {}
                None => _ = lacking.insert(format!("{path}.{name}")),
            }
        }
        for part in ["items", "additionalProperties"].into_iter().filter(|part| has.get(part).is_some()) {
            compare(&has[part], other.get(part).unwrap_or(other), &format!("{path}[]"), lacking);
        }
    }
    let (version, mut lacking) = (api_version.rsplit('/').next().unwrap_or_default(), BTreeSet::new());
    compare(spec_schema(crd, version), spec_schema(other, version), "spec", &mut lacking);
    lacking
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{at, object};

    #[test]
    fn a_crd_is_our_copy_while_only_we_have_written_to_it() {
        let (marked, helms) = (json!({COPIED: "true"}), json!({keeper::RELEASE: "a", keeper::RELEASE_NAMESPACE: "b"}));
        for (annotations, managers, expected) in [
            (&marked, &[names::PLUGIN_MANAGER, "kube-apiserver"][..], true),
            (&marked, &[keeper::HELM_MANAGER], true),
            (&marked, &[names::PLUGIN_MANAGER, "kubectl"], false),
            (&json!({}), &[names::PLUGIN], true),
            (&json!({}), &[keeper::HELM_MANAGER], false),
            (&json!({}), &[], false),
            (&helms, &[names::PLUGIN], false),
        ] {
            let written = Vec::from_iter(managers.iter().map(|manager| json!({"manager": manager, "time": at(0)})));
            let crd = object(&json!({"metadata": {"annotations": annotations, "managedFields": written}}));
            assert_eq!(looks_like_our_copy(&crd.meta), expected, "{annotations} {managers:?}");
        }
    }
}

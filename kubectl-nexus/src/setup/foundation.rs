//! Namespaces and the CRDs of algorithms. Deleting one takes the user's objects with it, so we create them, and list
//! them nowhere that `kubectl delete` or a GitOps tool could take them from.

use nexus_shared::{
    cluster,
    model::{Meta, names::SYSTEM_NAMESPACE},
};

use super::{Keeper, Manifest, Names, Part, Plan, Side, keeper::NEVER_PRUNE};
use crate::{connection::Connection, failure::Outcome};

#[derive(Clone, Default)]
pub struct Foundation {
    pub manifests: Vec<Manifest>,
    /// Those of them that the cluster lacks.
    lacking: Vec<String>,
    /// The namespaces that the tool which keeps our Deployment has from an earlier list, and would prune.
    pub endangered: Vec<(Manifest, Keeper)>,
}

impl Foundation {
    pub async fn read(connection: &Connection, side: Side) -> Outcome<Self> {
        let (names, mut live) = (Names { namespace: &connection.namespace, shard: "" }, Vec::new());
        let deployments = cluster::resource("Deployment").within(SYSTEM_NAMESPACE);
        let ours = connection.glance(&deployments, &names.system_name(side.component())).await?;
        for namespace in names.render(&[Part::Namespaces]) {
            live.extend(connection.glance(&namespace.collection(), namespace.name()).await?);
        }
        Ok(Self::new(names, ours.as_ref().and_then(Keeper::of), &live))
    }

    /// `ours` keeps our Deployment, and `live` are the namespaces that exist.
    pub fn new(names: Names<'_>, ours: Option<Keeper>, live: &[Meta]) -> Self {
        let mut foundation = Self::default();
        for mut namespace in names.render(&[Part::Namespaces]) {
            let Some(live) = live.iter().find(|it| it.name == namespace.name()) else {
                foundation.add(namespace);
                continue;
            };
            let keeper = Keeper::of(live).filter(|keeper| Some(keeper) == ours.as_ref());
            foundation.endangered.extend(keeper.filter(|it| it.would_prune(live)).map(|it| (namespace.clone(), it)));
            // Argo CD's annotation is a list, which may hold options of the user's.
            let (name, ours) = NEVER_PRUNE[0];
            if let Some(theirs) = live.annotation(name) {
                let both = if theirs.contains(ours) { theirs.into() } else { format!("{theirs},{ours}") };
                namespace.0["metadata"]["annotations"][name] = both.into();
            }
            foundation.manifests.push(namespace);
        }
        foundation
    }

    /// What a further fleet needs besides.
    pub fn merge(&mut self, other: Self) {
        let is_new =
            |it: &Manifest| self.manifests.iter().all(|known| (known.kind(), known.name()) != (it.kind(), it.name()));
        self.manifests.extend(Vec::from_iter(other.manifests.into_iter().filter(is_new)));
        self.lacking.extend(Vec::from_iter(other.lacking.into_iter().filter(|it| !self.lacking.contains(it))));
        self.endangered.extend(other.endangered);
    }

    pub fn add(&mut self, manifest: Manifest) {
        let kind = if manifest.kind() == "Namespace" { "namespace" } else { "CRD" };
        self.lacking.push(format!("{kind} {}", manifest.name()));
        self.manifests.push(manifest);
    }

    /// What a dry run must print of it. Says what it leaves out; `prepare` is the command that applies that.
    pub fn for_git(self, prepare: &str, plan: &mut Plan) -> Vec<Manifest> {
        if !self.lacking.is_empty() {
            let lacking = self.lacking.join(", ");
            plan.note(format!("left out, so that no removal can take them: {lacking}; first run `{prepare}`"));
        }
        let keep = |(namespace, keeper): (Manifest, Keeper)| {
            let name = namespace.name();
            plan.warn(format!("{keeper} would prune namespace {name}, so it is listed once more, marked to be kept"));
            namespace
        };
        self.endangered.into_iter().map(keep).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{assert_lines, object};

    #[test]
    fn yaml_for_git_lists_a_namespace_only_if_leaving_it_out_would_prune_it() {
        let (flux, kept) = (json!({"kustomize.toolkit.fluxcd.io/name": "a"}), json!({NEVER_PRUNE[1].0: "disabled"}));
        for (case, live, ours, listed, said) in [
            ("new", None, None, 0, &["left out, so that no removal can take them: namespace"][..]),
            ("made by hand", Some(json!({})), Some("a"), 0, &["!prune namespace"]),
            ("ours in Flux", Some(json!({"labels": flux})), Some("a"), 1, &["would prune namespace nexus,"]),
            ("another's in Flux", Some(json!({"labels": flux})), Some("b"), 0, &["!prune namespace"]),
            ("marked", Some(json!({"labels": flux, "annotations": kept})), Some("a"), 0, &["!prune namespace"]),
        ] {
            let live = live.map(|it| Meta { name: "nexus".into(), ..object(&json!({"metadata": it})).meta });
            let (names, ours) = (Names { namespace: "nexus", shard: "" }, ours.map(|it| Keeper::Flux(it.into())));
            let mut plan = Plan::default();
            assert_eq!(Foundation::new(names, ours, live.as_slice()).for_git("", &mut plan).len(), listed, "{case}");
            assert_lines(&plan.outline(), said, case);
        }
    }
}

//! Checks of the algorithms, Secrets and ConfigMaps in the controller cluster. Values are dropped as they are read.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use nexus_shared::{
    api::Access,
    cluster::{Detail, Target},
    desired::{Algorithm, Guard, is_shard_local, slip, surroundings},
    fleet::source_owners,
    model::{
        Key, Kind, Meta, Object, Outage, Stream, Tags,
        names::{self, annotation},
        text,
    },
};
use serde_json::Value;

use super::finding::{Check, serious, warning};
use crate::{
    fleet::{DISCOVERY_AGE, Fleet},
    setup::Keeper,
};

pub struct Sources {
    algorithms: Result<BTreeMap<Key, AlgorithmFacts>, String>,
    dependencies: Result<BTreeMap<Key, DependencyFacts>, String>,
}

struct AlgorithmFacts {
    surroundings: BTreeSet<(&'static str, String)>,
    stray_annotations: Vec<String>,
    is_flux_and_kubectls: bool,
    written_by_ncc: Option<Timestamp>,
}

struct DependencyFacts {
    keys: BTreeSet<String>,
    is_kubeconfig: bool,
    stray_annotations: Vec<String>,
    is_flux_and_kubectls: bool,
}

fn known_annotations(kind: &Kind) -> Vec<&'static str> {
    match kind.is_dependency() {
        true => nexus_shared::desired::on_dependencies().collect(),
        false => annotation::ON_ALGORITHMS.to_vec(),
    }
}

/// A slip, or else our annotations that are for another kind. `shard-selector` on a dependency has advice of its own.
fn stray_annotations(kind: &Kind, object: &Object) -> Vec<String> {
    if let Some(slip) = slip(&object.meta) {
        return vec![format!("stays where it is, as its {slip}")];
    }
    let on = if kind.is_dependency() { "a dependency" } else { "an algorithm" };
    let ours = object.meta.annotations.keys().filter(|name| name.starts_with(annotation::PREFIX));
    // A rule may have it distributed, and `resync` leaves its token.
    let is_a_distributions = |name: &str| {
        name == annotation::RESYNC
            || name == annotation::ADOPT && object.meta.annotations.contains_key(Guard::Distribute.annotation())
    };
    ours.filter(|name| {
        *name != annotation::SHARD_SELECTOR
            && !is_a_distributions(name)
            && !known_annotations(kind).contains(&name.as_str())
    })
    .map(|name| format!("has the annotation {name}, which means nothing on {on}"))
    .collect()
}

fn is_flux_and_kubectls(meta: &Meta) -> bool {
    matches!(Keeper::of(meta), Some(Keeper::Flux(_)))
        && meta.annotations.keys().any(|name| name.starts_with(annotation::PREFIX))
        && meta.written(|manager| manager.starts_with("kubectl")).is_some()
}

impl AlgorithmFacts {
    fn new(kind: &Kind, object: &Object) -> Self {
        let spec: Value = object.spec().unwrap_or_default();
        Self {
            surroundings: surroundings(&spec).into_iter().map(|(kind, name)| (kind, name.into())).collect(),
            stray_annotations: stray_annotations(kind, object),
            is_flux_and_kubectls: is_flux_and_kubectls(&object.meta),
            written_by_ncc: object.meta.written(|manager| manager == names::NCC),
        }
    }
}

impl DependencyFacts {
    fn new(kind: &Kind, object: &Object) -> Self {
        let [data, binary] =
            ["data", "binaryData"].map(|field| object.content.parse::<Tags>(field).unwrap_or_default());
        let is_kubeconfig = |value: &String| {
            let text = String::from_utf8_lossy(&STANDARD.decode(value).unwrap_or_default()).into_owned();
            ["clusters", "server", "users"]
                .iter()
                .all(|word| text.contains(&format!("{word}:")) || text.contains(&format!("\"{word}\"")))
        };
        Self {
            is_kubeconfig: *kind == Kind::Secret
                && (object.meta.name == names::NCC_SHARDS || data.values().any(is_kubeconfig)),
            is_flux_and_kubectls: is_flux_and_kubectls(&object.meta),
            stray_annotations: stray_annotations(kind, object),
            keys: data.into_keys().chain(binary.into_keys()).collect(),
        }
    }
}

async fn read<T>(
    fleet: &Fleet,
    kinds: impl IntoIterator<Item = Kind>,
    facts: fn(&Kind, &Object) -> T,
) -> Result<BTreeMap<Key, T>, String> {
    let mut all = BTreeMap::new();
    for kind in kinds {
        let target = Target { detail: Detail::Whole, ..fleet.target(&Stream::Sources(kind.clone())) };
        match target
            .list(DISCOVERY_AGE, |object| (Key::new(kind.clone(), &object.meta.name), facts(&kind, &object)))
            .await
        {
            Ok((_, items, _)) => all.extend(
                items
                    .into_iter()
                    .filter(|(key, _)| names::of_revision(&key.name).is_none() && !names::is_guards_page(&key.name)),
            ),
            Err(Outage::NotInstalled | Outage::ClusterScoped) => {}
            Err(Outage::Forbidden(_)) => return Err(format!("you may not list {}", target.stream)),
            Err(Outage::Failing(why)) => return Err(why),
        }
    }
    Ok(all)
}

impl Sources {
    pub async fn read(fleet: &Fleet) -> Self {
        let algorithms = read(fleet, fleet.view.catalog.topology.kinds(), AlgorithmFacts::new).await;
        Self { algorithms, dependencies: read(fleet, Kind::DEPENDENCIES, DependencyFacts::new).await }
    }

    /// Of these objects, each after its name.
    #[cfg(test)]
    pub fn of(objects: &[(&str, Value)]) -> Self {
        let all = objects.iter().map(|(name, json)| (crate::fixtures::key(name), crate::fixtures::object(json)));
        let (dependencies, algorithms): (Vec<_>, Vec<_>) = all.partition(|(key, _)| key.kind.is_dependency());
        Self {
            algorithms: Ok(algorithms
                .iter()
                .map(|(key, it)| (key.clone(), AlgorithmFacts::new(&key.kind, it)))
                .collect()),
            dependencies: Ok(dependencies
                .iter()
                .map(|(key, it)| (key.clone(), DependencyFacts::new(&key.kind, it)))
                .collect()),
        }
    }

    /// The sources that Flux keeps and kubectl has written to.
    pub fn of_flux_and_kubectl(&self) -> impl Iterator<Item = &Key> {
        let algorithms = self.algorithms.iter().flatten().map(|(key, facts)| (key, facts.is_flux_and_kubectls));
        let dependencies = self.dependencies.iter().flatten().map(|(key, facts)| (key, facts.is_flux_and_kubectls));
        algorithms.chain(dependencies).filter_map(|(key, is)| is.then_some(key))
    }

    pub fn last_write_by_ncc(&self) -> Option<Timestamp> {
        self.algorithms.as_ref().ok()?.values().filter_map(|facts| facts.written_by_ncc).max()
    }

    pub fn annotations(&self, fleet: &Fleet) -> Check {
        let algorithms = self.algorithms.as_ref().map_err(String::as_str)?.iter();
        let dependencies = self.dependencies.iter().flatten().map(|(key, facts)| (key, &facts.stray_annotations));
        let all = algorithms.map(|(key, facts)| (key, &facts.stray_annotations)).chain(dependencies);
        let (mut findings, mut cautions) = (Vec::new(), BTreeSet::new());
        for (key, stray) in all {
            findings.extend(stray.iter().map(|what| warning(format!("{key} {what}"), "correct it, or remove it")));
            cautions.extend(fleet.view.cautions(key));
        }
        Ok(findings.into_iter().chain(cautions.into_iter().map(|what| warning(what, "as it says"))).collect())
    }

    /// The service accounts, volume claims and workgroups that each algorithm names.
    pub fn surroundings(&self) -> Result<impl Iterator<Item = (&Key, &(&'static str, String))>, &str> {
        let algorithms = self.algorithms.as_ref().map_err(String::as_str)?.iter();
        Ok(algorithms.flat_map(|(key, facts)| facts.surroundings.iter().map(move |named| (key, named))))
    }

    /// The sources that an algorithm's shards get for one of its references.
    fn behind(fleet: &Fleet, user: &Algorithm, reference: &Key) -> Vec<Key> {
        if !fleet.view.catalog.is_routed(reference) {
            return vec![reference.clone()];
        }
        fleet.view.origins(reference, &[user]).keys().filter_map(|origin| origin.source().cloned()).collect()
    }

    /// What an algorithm requires that does not exist, after its reference. Nothing, if that could not be looked at.
    pub fn missing<'a>(&'a self, fleet: &'a Fleet, key: &Key) -> impl Iterator<Item = (&'a Key, Key)> {
        let user = fleet.view.algorithms.get(key).filter(|_| self.algorithms.is_ok()).map(|source| &source.algorithm);
        let references = user.into_iter().flat_map(|user| user.references.iter().map(move |it| (user, it)));
        let sources = references.filter(|(_, it)| !is_shard_local(&it.key)).flat_map(|(user, it)| {
            let sources = Self::behind(fleet, user, &it.key).into_iter();
            sources.filter(|source| !it.optional || *source != it.key).map(|source| (&it.key, source))
        });
        sources.filter(|(_, source)| self.dependencies.as_ref().is_ok_and(|found| !found.contains_key(source)))
    }

    pub fn references(&self, fleet: &Fleet) -> Check {
        let (dependencies, mut findings) = (self.dependencies.as_ref().map_err(String::as_str)?, Vec::new());
        for key in self.algorithms.as_ref().map_err(String::as_str)?.keys() {
            let Some(user) = fleet.view.algorithms.get(key).map(|source| &source.algorithm) else { continue };
            for (reference, missing) in self.missing(fleet, key) {
                let what = format!("{key} requires {}, which does not exist", missing.described());
                findings.push(match user.is_tentative(reference) {
                    _ if *reference != missing => serious(what, format!("create it, as a variant of {reference}")),
                    true => warning(what, format!("create it, or name it in the annotation {}", annotation::PROVIDED)),
                    false => serious(what, "create it, or mark the reference optional: true"),
                });
            }
            let copied = user.required_keys();
            for (source, name) in
                copied.flat_map(|(key, name)| Self::behind(fleet, user, key).into_iter().map(move |it| (it, name)))
            {
                if dependencies.get(&source).is_some_and(|found| !found.keys.contains(name)) {
                    let source = source.described();
                    let what =
                        format!("{key} reads the key \"{name}\", which {source} lacks, so its Jobs cannot start");
                    findings.push(serious(what, "add the key, or correct the reference"));
                }
            }
        }
        Ok(findings)
    }

    pub fn kubeconfigs(&self, fleet: &Fleet) -> Check {
        let view = &fleet.view;
        let wide = view.members(None).filter(|shard| shard.spec.access == Access::Namespace);
        let wide: Vec<_> = wide.map(|shard| &shard.name).collect();
        let dependencies = self.dependencies.as_ref().map_err(String::as_str)?;
        let kubeconfigs = dependencies.iter().filter(|(_, facts)| facts.is_kubeconfig);
        let exposed = kubeconfigs.filter_map(|(key, _)| {
            let holds = format!("{} holds a kubeconfig", key.described());
            let fix = fleet.connection.annotate_command(key, Guard::Export.annotation(), "false");
            if !wide.is_empty() {
                let what = format!("{holds}, and {} can read it (access: Namespace)", text::some_of(&wide, 3));
                return Some(serious(
                    what,
                    format!("move it to another namespace, or join again with --access referenced and run {fix}"),
                ));
            }
            view.may_leave(key).then_some(())?;
            Some(match view.users(key).next() {
                Some(user) => {
                    serious(format!("{holds}, and shards can read it because {} refers to it", user.key), fix)
                }
                None => warning(format!("{holds}, which any author of an algorithm could have copied to shards"), fix),
            })
        });
        Ok(exposed.collect())
    }
}

pub fn garbage_collection(fleet: &Fleet) -> Check {
    let view = &fleet.view;
    if Kind::DEPENDENCIES.into_iter().any(|kind| view.listing(&Stream::Sources(kind)) != Some(Ok(()))) {
        return Err("you may not list Secrets and ConfigMaps".into());
    }
    let lacking: BTreeSet<_> = source_owners(view, false).into_iter().map(|(key, _)| key).collect();
    let owned = view.dependencies.iter().filter_map(|(key, found)| {
        let is_algorithm = |owner: &&_| view.catalog.topology.api_version(&Key::of_owner(owner).kind).is_some();
        let owners: Vec<_> = found.owners.iter().filter(is_algorithm).map(Key::of_owner).collect();
        let what = format!("Kubernetes will delete {} when {} is deleted", key.described(), text::some_of(&owners, 3));
        let disown = format!(
            "{} patch {key} --type=merge -p '{{\"metadata\":{{\"ownerReferences\":null}}}}'",
            fleet.connection.kubectl()
        );
        match lacking.contains(key) {
            true => Some(serious(
                format!("{what}, though other algorithms use it"),
                format!("start the coordinator, or run {disown}"),
            )),
            false => (!owners.is_empty()).then(|| warning(what, format!("unless you want that, run {disown}"))),
        }
    });
    Ok(owned.collect())
}

#[cfg(test)]
mod tests;

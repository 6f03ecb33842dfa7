//! Checks of the algorithms, Secrets and ConfigMaps in the controller cluster. Values are dropped as they are read.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use nexus_shared::{
    api::Access,
    cluster::{Detail, Target},
    desired::{is_shard_local, references::mentions},
    fleet::source_owners,
    model::{
        Key, Kind, Object, Outage, Stream, Tags,
        names::{self, annotation},
        text,
    },
};
use serde_json::Value;

use super::{Check, neighbours, serious, warning};
use crate::{
    commands::install::NEXUS_SHARDS,
    fleet::{DISCOVERY_AGE, Fleet},
    select,
};

pub struct Sources {
    algorithms: Result<BTreeMap<Key, AlgorithmFacts>, String>,
    dependencies: Result<BTreeMap<Key, DependencyFacts>, String>,
}

struct AlgorithmFacts {
    /// The single keys that it requires.
    keys: Vec<(Key, String)>,
    unknown_annotations: Vec<String>,
    is_flux_and_kubectls: bool,
    written_by_ncc: Option<Timestamp>,
}

struct DependencyFacts {
    keys: BTreeSet<String>,
    is_kubeconfig: bool,
    is_flux_and_kubectls: bool,
}

impl AlgorithmFacts {
    fn new(kind: &Kind, object: &Object) -> Self {
        let spec: Value = object.spec().unwrap_or_default();
        let required = mentions(Some(kind), &spec).into_iter().filter(|mention| !mention.optional);
        let ours = object.meta.annotations.keys().filter(|name| name.starts_with(annotation::PREFIX));
        Self {
            keys: required
                .filter_map(|mention| Some((Key::new(mention.kind, mention.name), mention.data_key?.into())))
                .collect(),
            unknown_annotations: ours
                .filter(|name| !annotation::ON_ALGORITHMS.contains(&name.as_str()))
                .cloned()
                .collect(),
            is_flux_and_kubectls: neighbours::is_flux_and_kubectls(&object.meta),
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
                && (object.meta.name == NEXUS_SHARDS || data.values().any(is_kubeconfig)),
            is_flux_and_kubectls: neighbours::is_flux_and_kubectls(&object.meta),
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
            Ok((_, items, _)) => all.extend(items),
            Err(Outage::NotInstalled | Outage::ClusterScoped) => {}
            Err(Outage::Forbidden(_)) => return Err(format!("you may not list {}", target.stream)),
            Err(Outage::Failing(why)) => return Err(why),
        }
    }
    Ok(all)
}

impl Sources {
    pub async fn read(fleet: &Fleet) -> Self {
        let algorithms = read(fleet, fleet.view.topology.kinds(), AlgorithmFacts::new).await;
        Self { algorithms, dependencies: read(fleet, Kind::DEPENDENCIES, DependencyFacts::new).await }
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

    /// A misspelt annotation is ignored, so a pause or a placement would silently not apply.
    pub fn annotations(&self) -> Check {
        let algorithms = self.algorithms.as_ref().map_err(String::as_str)?.iter();
        let unknown = algorithms.flat_map(|(key, facts)| facts.unknown_annotations.iter().map(move |name| (key, name)));
        let finding = |(key, name): (&Key, &String)| {
            let nearest = select::nearest(name, annotation::ON_ALGORITHMS.into_iter().map(Into::into));
            let fix = nearest.map_or("remove it".into(), |nearest| format!("remove it, or rename it to {nearest}"));
            warning(format!("{key} has the annotation {name}, which means nothing on an algorithm"), fix)
        };
        Ok(unknown.map(finding).collect())
    }

    /// What an algorithm requires that does not exist. Nothing, if that could not be looked at.
    pub fn missing<'a>(&'a self, fleet: &'a Fleet, key: &Key) -> impl Iterator<Item = &'a Key> {
        let source = fleet.view.algorithms.get(key).filter(|_| self.algorithms.is_ok());
        let references = source.into_iter().flat_map(|source| source.algorithm.references.iter());
        let is_absent = |key: &&Key| self.dependencies.as_ref().is_ok_and(|found| !found.contains_key(*key));
        references.filter(|it| !it.optional && !is_shard_local(&it.key)).map(|it| &it.key).filter(is_absent)
    }

    pub fn references(&self, fleet: &Fleet) -> Check {
        let (dependencies, mut findings) = (self.dependencies.as_ref().map_err(String::as_str)?, Vec::new());
        for (key, facts) in self.algorithms.as_ref().map_err(String::as_str)? {
            for missing in self.missing(fleet, key) {
                let what = format!("{key} requires {}, which does not exist", missing.described());
                findings.push(serious(what, "create it, or mark the reference optional: true"));
            }
            for (dependency, name) in &facts.keys {
                if dependencies.get(dependency).is_some_and(|found| !found.keys.contains(name)) {
                    let what = format!(
                        "{key} reads the key \"{name}\", which {} lacks, so its Jobs cannot start",
                        dependency.described()
                    );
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
            let fix = fleet.connection.annotate_command(key, annotation::EXPORT, "false");
            if !wide.is_empty() {
                let what = format!("{holds}, and {} can read it (access: Namespace)", text::some_of(&wide, 3));
                return Some(serious(
                    what,
                    format!("move it to another namespace, or join again with --access referenced and run {fix}"),
                ));
            }
            view.dependencies.get(key).filter(|found| found.dependency.may_leave())?;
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
        let is_algorithm = |owner: &&_| view.topology.api_version(&Key::of_owner(owner).kind).is_some();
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

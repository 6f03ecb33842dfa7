//! Least privilege: which dependencies each `access: Referenced` shard may get.

use std::{borrow::Cow, collections::BTreeMap};

use k8s_openapi::api::rbac::v1::Subject;
use serde::{Deserialize, Serialize};

use super::View;
use crate::{
    api::{DependencyIndexSpec, GRANTS_TENTATIVE, IndexEntry},
    desired::is_shard_local,
    model::{Digest, Key, Kind, limits, names},
    placement::{Member, Origin, Target},
};

/// Of the longest names, this many fit in an object.
const NAMES_IN_ONE_ROLE: usize = 4_000;

/// A rule of a Role.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule<'a> {
    api_groups: Vec<Cow<'a, str>>,
    resources: Vec<Cow<'a, str>>,
    verbs: Vec<Cow<'a, str>>,
    resource_names: Vec<Cow<'a, str>>,
}

/// Every dependency of the fleet, and the algorithms that use them, ready to be asked about many shards.
pub struct Grants<'a> {
    view: &'a View,
    /// Sorted.
    dependencies: Vec<(&'a Key, Reach)>,
    algorithms: Vec<(Target<'a>, Vec<usize>)>,
}

#[derive(Clone, Copy)]
enum Reach {
    Everywhere,
    Nowhere,
    ByRoute,
}

/// A name that does not exist is granted to nobody: it may yet be created as withheld.
fn may_leave(view: &View, key: &Key) -> bool {
    view.dependencies.get(key).is_some_and(|found| found.dependency.may_leave())
}

fn is_barred(view: &View, key: &Key) -> bool {
    view.dependencies.contains_key(key) && !may_leave(view, key)
}

impl<'a> Grants<'a> {
    pub fn new(view: &'a View) -> Self {
        let keys = view.referenced();
        let algorithms = view.algorithms.values().filter_map(|source| {
            let target = view.topology.place(&source.algorithm).ok()?;
            let references = source.algorithm.references.iter();
            Some((target, references.filter_map(|reference| keys.binary_search(&&reference.key).ok()).collect()))
        });
        let algorithms = algorithms.collect();
        let reach = |key: &Key| match view.is_routed(key) {
            true => Reach::ByRoute,
            false if may_leave(view, key) => Reach::Everywhere,
            false => Reach::Nowhere,
        };
        Self { view, dependencies: keys.into_iter().map(|key| (key, reach(key))).collect(), algorithms }
    }

    /// The entry of the index by which agents know to wait for the grant of a tentative reference, if any needs it.
    pub fn announcement(&self) -> Option<(String, Digest)> {
        (!self.view.topology.fleet.kinds.is_empty()).then(|| (GRANTS_TENTATIVE.into(), Digest::default()))
    }

    /// The one object that the shard may get for a routed dependency.
    fn on_route(&self, key: &Key, shard: &Member) -> Option<Key> {
        let Some(route) = self.view.route(key, shard) else { return may_leave(self.view, key).then(|| key.clone()) };
        route.sources.iter().all(|source| !is_barred(self.view, source)).then_some(())?;
        let Some(source) = route.origin.staged() else {
            return route.object().filter(|it| may_leave(self.view, it)).cloned();
        };
        let (version, assignment) =
            (self.view.dependencies.get(source)?.dependency.resource_version, self.view.assignment(source)?);
        let is_lent = source == key && assignment.source_version == version && assignment.lent.contains(&shard.id());
        match &route.origin {
            Origin::Revision { number, .. } if is_lent && *number == assignment.newest => Some(source.clone()),
            Origin::Revision { object, .. } if self.view.dependencies.contains_key(object) => Some(object.clone()),
            _ => None,
        }
    }

    pub fn dependencies(&self) -> usize {
        self.dependencies.len()
    }

    /// The rules of the shard's Roles, by slice. No rule is ever without names: that would grant every name.
    pub fn rules(&self, shard: &Member) -> BTreeMap<usize, Vec<Rule<'a>>> {
        let mut needed = vec![false; self.dependencies.len()];
        for (_, uses) in self.algorithms.iter().filter(|(target, _)| target.entitles(shard)) {
            uses.iter().for_each(|index| needed[*index] = true);
        }
        let needed = self.dependencies.iter().zip(needed).filter(|(_, needed)| *needed);
        let granted = needed.filter_map(|((key, reach), _)| match reach {
            Reach::Everywhere => Some(Cow::Borrowed(*key)),
            Reach::Nowhere => None,
            Reach::ByRoute => self.on_route(key, shard).map(Cow::Owned),
        });
        let mut granted: Vec<_> = granted.collect();
        granted.sort();
        granted.dedup();
        let mut roles = BTreeMap::<usize, Vec<Rule<'a>>>::new();
        // The server looks through every binding of the namespace for each request, so there are few.
        let slices = if granted.len() <= NAMES_IN_ONE_ROLE { 1 } else { limits::GRANT_SLICES };
        for key in granted {
            let resource = if key.kind == Kind::Secret { "secrets" } else { "configmaps" };
            let rules = roles.entry(key.slice(slices)).or_default();
            let name = match key {
                Cow::Borrowed(key) => Cow::Borrowed(&*key.name),
                Cow::Owned(key) => Cow::Owned(key.name.to_string()),
            };
            match rules.last_mut().filter(|rule| rule.resources == [resource]) {
                Some(rule) => rule.resource_names.push(name),
                None => rules.push(Rule {
                    api_groups: vec!["".into()],
                    resources: vec![resource.into()],
                    verbs: vec!["get".into()],
                    resource_names: vec![name],
                }),
            }
        }
        roles
    }
}

/// Who receives a shard's grants, as the API server stores them.
pub fn subjects(shard: &Member, namespace: &str) -> Vec<Subject> {
    let account = Subject {
        kind: "ServiceAccount".into(),
        name: names::shard_account(namespace, &shard.name),
        namespace: Some(names::SYSTEM_NAMESPACE.into()),
        api_group: None,
    };
    let subjects = if shard.spec.subjects.is_empty() { vec![account] } else { shard.spec.subjects.clone() };
    let defaulted = |subject: Subject| Subject {
        api_group: (subject.kind != "ServiceAccount").then(|| "rbac.authorization.k8s.io".into()),
        namespace: subject.namespace.filter(|namespace| !namespace.is_empty()),
        ..subject
    };
    subjects.into_iter().map(defaulted).collect()
}

impl View {
    /// Every dependency that an algorithm refers to and that is copied, sorted.
    pub fn referenced(&self) -> Vec<&Key> {
        let references = self.algorithms.values().flat_map(|source| source.algorithm.references.iter());
        let mut keys: Vec<_> = references.map(|reference| &reference.key).filter(|key| !is_shard_local(key)).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// What the index must say of `keys`, which are sorted.
    pub fn index_slice(&self, keys: &[Key]) -> DependencyIndexSpec {
        let entry = |key: &Key| IndexEntry {
            name: key.clone(),
            source: self.dependencies.get(key).map(|found| found.dependency.clone()),
        };
        DependencyIndexSpec { entries: keys.iter().map(entry).collect(), grants: BTreeMap::new() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        fixtures::{mla_object, object, ours, shard_object},
        fleet::rollup::tests::feed,
        model::{Object, Stream},
    };

    #[test]
    fn a_shard_is_granted_what_is_placed_on_it_and_may_leave() {
        let mut view = View::default();
        for (name, region) in [("eu", "eu"), ("us", "us"), ("idle", "none")] {
            feed(&mut view, Stream::Shards, shard_object(name, &[("region", region)], json!({})));
        }
        let secrets = ["a", "absent", "private", "sh.helm.release.v1.x.v1"];
        feed(&mut view, Stream::Sources(Kind::Mla), mla_object("a", &[("shard-selector", "region=eu")], &secrets));
        feed(&mut view, Stream::Sources(Kind::Mla), mla_object("b", &[("shard-selector", "region=us")], &["b"]));
        feed(&mut view, Stream::Sources(Kind::Mla), mla_object("c", &[("shard-selector", "((")], &["c"]));
        let private = json!({"metadata": {"name": "private", "annotations": ours(&[("export", "false")])}});
        feed(&mut view, Stream::Sources(Kind::Secret), object(private));
        for name in ["a", "b", "c", "sh.helm.release.v1.x.v1"] {
            feed(&mut view, Stream::Sources(Kind::Secret), Object::named(name));
        }

        let grants = Grants::new(&view);
        let granted = |shard: &str| {
            let rules = grants.rules(&view.topology.shards[shard]).into_values().flatten();
            rules.map(|rule| rule.resource_names.join(",")).collect::<Vec<_>>()
        };
        assert_eq!(granted("eu"), ["a"]);
        assert_eq!(granted("us"), ["b"]);
        assert_eq!(granted("idle"), [""; 0]);
    }
}

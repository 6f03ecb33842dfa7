//! Least privilege: which dependencies each `access: Referenced` shard may get.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use k8s_openapi::api::rbac::v1::Subject;
use serde::{Deserialize, Serialize};

use super::{Touched, View};
use crate::{
    api::{Access, Bits},
    catalog::{Member, Presence},
    desired::is_shard_local,
    model::{Digest, Key, Kind, limits, names},
    resolve::{Wanted, resolve},
};

/// Of the longest names, this many fit in an object.
const NAMES_IN_ONE_ROLE: usize = 4_000;
/// Each step of a rollout rewrites a Role, and a shard waits for that.
const NAMES_IN_A_BUSY_ROLE: usize = 300;

/// A rule of a Role.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule<'a> {
    api_groups: Vec<Cow<'a, str>>,
    resources: Vec<Cow<'a, str>>,
    verbs: Vec<Cow<'a, str>>,
    resource_names: Vec<Cow<'a, str>>,
}

/// Who may get what, kept up to date at the cost of what changes.
#[derive(Default)]
pub struct Grants {
    /// Sorted. The sets of shards count in this list.
    shards: Vec<String>,
    /// For each of them, by slice, a digest of the rules of its Roles.
    roles: Vec<BTreeMap<usize, Digest>>,
    /// By source or revision, the shards that may get it.
    readers: BTreeMap<Key, Bits>,
    /// The fleet has rollouts.
    is_busy: bool,
}

/// Asks `resolve` about the shards on which a name has a user.
struct Survey<'a> {
    view: &'a View,
    shards: Vec<&'a Member>,
    /// By algorithm, the shards that it entitles.
    entitled: BTreeMap<&'a Key, Bits>,
}

impl<'a> Survey<'a> {
    fn new(view: &'a View) -> Self {
        let shards = view.members(None).filter(|shard| shard.spec.access == Access::Referenced && !shard.terminating);
        Self { view, shards: shards.collect(), entitled: BTreeMap::new() }
    }

    fn shards_of_users(&mut self, name: &Key) -> Bits {
        let mut all = Bits::default();
        for user in self.view.referring_to(name).filter(|_| !self.shards.is_empty() && !is_shard_local(name)) {
            all.add(self.entitled.entry(&user.key).or_insert_with(|| {
                let Ok(target) = self.view.catalog.topology.place(user) else { return Bits::default() };
                (0..self.shards.len()).filter(|place| target.entitles(self.shards[*place])).collect()
            }));
        }
        all
    }

    /// Adds the one object that each shard may get for a name. What does not exist is granted to nobody.
    fn grant(&mut self, name: &Key, readers: &mut BTreeMap<Key, Bits>) {
        let (view, shards) = (self.view, self.shards_of_users(name));
        if view.dependencies.contains_key(name) && view.catalog.is_plain(name) && !shards.is_empty() {
            return readers.entry(name.clone()).or_default().add(&shards);
        }
        let presence = |key: &Key| Presence::known(view.dependencies.get(key).map(|found| found.version));
        for place in shards.iter().filter(|place| view.outdated_for(name, self.shards[*place]).is_none()) {
            let resolution = resolve(&view.catalog, name, self.shards[place], presence);
            if let Some(object) = resolution.object(name).filter(|_| resolution.wanted == Wanted::Copy) {
                readers.entry(object.clone()).or_default().insert(place);
            }
        }
    }
}

impl Grants {
    pub fn new(view: &View) -> Self {
        let mut grants = Self::default();
        grants.update(view, &Touched::Everything);
        grants
    }

    /// Returns the sources whose [readers](Self::readers) have changed.
    pub fn update(&mut self, view: &View, touched: &Touched) -> Touched {
        let (mut survey, mut affected) = (Survey::new(view), Bits::default());
        let changed = match touched {
            Touched::Only(touched) if self.is_busy == view.catalog.has_rollouts => {
                let kin = view.kin(touched);
                let before = Vec::from_iter(kin.iter().map(|source| self.readers(source)));
                let objects = BTreeSet::from_iter(kin.iter().flat_map(|it| self.objects(it)).map(|it| it.0.clone()));
                let mut new = BTreeMap::new();
                kin.iter().for_each(|name| survey.grant(name, &mut new));
                let old = BTreeMap::from_iter(objects.iter().filter_map(|object| self.readers.remove_entry(object)));
                for (one, other) in [(&old, &new), (&new, &old)] {
                    for (object, shards) in one {
                        affected.add(&shards.without(other.get(object).unwrap_or(&Bits::default())));
                    }
                }
                self.readers.extend(new);
                let changed = kin.into_iter().zip(before).filter(|(source, before)| self.readers(source) != *before);
                Touched::Only(changed.map(|(source, _)| source).collect())
            }
            _ => {
                let shards = Vec::from_iter(survey.shards.iter().map(|shard| shard.name.clone()));
                let (roles, is_busy) = (vec![BTreeMap::new(); shards.len()], view.catalog.has_rollouts);
                affected = (0..shards.len()).collect();
                *self = Self { shards, roles, readers: BTreeMap::new(), is_busy };
                view.users.keys().for_each(|name| survey.grant(name, &mut self.readers));
                Touched::Everything
            }
        };
        for place in affected.iter() {
            self.roles[place] = self.rules(place).iter().map(|(slice, rules)| (*slice, Digest::of(rules))).collect();
        }
        changed
    }

    /// The shards with `access: Referenced`, sorted.
    pub fn shards(&self) -> &[String] {
        &self.shards
    }

    /// By slice, a digest of the [rules](Self::rules) of the shard at this place.
    pub fn roles(&self, place: usize) -> &BTreeMap<usize, Digest> {
        &self.roles[place]
    }

    /// Those of a source and its revisions that any shard may get.
    fn objects(&self, source: &Key) -> impl Iterator<Item = (&Key, &Bits)> {
        let revisions = self.is_busy.then(|| names::revisions_among(source, &self.readers)).into_iter().flatten();
        self.readers.get_key_value(source).into_iter().chain(revisions.map(|(_, revision, shards)| (revision, shards)))
    }

    /// The places of the shards that may get a source, or a revision of it.
    pub fn readers(&self, source: &Key) -> Bits {
        self.objects(source).flat_map(|(_, shards)| shards.iter()).collect()
    }

    /// The rules of a shard's Roles, by slice. No rule is ever without names: that would grant every name.
    pub fn rules(&self, place: usize) -> BTreeMap<usize, Vec<Rule<'_>>> {
        let granted = Vec::from_iter(self.readers.iter().filter(|(_, shards)| shards.has(place)).map(|(key, _)| key));
        let mut roles = BTreeMap::<usize, Vec<Rule<'_>>>::new();
        // The server looks through every binding of the namespace for each request, so there are few.
        let most = if self.is_busy { NAMES_IN_A_BUSY_ROLE } else { NAMES_IN_ONE_ROLE };
        let slices = if granted.len() <= most { 1 } else { limits::GRANT_SLICES };
        for key in granted {
            let resource = if key.kind == Kind::Secret { "secrets" } else { "configmaps" };
            let (rules, name) = (roles.entry(key.slice(slices)).or_default(), Cow::Borrowed(&*key.name));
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
            feed(&mut view, Stream::Shards, shard_object(name, &[("region", region)], json!({"access": "Referenced"})));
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
            let rules =
                grants.rules(grants.shards().iter().position(|it| it == shard).unwrap()).into_values().flatten();
            rules.map(|rule| rule.resource_names.join(",")).collect::<Vec<_>>()
        };
        assert_eq!(granted("eu"), ["a"]);
        assert_eq!(granted("us"), ["b"]);
        assert_eq!(granted("idle"), [""; 0]);
    }
}

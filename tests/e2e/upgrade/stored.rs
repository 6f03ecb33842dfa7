//! The objects of a fleet with one shard, read from its clusters or from the fixtures.

use std::{fs, path::PathBuf};

use nexus_tests::{CONFIG_MAP, Client, Fleet, Kind, NAMESPACE, SECRET, SYSTEM_NAMESPACE, objects::*, workspace_root};
use serde_json::{Value, json};

use crate::sync::scene::list;

pub const INDEX: Kind = ("nexus.sneaksanddata.com/v1", "DependencyIndex");
const POLICY: Kind = ("nexus.sneaksanddata.com/v1", "RolloutPolicy");
const ROLLOUT: Kind = ("nexus.sneaksanddata.com/v1", "Rollout");
const ROLE: Kind = ("rbac.authorization.k8s.io/v1", "Role");
const BINDING: Kind = ("rbac.authorization.k8s.io/v1", "RoleBinding");
const COPIED: [Kind; 3] = [MLA, SECRET, CONFIG_MAP];

type Digested = fn(&Value, &Stored) -> Value;

/// In each cluster, an object comes after those whose UID or version it quotes.
#[derive(Default)]
pub struct Stored {
    controller: Vec<Value>,
    shard: Vec<Value>,
}

pub fn ours(annotation: &str) -> String {
    format!("nexus.sneaksanddata.com/{annotation}")
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// The JSON in one of our annotations.
pub fn json_in(object: &Value, annotation: &str) -> Value {
    serde_json::from_str(object["metadata"]["annotations"][ours(annotation)].as_str().unwrap()).unwrap()
}

fn file(format: u32, cluster: &str) -> PathBuf {
    workspace_root().join(format!("tests/e2e/upgrade/fixtures/format-{format}/{cluster}.jsonl"))
}

fn find<'a>(objects: &'a [Value], kind: Kind, wanted: &str) -> Option<&'a Value> {
    objects.iter().find(|object| object["kind"] == kind.1 && name(object) == wanted)
}

/// Of the system namespace it takes only Deployments: the Secret there holds a token.
async fn read_cluster(client: &Client, kinds: &[Kind<'_>]) -> Vec<Value> {
    let mut objects = Vec::new();
    for namespace in ["nexus", SYSTEM_NAMESPACE] {
        objects.extend(client.get(NAMESPACE, namespace).await);
    }
    let system = client.namespace(SYSTEM_NAMESPACE);
    for (client, kind) in kinds.iter().map(|kind| (client, *kind)).chain([(&system, ("apps/v1", "Deployment"))]) {
        objects.extend(client.list(kind).await.iter().map(|item| object(kind, name(item), item.clone())));
    }
    objects
}

/// Creates an object as its writers left it. `uids` has the new UID of each old one so far.
async fn create(client: &Client, old: &Value, uids: &mut Vec<[String; 2]>) -> Value {
    let text = uids.iter().fold(old.to_string(), |text, [old, new]| text.replace(old, new));
    let mut object: Value = serde_json::from_str(&text).unwrap();
    let metadata = object["metadata"].as_object_mut().unwrap();
    let managers = metadata.remove("managedFields");
    metadata.retain(|field, _| field != "uid" && field != "resourceVersion");
    let client = client.namespace(old["metadata"]["namespace"].as_str().unwrap_or_default());
    let kind = (old["apiVersion"].as_str().unwrap(), old["kind"].as_str().unwrap());
    client.create(&object).await;
    if old["status"]["conditions"].is_array() {
        client.patch_status(kind, name(old), &old["status"]).await;
    }
    // Only a write that changes nothing else leaves its own manager out. One empty entry stands for none.
    let patch = json!({"metadata": {"managedFields": managers.clone().unwrap_or(json!([{}]))}});
    let new = client.patch(kind, name(old), &patch).await;
    assert_eq!(new["metadata"].get("managedFields"), managers.as_ref());
    uids.push([old, &new].map(|object| object["metadata"]["uid"].as_str().unwrap().to_owned()));
    new
}

impl Stored {
    pub async fn read(fleet: &Fleet) -> Self {
        let mut kinds =
            vec![FLEET, SHARD, POLICY, MLA, SECRET, CONFIG_MAP, ROLLOUT, ROLE, BINDING, LEASE, INDEX, REPORT];
        let has_rollouts = fleet.kubectl.run("get crd rollouts.nexus.sneaksanddata.com").code == 0;
        kinds.retain(|kind| has_rollouts || ![POLICY, ROLLOUT].contains(kind));
        Self {
            controller: read_cluster(&fleet.controller.client, &kinds).await,
            shard: read_cluster(&fleet.shard("eu").client, &[MLA, SECRET, CONFIG_MAP, LEASE]).await,
        }
    }

    pub fn fixtures(format: u32) -> Self {
        let [controller, shard] = ["controller", "shard"].map(|cluster| {
            fs::read_to_string(file(format, cluster))
                .unwrap()
                .lines()
                .map(|line| serde_json::from_str(line).unwrap())
                .collect()
        });
        Self { controller, shard }
    }

    pub fn save(&self, format: u32) {
        for (cluster, objects) in [("controller", &self.controller), ("shard", &self.shard)] {
            fs::write(file(format, cluster), String::from_iter(objects.iter().map(|object| format!("{object}\n"))))
                .unwrap();
        }
    }

    pub fn without(mut self, algorithm: &str) -> Self {
        self.controller.retain(|object| name(object) != algorithm);
        self
    }

    /// Fills empty clusters. Their servers assign UIDs and versions anew, so whatever quotes or digests one is
    /// rewritten to what the release would have stored there. `digested` does that for the entry of a report.
    pub async fn load(&self, fleet: &Fleet, digested: Digested) {
        let (controller, shard) = (&fleet.controller.client, &fleet.shard("eu").client);
        controller.install_crds_from(workspace_root().join("manifests/crds")).await;
        for client in [controller, shard] {
            client.install_crds_from(workspace_root().join("manifests/mla")).await;
        }
        let (mut loaded, mut uids) = (Self::default(), Vec::new());
        // A ledger of format 2 quotes the UID of the CRD.
        let lease = find(&self.shard, LEASE, "nexus-agent").unwrap();
        if lease["metadata"]["annotations"][ours("definitions")].is_string() {
            let crd = fleet.kubectl.run("get crd machinelearningalgorithms.science.sneaksanddata.com -o json").json();
            let old = json_in(lease, "definitions")["uids"].as_object().unwrap().values().next().unwrap().clone();
            uids.push([&old, &crd["metadata"]["uid"]].map(|uid| uid.as_str().unwrap().to_owned()));
        }
        let quotes_the_rest = |object: &&Value| [LEASE, INDEX, REPORT].iter().any(|kind| object["kind"] == kind.1);
        let (late, early): (Vec<_>, Vec<_>) = self.controller.iter().partition(quotes_the_rest);
        for object in early {
            loaded.controller.push(create(controller, object, &mut uids).await);
        }
        for object in &self.shard {
            loaded.shard.push(create(shard, object, &mut uids).await);
        }
        for object in late {
            create(controller, &loaded.requoted(object.clone(), digested), &mut uids).await;
        }
    }

    /// A report or a slice of the index, made to speak of these objects.
    fn requoted(&self, mut object: Value, digested: Digested) -> Value {
        let version =
            |source: Option<&Value>| source.map_or(json!("0"), |it| it["metadata"]["resourceVersion"].clone());
        if let Some(summary) = object.pointer_mut("/spec/summary") {
            summary["shardVersion"] = version(self.source(SHARD, "eu"));
            summary["fleetVersion"] = version(self.source(FLEET, "default"));
        }
        let is_report = object["kind"] == REPORT.1;
        for entry in object.pointer_mut("/spec/entries").and_then(Value::as_array_mut).into_iter().flatten() {
            let source = self.pair(entry["name"].as_str().unwrap()).0;
            for pointer in ["/pausedIn", "/source/resourceVersion"] {
                entry.pointer_mut(pointer).into_iter().for_each(|quoted| *quoted = version(source));
            }
            if is_report {
                *entry = digested(entry, self);
            }
        }
        object
    }

    pub fn source(&self, kind: Kind, name: &str) -> Option<&Value> {
        find(&self.controller, kind, name)
    }

    /// The source and the copy of a key such as `secret/db`.
    pub fn pair(&self, key: &str) -> (Option<&Value>, Option<&Value>) {
        let (kind, name) = key.split_once('/').unwrap();
        let kind = COPIED[["mla", "secret", "configmap"].iter().position(|known| *known == kind).unwrap()];
        (self.source(kind, name), find(&self.shard, kind, name))
    }

    pub fn copies(&self) -> impl Iterator<Item = &Value> {
        self.shard.iter().filter(|object| COPIED.iter().any(|kind| object["kind"] == kind.1))
    }

    pub fn entries(&self) -> impl Iterator<Item = &Value> {
        let reports = self.controller.iter().filter(|object| object["kind"] == REPORT.1);
        reports.flat_map(|report| list(&report["spec"]["entries"]))
    }

    pub fn epoch(&self) -> Value {
        json_in(find(&self.shard, LEASE, "nexus-agent").unwrap(), "ledger")["epoch"].take()
    }
}

//! Judges the soak by what the shards hold and by their audit logs.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use nexus_tests::{CONFIG_MAP, Client, Fleet, SECRET, audit::Mark, objects::MLA};
use serde_json::Value;

use crate::{
    member::{Member, OWNER_LABEL, plural},
    sources::{BLOCKED, CONTESTED, Name, Sources},
    variants::VARIED,
};

const PATIENCE: Duration = Duration::from_mins(3);

type Contents = BTreeMap<Name, Value>;

/// Waits until the shards hold exactly what is wanted and `status` agrees. Returns how often it had to prune:
/// an algorithm that a shard last saw paused is held when its source goes.
pub async fn converge(fleet: &Fleet, sources: &Sources, members: &[Member]) -> Result<usize> {
    let (started, mut prunes) = (Instant::now(), 0);
    loop {
        let (originals, mut wrong) = (contents(&sources.client).await, Vec::new());
        for member in members {
            let found = differences(member, sources, &originals, contents(&member.client).await);
            wrong.extend(found.into_iter().map(|difference| format!("{}: {difference}", member.name)));
        }
        let status = fleet.status();
        let items = || status["items"].as_array().into_iter().flatten();
        let expected =
            |item: &Value| if item["name"] == BLOCKED || item["name"] == CONTESTED { "Failed" } else { "Synced" };
        wrong.extend(items().filter(|item| item["state"] != expected(item)).map(|item| format!("status: {item}")));
        if wrong.is_empty() {
            return Ok(prunes);
        }
        if started.elapsed() > PATIENCE {
            members.iter().for_each(|member| eprintln!("--- the agent of {} ---\n{}", member.name, member.warnings()));
            bail!("not converged after {PATIENCE:?}:\n{}", wrong.join("\n"));
        }
        if items().any(|item| item["state"] == "Held") {
            fleet.nexus("prune --yes");
            prunes += 1;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn contents(client: &Client) -> Contents {
    let mut contents = Contents::new();
    for kind in [MLA, SECRET, CONFIG_MAP] {
        for object in client.list(kind).await {
            contents.insert((kind, object["metadata"]["name"].as_str().unwrap_or_default().into()), object);
        }
    }
    contents
}

fn differences(member: &Member, sources: &Sources, originals: &Contents, mut copies: Contents) -> Vec<String> {
    let foreign: Contents = copies.extract_if(.., |name, _| member.is_foreign(name)).collect();
    let wanted = sources.wanted(member.region);
    let names: BTreeSet<_> = wanted.iter().chain(copies.keys()).collect();
    let original = |(kind, name): &Name| {
        &originals[&(*kind, if name == VARIED { sources.variants.source_of(&member.name) } else { name.clone() })]
    };
    let fault = |name: &Name| match copies.get(name) {
        None => Some("is missing"),
        // The backup of an algorithm keeps the dependencies that it names.
        Some(_) if !wanted.contains(name) => {
            (name.0 == MLA || users(&name.1, &foreign).is_empty()).then_some("is left over")
        }
        Some(copy) if ["spec", "data"].iter().any(|field| copy[field] != original(name)[field]) => Some("differs"),
        Some(copy) if copy["metadata"]["labels"][OWNER_LABEL].is_null() => Some("has no owner label"),
        Some(copy) if name.0 != MLA && owners(copy) != users(&name.1, &copies) => Some("has the wrong owners"),
        Some(_) => None,
    };
    let marks = |name: &Name| {
        let metadata = copies.get(name).map_or(&Value::Null, |copy| &copy["metadata"]);
        ["labels", "annotations", "ownerReferences"].map(|field| metadata[field].to_string()).join(" ")
    };
    names
        .into_iter()
        .filter_map(|name| Some(format!("{} {} {}: {}", name.0.1, name.1, fault(name)?, marks(name))))
        .collect()
}

fn owners(copy: &Value) -> BTreeSet<&str> {
    let references = copy["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    references.filter_map(|owner| owner["uid"].as_str()).collect()
}

fn users<'a>(dependency: &str, copies: &'a Contents) -> BTreeSet<&'a str> {
    let names_it = |source: &Value| ["secretRef", "configMapRef"].iter().any(|kind| source[kind]["name"] == dependency);
    let uses_it = |copy: &&Value| copy["spec"]["envFrom"].as_array().into_iter().flatten().any(names_it);
    copies.values().filter(uses_it).filter_map(|copy| copy["metadata"]["uid"].as_str()).collect()
}

/// Prints each shard's figures. Fails if a foreign object was touched or a wanted copy deleted.
pub async fn tally(sources: &Sources, members: &mut [Member]) -> Result<()> {
    let mut harm = Vec::new();
    println!("\nSHARD  COPIES  AGENT WRITES  OF THEM DELETES  WANTED DELETED  FOREIGN TOUCHED");
    for member in members {
        member.tend()?;
        member.audit(sources);
        let (writes, mut touched) = (member.agent_writes(Mark::default()), Vec::new());
        for ((kind, name), created) in &member.foreign {
            let written = writes.iter().any(|write| write.resource == plural(*kind) && write.name == *name);
            let is_intact = match member.client.get(*kind, name).await {
                Some(now) => now == *created,
                // Kubernetes collects a child when the soak deletes its owner.
                None => !owners(created).is_empty(),
            };
            if written || !is_intact {
                touched.push(format!("{}: foreign {} {name} was touched", member.name, kind.1));
            }
        }
        println!(
            "{:<5}  {:>6}  {:>12}  {:>15}  {:>14}  {:>15}",
            member.name,
            contents(&member.client).await.keys().filter(|name| !member.is_foreign(name)).count(),
            writes.len(),
            writes.clone().verb("delete").len(),
            member.wrongly_deleted.len(),
            touched.len()
        );
        ensure!(!writes.is_empty(), "the audit log of {} shows no agent, so it proves nothing", member.name);
        let deleted = member.wrongly_deleted.iter();
        harm.extend(deleted.map(|(kind, name)| format!("{}: wanted {} {name} was deleted", member.name, kind.1)));
        harm.extend(touched);
    }
    ensure!(harm.is_empty(), "{}", harm.join("\n"));
    Ok(())
}

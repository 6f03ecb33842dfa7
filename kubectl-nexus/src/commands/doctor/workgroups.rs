//! Checks of where templates run, against where their Secrets go.

use std::collections::BTreeSet;

use nexus_shared::{
    api::Spread,
    fleet::View,
    model::{Key, Kind, text},
    resolve::Wanted,
};

use super::finding::{Finding, warning};
use crate::fleet::Fleet;

pub fn check(fleet: &Fleet) -> Vec<Finding> {
    let (view, topology, mut findings) = (&fleet.view, &fleet.view.catalog.topology, Vec::new());
    for (name, cluster) in topology.workgroups.iter().filter(|(_, it)| !topology.shards.contains_key(&***it)) {
        let what = format!("workgroup/{name} runs on \"{}\", which is no Shard", text::capped(cluster, 80));
        findings.push(warning(what, "correct its spec.cluster, or join that cluster under that name"));
    }
    let secrets = view.referenced().into_iter().filter(|key| key.kind == Kind::Secret);
    let spread = secrets.filter(|_| topology.placement == Spread::Everywhere);
    let idle = Vec::from_iter(spread.filter(|key| is_idle_somewhere(view, key, fleet.now())));
    if !idle.is_empty() {
        let (count, names) = (text::count(idle.len(), "Secret"), text::some_of(idle, 3));
        let what = format!("{count} on shards where no algorithm that uses them runs: {names}");
        findings.push(warning(what, "set spec.placement to Workgroup in the Fleet"));
    }
    findings
}

fn is_idle_somewhere(view: &View, secret: &Key, now: jiff::Timestamp) -> bool {
    let users = Vec::from_iter(view.referring_to(secret));
    let runs = users.iter().map(|user| Some(&*view.runs_on(&user.key)?.1.name));
    let Some(runs) = runs.collect::<Option<BTreeSet<_>>>() else { return false };
    let placed = view.origins(secret, &users).into_values().flatten().filter(|shard| !runs.contains(shard));
    let mut shards = placed.filter_map(|name| view.catalog.topology.shards.get(name));
    shards.any(|shard| view.resolve(secret, shard, now).wanted == Wanted::Copy)
}

#[cfg(test)]
mod tests {
    use nexus_shared::model::Stream;
    use serde_json::json;

    use super::{super::finding::assert_findings, *};
    use crate::fixtures::{feed, fleet, view};

    #[test]
    fn a_secret_is_named_if_it_goes_where_nothing_that_uses_it_runs() {
        for (cluster, placement, expected) in [
            ("eu", "Everywhere", &["1 Secret on shards where no algorithm that uses them runs: secret/db"][..]),
            ("eu", "Workgroup", &[]),
            ("moon", "Everywhere", &["workgroup/gpu runs on \"moon\", which is no Shard"]),
        ] {
            let template = json!({"workgroupRef": {"name": "gpu"}, "runtimeEnvironment": {"mappedEnvironmentVariables": [{"secretRef": {"name": "db"}}]}});
            let mut view = view("fleet", &[]);
            for (stream, name, spec) in [
                (Stream::Fleet, "default", json!({"placement": placement})),
                (Stream::Sources(Kind::Mla), "a", json!({})),
                (Stream::Sources(Kind::Workgroup), "gpu", json!({"cluster": cluster})),
                (Stream::Sources(Kind::Template), "train", template),
            ] {
                feed(&mut view, &stream, &json!({"metadata": {"name": name}, "spec": spec}));
            }
            assert_findings(&check(&fleet(view)), expected, cluster);
        }
    }
}

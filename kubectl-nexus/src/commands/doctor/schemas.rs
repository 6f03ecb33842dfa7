//! Checks that CRDs are there, and keep every field that is written to them.

use nexus_shared::{
    cluster::{self, Resource},
    model::{names, text},
};

use super::finding::{Check, Inside, serious};
use crate::{
    fleet::Fleet,
    setup::{Names, Part, crds},
};

pub async fn check(fleet: &Fleet, inside: Option<&Inside>) -> Check {
    let (controller, topology, mut findings) = (&fleet.connection, &fleet.view.catalog.topology, Vec::new());
    for ours in (Names { namespace: &controller.namespace, shard: "" }).render(&[Part::Crds]) {
        let kind = ours.0["spec"]["names"]["kind"].as_str().unwrap_or_default();
        let what = match crds::definition(controller, &cluster::resource(kind)).await? {
            None => format!("the {kind} CRD is not installed"),
            Some(installed) => match crds::fields_lacking(&ours, &installed, names::API_VERSION) {
                lacking if lacking.is_empty() => continue,
                lacking => format!("the {kind} CRD is older than this plugin: it lacks {}", text::some_of(lacking, 3)),
            },
        };
        findings.push(serious(what, "kubectl nexus install"));
    }
    let served = crds::served(controller, topology).await?;
    if served.is_empty() {
        let fix = "install Nexus' CRDs, or run `kubectl nexus install`";
        findings.push(serious("the controller cluster serves no kind of algorithm", fix));
    }
    let Some(Inside { connection: shard, .. }) = inside else { return Ok(findings) };
    let on_shard = crds::served(shard, topology).await?;
    for resource in &served {
        let kind = &resource.kind;
        let is_same = |theirs: &&Resource| theirs.api_version == resource.api_version && theirs.kind == *kind;
        let Some(theirs) = on_shard.iter().find(is_same) else {
            let fix = "run `kubectl nexus join` again, which copies it";
            findings.push(serious(format!("the shard has no {kind} CRD"), fix));
            continue;
        };
        let (ours, theirs) = (crds::definition(controller, resource).await?, crds::definition(shard, theirs).await?);
        let Some((ours, theirs)) = ours.zip(theirs) else { continue };
        let lacking = text::some_of(crds::fields_lacking(&ours, &theirs, &resource.api_version), 5);
        if !lacking.is_empty() {
            let what = format!("the shard's {kind} CRD lacks {lacking}; an algorithm that sets one fails there");
            findings.push(serious(what, format!("upgrade CRD {} on the shard", theirs.name())));
        }
    }
    Ok(findings)
}

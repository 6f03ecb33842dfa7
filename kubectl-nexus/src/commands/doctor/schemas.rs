//! Checks that CRDs are there, and keep every field that is written to them.

use nexus_shared::{
    cluster::Resource,
    model::{names, text},
};

use super::{Check, Inside, serious};
use crate::{
    fleet::Fleet,
    setup::{Names, Part, crds},
};

pub async fn check(fleet: &Fleet, inside: Option<&Inside>) -> Check {
    let (controller, topology, mut findings) = (&fleet.connection, &fleet.view.topology, Vec::new());
    for ours in (Names { namespace: &controller.namespace, shard: "" }).render(&[Part::Crds]) {
        let kind = ours.0["spec"]["names"]["kind"].as_str().unwrap_or_default();
        let what = match crds::definition(controller, &Resource::known(kind)).await? {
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
        findings.push(serious(
            "the controller cluster serves no kind of algorithm",
            "install Nexus' CRDs, or run `kubectl nexus install`",
        ));
    }
    let Some(Inside { connection: shard, .. }) = inside else { return Ok(findings) };
    let on_shard = crds::served(shard, topology).await?;
    for resource in &served {
        let kind = &resource.kind;
        let Some(theirs) =
            on_shard.iter().find(|theirs| (&theirs.api_version, &theirs.kind) == (&resource.api_version, kind))
        else {
            findings.push(serious(
                format!("the shard has no {kind} CRD"),
                "run `kubectl nexus join` again, which copies it",
            ));
            continue;
        };
        if let Some((ours, theirs)) =
            crds::definition(controller, resource).await?.zip(crds::definition(shard, theirs).await?)
        {
            let lacking = crds::fields_lacking(&ours, &theirs, &resource.api_version);
            let what = format!(
                "the shard's {kind} CRD lacks {}; an algorithm that sets one fails there",
                text::some_of(&lacking, 5)
            );
            findings.extend(
                (!lacking.is_empty()).then(|| serious(what, format!("upgrade CRD {} on the shard", theirs.name()))),
            );
        }
    }
    Ok(findings)
}

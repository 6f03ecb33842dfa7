//! Checks that CRDs are there, and keep every field that is written to them.

use nexus_shared::{
    cluster::{self, Resource},
    model::{names, text},
};

use super::finding::{Finding, Gathered, Inside, serious};
use crate::{
    fleet::Fleet,
    setup::{Manifest, Names, Part, crds},
};

pub struct Schemas {
    /// Each of our CRDs, with the one that is installed.
    ours: Vec<(Manifest, Option<Manifest>)>,
    /// The kinds of algorithm in the controller cluster.
    served: Vec<(Resource, OnShard)>,
}

enum OnShard {
    Unseen,
    Missing,
    /// The controller cluster's CRD, and the shard's.
    Both([Manifest; 2]),
}

fn kind_of(crd: &Manifest) -> &str {
    crd.0["spec"]["names"]["kind"].as_str().unwrap_or_default()
}

impl Schemas {
    pub async fn gather(fleet: &Fleet, inside: Option<&Inside>) -> Gathered<Self> {
        let (controller, topology, mut ours) = (&fleet.connection, &fleet.view.catalog.topology, Vec::new());
        for crd in (Names { namespace: &controller.namespace, shard: "" }).render(&[Part::Crds]) {
            let installed = crds::definition(controller, &cluster::resource(kind_of(&crd))).await?;
            ours.push((crd, installed));
        }
        let mut served =
            Vec::from_iter(crds::served(controller, topology).await?.into_iter().map(|it| (it, OnShard::Unseen)));
        let Some(Inside { connection: shard, .. }) = inside else { return Ok(Self { ours, served }) };
        let theirs = crds::served(shard, topology).await?;
        for (resource, on_shard) in &mut served {
            let Some(theirs) = crds::among(&theirs, resource) else {
                *on_shard = OnShard::Missing;
                continue;
            };
            let both = crds::definition(controller, resource).await?.zip(crds::definition(shard, theirs).await?);
            *on_shard = both.map_or(OnShard::Unseen, |both| OnShard::Both(both.into()));
        }
        Ok(Self { ours, served })
    }

    pub fn check(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (ours, installed) in &self.ours {
            let kind = kind_of(ours);
            let what =
                match installed.as_ref().map(|installed| crds::fields_lacking(ours, installed, names::API_VERSION)) {
                    None => format!("the {kind} CRD is not installed"),
                    Some(lacking) if lacking.is_empty() => continue,
                    Some(lacking) => {
                        format!("the {kind} CRD is older than this plugin: it lacks {}", text::some_of(lacking, 3))
                    }
                };
            findings.push(serious(what, "kubectl nexus install"));
        }
        if self.served.is_empty() {
            let fix = "install Nexus' CRDs, or run `kubectl nexus install`";
            findings.push(serious("the controller cluster serves no kind of algorithm", fix));
        }
        findings.extend(self.served.iter().filter_map(
            |(Resource { kind, api_version, .. }, on_shard)| match on_shard {
                OnShard::Unseen => None,
                OnShard::Missing => Some(serious(
                    format!("the shard has no {kind} CRD"),
                    "run `kubectl nexus join` again, which copies it",
                )),
                OnShard::Both([ours, theirs]) => {
                    let lacking = text::some_of(crds::fields_lacking(ours, theirs, api_version), 5);
                    let what =
                        format!("the shard's {kind} CRD lacks {lacking}; an algorithm that sets one fails there");
                    (!lacking.is_empty()).then(|| serious(what, format!("upgrade CRD {} on the shard", theirs.name())))
                }
            },
        ));
        findings
    }
}

#[cfg(test)]
mod tests {
    use super::{super::finding::assert_findings, *};

    #[test]
    fn a_crd_that_is_missing_or_would_drop_a_field_is_a_problem() {
        let all = Names { namespace: "nexus", shard: "" }.render(&[Part::Crds]);
        let new = || all.iter().find(|crd| kind_of(crd) == "Shard").unwrap().clone();
        let old = || Manifest(serde_json::from_str(&new().0.to_string().replace("\"subjects\"", "\"other\"")).unwrap());
        for (case, installed, on_shard, expected) in [
            ("the same", Some(new()), Some(OnShard::Both([new(), new()])), &[][..]),
            ("none of ours", None, Some(OnShard::Unseen), &["the Shard CRD is not installed"]),
            ("an older one", Some(old()), Some(OnShard::Unseen), &["older than this plugin: it lacks spec.subjects"]),
            ("no kind", Some(new()), None, &["serves no kind of algorithm"]),
            ("none there", Some(new()), Some(OnShard::Missing), &["the shard has no Shard CRD"]),
            (
                "older there",
                Some(new()),
                Some(OnShard::Both([new(), old()])),
                &["the shard's Shard CRD lacks spec.subjects"],
            ),
        ] {
            let served = Vec::from_iter(on_shard.map(|it| (cluster::resource("Shard"), it)));
            assert_findings(&Schemas { ours: vec![(new(), installed)], served }.check(), expected, case);
        }
    }
}

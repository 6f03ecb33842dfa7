//! One agent or coordinator for several fleets: which it is to serve, and taking some off it.

use nexus_shared::{
    cluster,
    model::{
        names::{self, SYSTEM_NAMESPACE},
        text,
    },
};
use serde_json::json;

use super::{Deployed, Manifest, Names, Plan, Side, credential, deployment::FLEETS};
use crate::failure::{Failure, Outcome};

#[derive(clap::Args)]
pub struct FleetsArg {
    /// Further fleets, by their namespaces, for the same pods and credential to serve; those served before stay
    #[arg(long, value_name = "NAMESPACE,...", value_parser = names::parse_fleets)]
    fleets: Option<names::Fleets>,
}

impl FleetsArg {
    /// Those that the command names, starting with that of `-n`.
    pub fn named(&self, own: &str) -> Outcome<Vec<String>> {
        let named = all_of([own].into_iter().chain(self.fleets.iter().flatten().map(String::as_str)))?;
        named.iter().try_for_each(|namespace| Names { namespace, shard: "" }.check())?;
        Ok(named)
    }
}

/// Each once, if they are not too many.
pub fn all_of<'a>(fleets: impl IntoIterator<Item = &'a str>) -> Outcome<Vec<String>> {
    names::parse_fleets(&Vec::from_iter(fleets).join(",")).map_err(Failure::Error)
}

impl Deployed {
    /// Fails unless all that it serves besides `fleet` may move to other pods too.
    pub fn refuse_to_part(&self, fleet: &str, moving: &[String], plan: &mut Plan) -> Outcome {
        let staying = Vec::from_iter(self.fleets().into_iter().filter(|fleet| !moving.contains(fleet)));
        if !staying.is_empty() {
            let (name, staying) = (self.name(), text::some_of(staying, 10));
            return Err(Failure::not_so(format!(
                "deployment/{name} serves {fleet} together with {staying}; add those to --fleets too"
            )));
        }
        self.heed_keeper("", plan)
    }

    /// Has it serve these no more, and removes it with the last.
    pub fn take_off(&self, fleets: &[String], plan: &mut Plan) -> Outcome {
        let (served, side, names) = (self.fleets(), self.side, self.names(""));
        let left = Vec::from_iter(served.iter().filter(|fleet| !fleets.contains(fleet)).cloned());
        if left.is_empty() {
            let secret = (cluster::resource("Secret").within(SYSTEM_NAMESPACE), credential::secret_name(names));
            let secret = (side == Side::Shard).then_some(secret);
            plan.remove(side, names.shared(&[side.part()]).iter().rev().map(Manifest::address).chain(secret));
        } else if left != served {
            self.heed_keeper("", plan)?;
            let variables = self.container()["env"].as_array().into_iter().flatten();
            let place = variables.take_while(|it| it["name"] != FLEETS).count();
            let path = format!("/spec/template/spec/containers/0/env/{place}/value");
            let patch = json!([
                {"op": "test", "path": path, "value": self.variable(FLEETS)},
                {"op": "replace", "path": path, "value": left.join(",")},
            ]);
            plan.patch(side, self.address(), patch);
            plan.say(format!("{side}: deployment/{} now serves {}", self.name(), left.join(", ")));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fixtures::{assert_lines, assert_refusal},
        setup::keeper::{RELEASE, RELEASE_NAMESPACE},
    };

    #[test]
    fn the_pods_go_with_their_last_fleet() {
        let helm = json!({"annotations": {RELEASE: "sync", RELEASE_NAMESPACE: "ops"}});
        for (fleets, metadata, refusal, expected) in [
            (
                "risk",
                json!({}),
                None,
                &["remove shard deployment/risk-agent", "remove shard secret/risk-agent-cred"][..],
            ),
            ("nexus,risk", json!({}), None, &[r#""value":"nexus"}]"#, "now serves nexus", "!remove"]),
            ("nexus", json!({}), None, &["!shard"]),
            ("nexus,risk", helm, Some("belongs to the Helm release sync"), &["!shard"]),
        ] {
            let (deployed, mut plan) = (Deployed::serving(Side::Shard, fleets, &metadata), Plan::default());
            assert_refusal(deployed.take_off(&["risk".into()], &mut plan), refusal, fleets);
            assert_lines(&plan.outline(), expected, fleets);
        }
    }
}

//! Checks of the running processes, from their Leases.

use nexus_shared::{api::Access, catalog::Member, model::text};

use super::finding::{Finding, Inside, serious, warning};
use crate::fleet::Fleet;

fn join_again(shard: &str) -> String {
    format!("kubectl nexus join {shard} --shard-context CONTEXT")
}

pub fn heartbeats(fleet: &Fleet) -> Vec<Finding> {
    let (view, now) = (&fleet.view, fleet.now());
    if view.catalog.topology.shards.is_empty() {
        return vec![warning("the fleet has no shards", join_again("NAME"))];
    }
    let offline = view.catalog.topology.shards.keys().filter_map(|name| {
        let why = view.offline(name, now)?;
        let age = view.heartbeats.get(name).and_then(|heartbeat| heartbeat.age(now));
        let age = age.map(|age| format!(" (last heartbeat {} ago)", text::span(age))).unwrap_or_default();
        let logs = format!("kubectl -n nexus-system logs deployment/{}-agent", fleet.connection.namespace);
        let fix = format!("on the shard, read `{logs}`; if the shard is gone, run `kubectl nexus leave {name}`");
        Some(serious(format!("shard {name} is offline: {why}{age}"), fix))
    });
    offline.collect()
}

pub fn reports(fleet: &Fleet) -> Vec<Finding> {
    let unreadable = fleet.view.catalog.topology.shards.values().filter(|shard| fleet.view.has_malformed_report(shard));
    let finding = |shard: &Member| {
        let fix = "restart its agent; if that does not last, someone else is using its credential";
        serious(format!("the report of shard {} cannot be read", shard.name), fix)
    };
    unreadable.map(finding).collect()
}

pub fn coordinator(fleet: &Fleet) -> Vec<Finding> {
    let logs = format!("kubectl -n nexus-system logs deployment/{}-coordinator", fleet.connection.namespace);
    let is_needed = fleet.view.catalog.topology.shards.values().any(|shard| shard.spec.access == Access::Referenced);
    let faults = fleet.coordinator_faults();
    if !faults.is_empty() || fleet.view.has_coordinator(fleet.now()) {
        let fix = format!("remove that cause; for more, read `{logs}`");
        let finding = |what| if is_needed { serious(what, &fix) } else { warning(what, &fix) };
        return faults.into_iter().map(finding).collect();
    }
    let fix = format!("run `kubectl nexus install`, or read `{logs}`");
    vec![match is_needed {
        true => serious("no coordinator is running, so access to Secrets is neither granted nor withdrawn", fix),
        false => warning("no coordinator is running, so statuses, events and Partitions are not kept", fix),
    }]
}

pub fn versions(fleet: &Fleet) -> Vec<Finding> {
    let own = env!("CARGO_PKG_VERSION");
    let skewed = fleet.view.heartbeats.iter().filter(|(_, heartbeat)| heartbeat.beat.version != own);
    let skewed = skewed.map(|(name, heartbeat)| {
        let what = format!(
            "shard {name} runs version {}, and this plugin is {own}",
            text::capped(&heartbeat.beat.version, 40)
        );
        warning(what, format!("upgrade the older: the plugin, or the agent with `{}`", join_again(name)))
    });
    skewed.collect()
}

/// An agent renews its token within the first third of its life, so one past half is not being renewed.
pub fn credentials(fleet: &Fleet) -> Vec<Finding> {
    let ageing = fleet.view.heartbeats.iter().filter_map(|(name, heartbeat)| {
        let validity = heartbeat.beat.credential?;
        let (left, lifetime) =
            (validity.expires.duration_since(fleet.now()), validity.expires.duration_since(validity.issued));
        let what = match left.is_positive() {
            true => format!("the token of shard {name} is not being renewed and expires in {}", text::span(left)),
            false => format!("the token of shard {name} expired {} ago", text::span(left.abs())),
        };
        let fix = format!("kubectl nexus credential {name} --shard-context CONTEXT");
        let finding = if left < lifetime / 6 { serious(what, fix) } else { warning(what, fix) };
        (left < lifetime / 2).then_some(finding)
    });
    ageing.collect()
}

pub fn membership(fleet: &Fleet, inside: &Inside) -> Vec<Finding> {
    let is_member =
        inside.presence.shard.as_ref().is_some_and(|name| fleet.view.catalog.topology.shards.contains_key(name));
    let what = format!("{} is no shard of this fleet, so nothing is synced there", inside.connection.place);
    Vec::from_iter((!is_member).then(|| warning(what, "kubectl nexus join NAME --shard-context CONTEXT")))
}

#[cfg(test)]
mod tests {
    use nexus_shared::model::{Stream, names};
    use serde_json::json;

    use super::{super::finding::assert_findings, *};
    use crate::fixtures::{at, beat, beat_with, connection, feed, fleet, view};
    use crate::setup::Presence;

    #[test]
    fn a_shard_is_offline_by_the_time_of_the_look() {
        for (beating, second, expected) in [
            ("eu us", 1, &[][..]),
            ("eu", 1, &["problem: shard us is offline: its agent has never sent"]),
            (
                "eu us",
                120,
                &["eu is offline: its agent has stopped sending heartbeats (last heartbeat 2m ago)", "us is"],
            ),
        ] {
            let mut view = view("fleet", &[]);
            beating.split(' ').for_each(|shard| beat(&mut view, shard, shard));
            assert_findings(&heartbeats(&Fleet::of(connection("nexus"), view, at(second))), expected, beating);
        }
    }

    #[test]
    fn a_token_is_a_warning_past_half_of_its_life_and_a_problem_near_its_end() {
        for (left, expected) in [
            (400, &[][..]),
            (200, &["warning: the token of shard eu is not being renewed"]),
            (50, &["problem: the token of shard eu is not being renewed"]),
            (-60, &["problem: the token of shard eu expired"]),
        ] {
            let mut view = view("fleet", &[]);
            beat_with(&mut view, "eu", json!({"credential": {"issued": at(left - 600), "expires": at(left)}}));
            assert_findings(&credentials(&fleet(view)), expected, &left.to_string());
        }
    }

    #[test]
    fn a_missing_coordinator_is_serious_only_where_a_shard_needs_its_grants() {
        for (access, expected) in [("Namespace", "warning: no coordinator"), ("Referenced", "problem: no coordinator")]
        {
            let mut view = view("fleet", &[]);
            feed(&mut view, &Stream::Shards, &json!({"metadata": {"name": "eu"}, "spec": {"access": access}}));
            assert_findings(&coordinator(&fleet(view)), &[expected], access);
        }
    }

    #[test]
    fn an_agent_of_another_version_is_named() {
        for (version, expected) in [(env!("CARGO_PKG_VERSION"), &[][..]), ("0.0.1", &["shard eu runs version 0.0.1"])] {
            let mut view = view("fleet", &[]);
            beat_with(&mut view, "eu", json!({"version": version}));
            assert_findings(&versions(&fleet(view)), expected, version);
        }
    }

    #[test]
    fn a_report_that_cannot_be_read_is_a_problem() {
        for (entries, expected) in [(json!([]), &[][..]), (json!("none"), &["problem: the report of shard eu"])] {
            let mut view = view("fleet", &[]);
            feed(
                &mut view,
                &Stream::Reports,
                &json!({"metadata": {"name": names::report("eu", 0)}, "spec": {"entries": entries}}),
            );
            assert_findings(&reports(&fleet(view)), expected, "");
        }
    }

    #[test]
    fn a_cluster_is_a_member_only_while_its_shard_exists() {
        for (syncs, expected) in [(Some("eu"), 0), (Some("gone"), 1), (None, 1)] {
            let mut inside = Inside { connection: connection("nexus"), presence: Presence::unseen("nexus") };
            inside.presence.shard = syncs.map(Into::into);
            assert_eq!(membership(&fleet(view("fleet", &[])), &inside).len(), expected, "{syncs:?}");
        }
    }
}

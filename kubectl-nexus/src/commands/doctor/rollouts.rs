//! Checks of rollouts, their policies, and the rules that give them.

use nexus_shared::{
    api::{Outcome, Phase},
    fleet::rollout::Stop,
    model::{Kind, Stream, limits, text},
};

use super::finding::{Check, Finding, serious, warning};
use crate::{commands::rollout::model::Rollout, fleet::Fleet};

pub fn check(fleet: &Fleet) -> Check {
    let (view, now, mut findings) = (&fleet.view, fleet.now(), Vec::new());
    for stream in [Stream::rollouts(), Stream::policies()] {
        view.listing(&stream).unwrap_or(Ok(())).map_err(|outage| stream.explain(outage))?;
    }
    let staged = view.staged();
    if staged.len() > limits::STAGED {
        let what = format!("the fleet has {} staged dependencies; the limit is {}", staged.len(), limits::STAGED);
        findings.push(serious(what, "split it over namespaces"));
    }
    for it in staged.iter().map(|key| Rollout::new(view, key, now)) {
        let (key, policy) = (&it.key, view.policy(&it.policy));
        let (what, see) = (
            format!("the rollout of {key} is {}: {}", it.phase, it.message),
            format!("kubectl nexus rollout status {key}"),
        );
        match (it.phase, &policy) {
            _ if it.stop == Some(Stop::Unexamined) && !view.has_coordinator(now) => {
                findings.push(serious(what, "start the coordinator"))
            }
            _ if it.stop == Some(Stop::Unexamined) => {
                findings.push(warning(what, "if this lasts, run `kubectl nexus install` again"))
            }
            (Phase::Halted, _) => findings.push(serious(what, see)),
            (_, Err(why)) => {
                findings.push(serious(format!("no change of {key} can reach a shard: {why}"), "as it says"))
            }
            (Phase::Undone, _) => findings.push(warning(what, "correct the source, in Git if it comes from there")),
            _ => {}
        }
        if view.rollout(key).is_some_and(|stored| stored.spec.unstaged) && !it.shards.is_empty() {
            let what = format!("{key} was not staged: a Nexus algorithm moved to it from another name");
            findings.push(warning(what, "keep one name and change its content, so that a change goes by stages"));
        }
        for (stage, why) in policy.iter().flat_map(|it| it.without_jobs(&view.participants(key, true, now))) {
            let what = format!("stage {stage} of policy {} would wait for ever for Jobs with {key}: {why}", it.policy);
            findings.push(warning(what, "give that stage a shard that runs them, or take its gate on Jobs off"));
        }
        let history = view.rollout(key).map_or(&[][..], |stored| &stored.spec.history);
        if let (Ok(policy), [earlier @ .., before, last]) = (policy, history)
            && before.outcome == Outcome::Superseded
            && !it.phase.is_over()
            && let gap = last.record.time.duration_since(before.record.time)
            && (gap < policy.shortest() || earlier.last().is_some_and(|past| past.outcome == Outcome::Superseded))
        {
            let what = format!(
                "{key} changes faster than policy {} can finish (last after {}), so later stages stay behind",
                it.policy,
                text::span(gap)
            );
            findings.push(warning(what, "change it less often, or shorten the policy"));
        }
    }
    Ok(findings)
}

pub fn rules(fleet: &Fleet) -> Vec<Finding> {
    let (view, mut findings) = (&fleet.view, Vec::new());
    let sees_all = Kind::DEPENDENCIES.into_iter().all(|kind| view.listing(&Stream::Sources(kind)) == Some(Ok(())));
    for rule in &view.catalog.topology.fleet.rules {
        match &rule.guards {
            Err(why) => findings.push(serious(format!("{why}; what it may match stays where it is"), "correct it")),
            Ok(_) if sees_all && !view.dependencies.keys().any(|key| rule.matches(key)) => findings.push(warning(
                format!("the Fleet's rule for \"{}\" matches nothing", rule.pattern),
                "unless it is for a source to come, correct it: only * stands for other characters",
            )),
            Ok(_) => {}
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use nexus_shared::model::{Change, Version};
    use serde_json::json;

    use super::{super::finding::assert_findings, *};
    use crate::fixtures::{feed, fleet, roll_out, view};

    #[test]
    fn a_rollout_is_shown_if_it_cannot_go_on_by_itself() {
        for (phase, has_policy, expected) in [
            ("Complete", true, &[][..]),
            ("Halted", true, &["problem: the rollout of secret/db is Halted"]),
            ("Undone", true, &["warning: the rollout of secret/db is Undone"]),
            ("Complete", false, &["problem: no change of secret/db can reach a shard"]),
        ] {
            let mut view = view("secret/db", &[("rollout", "careful")]);
            if has_policy {
                feed(&mut view, &Stream::policies(), &json!({"metadata": {"name": "careful"}, "spec": {}}));
            }
            roll_out(&mut view, phase, 2, json!({"policy": "careful"}));
            assert_findings(&check(&fleet(view)).unwrap(), expected, phase);
        }
    }

    #[test]
    fn a_rule_is_shown_if_it_cannot_be_read_or_is_known_to_match_nothing() {
        for (pattern, sees_all, expected) in [
            ("secret/d*", true, &[][..]),
            ("secret/x*", true, &["warning: the Fleet's rule for \"secret/x*\" matches nothing"]),
            ("secret/x*", false, &[]),
            ("d*", false, &["problem: the Fleet's rule for \"d*\" cannot be read"]),
        ] {
            let (mut view, rule) = (view("fleet", &[]), json!({"match": pattern, "set": {"export": "false"}}));
            feed(&mut view, &Stream::Fleet, &json!({"metadata": {"name": "default"}, "spec": {"rules": [rule]}}));
            if sees_all {
                view.observe(&Stream::Sources(Kind::ConfigMap), Change::Listed(Vec::new(), Version(1)));
            }
            assert_findings(&rules(&fleet(view)), expected, pattern);
        }
    }
}

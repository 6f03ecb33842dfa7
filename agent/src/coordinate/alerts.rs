//! What is wrong in the fleet, and the message that tells people what changed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nexus_shared::{
    api::State,
    fleet::{Item, View},
    model::text,
};

const MOST_GROUPS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Trouble {
    Offline,
    Failed,
    Held,
}

/// By subject, such as `mla/forecast` or `shard/eu-1`: its trouble and the cause.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alerts(BTreeMap<String, (Trouble, String)>);

impl Alerts {
    /// A Shard whose agent has not started yet is being set up, not offline.
    pub fn of_shards(view: &View, now: Timestamp) -> Self {
        let shards = view.catalog.topology.shards.keys().filter(|shard| view.heartbeats.contains_key(*shard));
        Self(
            shards
                .filter_map(|shard| Some((format!("shard/{shard}"), (Trouble::Offline, view.offline(shard, now)?))))
                .collect(),
        )
    }

    /// An item has not recovered while it is only pending, or out of sight.
    pub fn consider(&mut self, item: &Item<'_>, before: &Self) {
        let cause = || item.problem.clone().or_else(|| Item::explain(item.shards.iter())).unwrap_or_default();
        let alert = match item.state {
            State::Failed => Some((Trouble::Failed, cause())),
            State::Held => Some((Trouble::Held, cause())),
            State::Pending | State::Unknown if !before.0.is_empty() => before.0.get(&item.key.to_string()).cloned(),
            _ => None,
        };
        self.0.extend(alert.map(|alert| (item.key.to_string(), alert)));
    }

    /// Without the troubles that are in neither `earlier` nor `told`: they may be over in a moment.
    pub fn lasting(mut self, earlier: &Self, told: &Self) -> Self {
        self.0.retain(|subject, _| earlier.0.contains_key(subject) || told.0.contains_key(subject));
        self
    }

    /// What is new or over since `told`, grouped by cause. A mere change of cause is no news.
    pub fn news(&self, told: &Self) -> Vec<String> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (subject, (trouble, cause)) in &self.0 {
            if told.0.get(subject).is_none_or(|(before, _)| before != trouble) {
                groups.entry((*trouble, cause)).or_default().push(subject);
            }
        }
        let line = |((trouble, cause), subjects): (&(Trouble, &String), &Vec<&String>)| {
            format!("{trouble:?}: {} ({cause})", text::some_of(subjects, 5))
        };
        let mut lines: Vec<_> = groups.iter().take(MOST_GROUPS).map(line).collect();
        if let more @ 1.. = groups.values().skip(MOST_GROUPS).map(Vec::len).sum() {
            lines.push(format!("and {more} more; see kubectl nexus status"));
        }
        let recovered: Vec<_> = told.0.keys().filter(|subject| !self.0.contains_key(*subject)).collect();
        if !recovered.is_empty() {
            lines.push(format!("Recovered: {}", text::some_of(recovered, 10)));
        }
        lines
    }
}

/// In Slack's markup.
pub fn message(lines: Vec<String>, namespace: &str) -> Option<String> {
    let lines: Vec<_> = lines.iter().map(|line| escaped(line)).collect();
    (!lines.is_empty()).then(|| format!("Nexus sync, namespace {namespace}\n{}", lines.join("\n")))
}

/// Slack makes mentions and links of what stands in angle brackets.
fn escaped(line: &str) -> String {
    text::capped(line, 1200).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed(subjects: &[&str], cause: &str) -> Alerts {
        Alerts(subjects.iter().map(|subject| ((*subject).into(), (Trouble::Failed, cause.into()))).collect())
    }

    #[test]
    fn news_is_grouped_and_cluster_text_cannot_mention_or_link() {
        let news =
            message(failed(&["mla/a", "mla/b"], "<!channel>\n& <http://x|y>").news(&failed(&["mla/c"], "")), "nexus");
        let expected = "Nexus sync, namespace nexus\nFailed: mla/a, mla/b (&lt;!channel&gt; &amp; &lt;http://x|y&gt;)\nRecovered: mla/c";
        assert_eq!(news.unwrap(), expected);
    }

    #[test]
    fn what_was_told_is_not_told_again() {
        assert_eq!(message(failed(&["mla/a"], "new cause").news(&failed(&["mla/a"], "old cause")), "nexus"), None);
    }
}

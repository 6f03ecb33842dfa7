//! `shards`: the shards themselves. The JSON form is part of the public contract.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nexus_shared::{
    api::{Access, State},
    catalog::Member,
    desired::{Pause, Shards},
    fleet::{Among, Scope, View},
    model::{Tags, text},
};
use serde::Serialize;

use crate::{
    connection::{Connection, ConnectionArgs},
    failure::Outcome,
    fleet::Fleet,
    fleets::Everywhere,
    output::{self, Format, Page, Span, Table, Tone},
    select::OnShards,
};

/// Show the shards: online or since when not, and what each last reported
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus shards
  kubectl nexus shards eu-1               # all about one, and what to run next
  kubectl nexus shards -l region=eu -o wide")]
pub struct Args {
    /// Only these
    #[arg(value_name = "NAME")]
    shards: Vec<String>,
    /// Only those with these labels, such as region=eu
    #[arg(long, short = 'l', alias = "shard-selector", value_name = "SELECTOR", conflicts_with = "shards")]
    selector: Option<Shards>,
    /// More columns, or the same for programs
    #[arg(long, short, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
    #[command(flatten)]
    everywhere: Everywhere,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Shard<'a> {
    pub name: &'a str,
    online: bool,
    /// When it fell silent, or got its problem.
    #[serde(skip_serializing_if = "Option::is_none")]
    offline_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_heartbeat: Option<Timestamp>,
    /// How many algorithms its last report has in each state, however old that is.
    reported: BTreeMap<State, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    labels: &'a Tags,
    access: Access,
    #[serde(skip_serializing_if = "Option::is_none")]
    credential_expires: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pause: Option<&'a Pause>,
    #[serde(skip)]
    is_silent: bool,
    #[serde(skip)]
    member: &'a Member,
}

impl<'a> Shard<'a> {
    pub fn new(view: &'a View, shard: &'a Member, now: Timestamp) -> Self {
        let (heartbeat, offline) = (view.heartbeats.get(&shard.name), view.offline(&shard.name, now));
        let (last_heartbeat, is_silent) =
            (heartbeat.and_then(|it| it.at), heartbeat.is_none_or(|it| !it.is_fresh(now)));
        let noted = shard.ready.as_ref().filter(|it| it.status == "False").map(|it| it.last_transition_time.0);
        let mut reported = BTreeMap::new();
        for entry in view.entries(shard) {
            *reported.entry(entry.state).or_default() += 1;
        }
        let frozen = shard.steering.unreadable.as_ref().map(|why| format!("it is frozen: its {why}"));
        let malformed = view.has_malformed_report(shard).then(|| "its report cannot be read".into());
        let warning = view.summary(shard).and_then(|summary| summary.warnings.first()).cloned();
        Self {
            name: &shard.name,
            online: offline.is_none(),
            offline_since: offline.as_ref().and(if is_silent { last_heartbeat } else { noted }),
            problem: offline
                .or(frozen)
                .or(malformed)
                .or(view.outdated(shard))
                .or(warning)
                .map(|why| text::capped(&why, 600)),
            last_heartbeat,
            reported,
            version: heartbeat.map(|it| text::capped(&it.beat.version, 40)),
            labels: &shard.own_labels,
            access: shard.spec.access,
            credential_expires: heartbeat.and_then(|it| Some(it.beat.credential?.expires)),
            pause: shard.steering.pause(now),
            is_silent,
            member: shard,
        }
    }

    /// Of one that is offline, in a sentence. Without `now`, no word of it changes with time.
    pub fn absence(&self, now: Option<Timestamp>) -> String {
        let (name, synced) = (self.name, self.reported.get(&State::Synced).unwrap_or(&0));
        let had = format!("(it last had {synced} of {} synced)", self.reported.values().sum::<usize>());
        match (self.last_heartbeat, now) {
            (None, _) => format!("{name} has never been online"),
            _ if !self.is_silent => format!("{name} is offline: {} {had}", self.problem.as_deref().unwrap_or_default()),
            (Some(at), Some(now)) => format!("{name} has been silent for {} {had}", text::span(now.duration_since(at))),
            (Some(at), None) => format!("{name} has been silent since {at} {had}"),
        }
    }

    fn status(&self, now: Timestamp) -> Span {
        let paused = if self.pause.is_some() { ", paused" } else { "" };
        match self.offline_since {
            _ if self.online => Tone::Good.of(format!("Online{paused}")),
            Some(since) => Tone::Warning.of(format!("Offline for {}{paused}", text::span(now.duration_since(since)))),
            None => Tone::Warning.of(format!("Offline{paused}")),
        }
    }

    /// Under the headings of [`FACTS`].
    fn facts(&self, now: Timestamp) -> [Span; 6] {
        let reported = self.reported.iter().rev().map(|(state, count)| format!("{count} {state}"));
        let credential = self.credential_expires.map(|end| match end.duration_since(now) {
            left if left.is_positive() => format!("{} left", text::span(left)),
            over => format!("expired {} ago", text::span(over.abs())),
        });
        [
            Vec::from_iter(reported).join(", "),
            self.version.clone().unwrap_or_default(),
            Vec::from_iter(self.labels.iter().map(|(key, value)| format!("{key}={value}"))).join(","),
            format!("{:?}", self.access),
            credential.unwrap_or_default(),
            self.last_heartbeat.map(|at| at.to_string()).unwrap_or_default(),
        ]
        .map(output::or_dash)
    }

    fn next_steps(&self, connection: &Connection, now: Timestamp) -> Vec<(String, String)> {
        let (name, mut steps) = (self.name, Vec::new());
        let mut step = |why: &str, command: String| steps.push((why.to_owned(), command));
        if self.credential_expires.is_some_and(|end| end < now) {
            step("give it a new credential", format!("kubectl nexus credential {name} --shard-context CONTEXT"));
        }
        if self.problem.is_some() {
            let logs = format!(
                "kubectl --context CONTEXT -n nexus-system logs deployment/{}-agent",
                self.member.host(&connection.namespace).unwrap_or(&connection.namespace)
            );
            step("with the shard's kubeconfig context, read what its agent says", logs);
        }
        if !self.online {
            step("meanwhile, have pipelines pass over it", "kubectl nexus wait --all --online-only".into());
            step("only if the cluster is gone for good", format!("kubectl nexus leave {name}"));
        } else if self.reported.keys().any(|state| *state != State::Synced) {
            step("see what is not Synced there", format!("kubectl nexus status --shard {name} --summary"));
        }
        if self.pause.is_some() {
            step("end its pause", Scope::Shard(name.into()).resume_command());
        }
        steps
    }
}

const FACTS: [&str; 6] = ["LAST REPORTED", "VERSION", "LABELS", "ACCESS", "CREDENTIAL", "HEARTBEAT"];

impl Args {
    pub async fn run(self, flags: &ConnectionArgs) -> Outcome {
        self.everywhere.run(flags, self.output.into(), async |flags| self.run_in(flags).await).await
    }

    async fn run_in(&self, connection: &ConnectionArgs) -> Outcome {
        let fleet = Fleet::load(connection.controller().await?).await?;
        let among = match &*self.shards {
            [] => OnShards { shard: None, shard_selector: self.selector.clone() }.among(&fleet)?,
            names => {
                let name =
                    |typed: &String| Ok(fleet.shard(typed.strip_prefix("shard/").unwrap_or(typed))?.name.clone());
                names.iter().map(name).collect::<Outcome<Among>>()?
            }
        };
        let (now, mut page) = (fleet.now(), Page::new());
        let shards: Vec<_> = fleet.view.among(&among).map(|shard| Shard::new(&fleet.view, shard, now)).collect();
        match (self.output, self.output.and_then(Format::data)) {
            (_, Some(data)) => page = data.page(&BTreeMap::from([("items", &shards)]))?,
            (Some(Format::Name), _) => shards.iter().for_each(|shard| page.line([shard.name.into()])),
            _ if shards.is_empty() => {
                let advice = fleet.connection.aimed("add one with `kubectl nexus join NAME --shard-context CONTEXT`");
                output::note(&format!("found no shards in {}; {advice}", fleet.connection.place));
            }
            (None, _) if !self.shards.is_empty() => close_ups(&shards, &fleet.connection, now, &mut page),
            (wide, _) => overview(&shards, if wide.is_some() { 6 } else { 5 }, &fleet.connection, now, &mut page),
        }
        page.print().map(drop)
    }
}

fn overview(shards: &[Shard<'_>], facts: usize, connection: &Connection, now: Timestamp, page: &mut Page) {
    let mut table = Table::with_header(&[&["SHARD", "STATUS"], &FACTS[..facts], &["PROBLEM"]].concat());
    for shard in shards {
        let (lead, problem) = ([shard.name.into(), shard.status(now)], shard.problem.clone().unwrap_or_default());
        table.row(lead.into_iter().chain(shard.facts(now).into_iter().take(facts)).chain([problem.into()]));
    }
    table.clipping(&[2, 4]).write(page);
    let troubled = shards.iter().filter(|shard| shard.problem.is_some()).take(3);
    page.next_steps(
        connection,
        troubled.map(|it| (format!("see what to do about {}", it.name), format!("kubectl nexus shards {}", it.name))),
    );
}

fn close_ups(shards: &[Shard<'_>], connection: &Connection, now: Timestamp, page: &mut Page) {
    for (index, shard) in shards.iter().enumerate() {
        if index > 0 {
            page.blank();
        }
        page.line([Tone::Heading.of(format!("shard/{}", shard.name)), "  ".into(), shard.status(now)]);
        let notes = [("problem", shard.problem.clone()), ("pause", shard.pause.map(|pause| pause.summary(now)))];
        let notes = notes.into_iter().filter_map(|(name, note)| Some((name, output::or_dash(note?))));
        let mut table = Table::default();
        for (name, fact) in notes.chain(FACTS.into_iter().zip(shard.facts(now))) {
            table.row([Tone::Faint.of(format!("  {}", name.to_lowercase())), fact]);
        }
        table.write(page);
        page.next_steps(connection, shard.next_steps(connection, now));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{assert_lines, at, connection, report, view};

    #[test]
    fn the_next_steps_fit_how_the_shard_stands() {
        for (state, paused, second, expected) in [
            ("Synced", "false", 1, &["!kubectl"][..]),
            ("Failed", "false", 1, &["status --shard eu --summary", "!leave"]),
            ("Failed", "false", 99, &["logs deployment/nexus-agent", "--online-only", "leave eu", "!--summary"]),
            ("Synced", "true", 1, &["resume --shard eu"]),
            ("Synced", "maybe", 1, &["logs deployment/nexus-agent", "!leave"]),
        ] {
            let mut view = view("shard/eu", &[("paused", paused)]);
            report(&mut view, "eu", "mla/a", json!({"state": state}));
            let shard = Shard::new(&view, &view.catalog.topology.shards["eu"], at(second));
            let steps = shard.next_steps(&connection("nexus"), at(second));
            assert_lines(&Vec::from_iter(steps.into_iter().map(|(_, command)| command)), expected, state);
        }
    }
}

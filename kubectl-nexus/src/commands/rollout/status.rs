//! `rollout status`.

use std::{collections::BTreeMap, time::Duration};

use nexus_shared::{
    api::{Phase, StageState},
    model::{Key, text},
};
use tokio::time::Instant;

use super::{gate::Gate, model::Rollout};
use crate::{
    connection::{Connection, ConnectionArgs},
    failure::Outcome,
    fleet::Fleet,
    fleets::{Everywhere, Layout},
    output::{self, Data, Page, Table, Tone},
    waiting::{self},
};

/// Show where rollouts stand, what each waits for, and how to move it on
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus rollout status
  kubectl nexus rollout status secret/db
  kubectl nexus rollout status secret/db --wait --timeout 30m")]
#[command(mut_arg("all_namespaces", |flag| flag.conflicts_with_all(["staged"])))]
pub struct Args {
    /// A staged Secret or ConfigMap, with its variants: secret/db
    #[arg(value_name = "NAME")]
    staged: Option<String>,
    /// The same for programs
    #[arg(long, short, value_name = "FORMAT", ignore_case = true)]
    output: Option<Data>,
    /// Wait for the source's present content: exit 0 when it is Complete, and 1 if Halted, Undone, superseded or late
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, default_value = "5m", value_parser = crate::flags::duration, value_name = "DURATION")]
    timeout: Duration,
    #[command(flatten)]
    everywhere: Everywhere,
}

impl Args {
    pub async fn run(self, flags: &ConnectionArgs) -> Outcome {
        self.everywhere
            .run(flags, self.output.map_or(Layout::Text, Layout::Data), async |flags| self.run_in(flags).await)
            .await
    }

    async fn run_in(&self, flags: &ConnectionArgs) -> Outcome {
        let connection = flags.controller().await?;
        let fleet = if self.wait { Fleet::follow(connection).await? } else { Fleet::load(connection).await? };
        let mut fleet = fleet.with_rollouts()?;
        let keys = match &self.staged {
            Some(typed) => fleet.staged(typed)?,
            None => Vec::from_iter(fleet.view.staged()),
        };
        if !self.wait {
            return self.show(&fleet, &keys);
        }
        let deadline = Instant::now() + self.timeout;
        fleet.await_index(keys.iter(), deadline).await;
        let left = deadline.saturating_duration_since(Instant::now());
        let mut gate = Gate::new(&keys, !left.is_zero());
        let waited = waiting::until(&mut fleet, left, |view, now| gate.look(view, now));
        let (waited, timeout) = (waited.await?, humantime::format_duration(self.timeout));
        self.show(&fleet, &keys)?;
        waited.conclude("the rollout has stopped", |names| format!("timed out after {timeout}; not Complete: {names}"))
    }

    /// `Complete` leaves out shards that are away or paused, which matters to whoever acts on it.
    fn warnings(&self, items: &[Rollout<'_>]) -> Vec<String> {
        let warning = |it: &Rollout<'_>| {
            let behind = it.shards.iter().filter(|shard| !shard.is_current);
            let behind =
                Vec::from_iter(behind.filter_map(|shard| Some(format!("{} ({})", shard.name, shard.message?))));
            (!behind.is_empty()).then(|| format!("{} may not have reached {}", it.key, text::some_of(behind, 8)))
        };
        let complete = items.iter().filter(|it| it.phase == Phase::Complete && (self.wait || items.len() == 1));
        complete.filter_map(warning).collect()
    }

    fn show(&self, fleet: &Fleet, keys: &[Key]) -> Outcome {
        let items: Vec<_> = keys.iter().map(|key| Rollout::new(&fleet.view, key, fleet.now())).collect();
        self.warnings(&items).iter().for_each(|warning| output::warn(warning));
        let mut page = Page::new();
        match (self.output, &*items) {
            (Some(format), _) => page = format.page(&BTreeMap::from([("items", &items)]))?,
            (None, []) => {
                output::note("nothing is staged; annotate a Secret or ConfigMap with the name of a RolloutPolicy")
            }
            (None, [one]) => close_up(one, &fleet.connection, &mut page),
            (None, family) if self.staged.is_some() => {
                for it in family {
                    close_up(it, &fleet.connection, &mut page);
                    page.blank();
                }
            }
            (None, _) => overview(&items, &fleet.connection, &mut page),
        }
        page.print().map(drop)
    }
}

fn overview(items: &[Rollout<'_>], connection: &Connection, page: &mut Page) {
    let mut table = Table::with_header(&["NAME", "PHASE", "REVISION", "SHARDS", "DETAIL"]);
    for it in items {
        let holding = it.shards.iter().filter(|shard| shard.revision == Some(it.revision)).count();
        let [revision, shards] = [it.revision.to_string(), format!("{holding}/{}", it.shards.len())];
        table.row([
            it.key.to_string().into(),
            it.phase.into(),
            revision.into(),
            shards.into(),
            it.message.as_str().into(),
        ]);
    }
    table.write(page);
    let first = |it: &Rollout<'_>| match it.phase {
        Phase::Progressing | Phase::Complete => None,
        Phase::AwaitingApproval => it.next_steps(&connection.namespace).into_iter().next(),
        _ => Some((format!("see what to do about {}", it.key), format!("kubectl nexus rollout status {}", it.key))),
    };
    page.next_steps(connection, items.iter().filter_map(first).take(5));
}

fn close_up(it: &Rollout<'_>, connection: &Connection, page: &mut Page) {
    let about = format!("  revision {}, under policy {}", it.revision, it.policy);
    page.line([Tone::Heading.of(&it.key), "  ".into(), it.phase.into(), about.into()]);
    page.hanging(Vec::new(), &it.message.as_str().into());
    page.blank();
    let mut table = Table::with_header(&["STAGE", "STATE", "HOLDS", "SHARDS"]);
    let stages = it.stages.iter().map(|stage| match stage.state {
        StageState::Waiting if it.phase.is_over() => (Some(&*stage.name), "-".into()),
        state => (Some(&*stage.name), format!("{state:?}")),
    });
    for (stage, state) in stages.chain([(None, "-".into())]) {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for shard in it.shards.iter().filter(|shard| shard.stage == stage) {
            alike.entry((shard.revision, shard.target, shard.message)).or_default().push(shard.name);
        }
        if alike.is_empty() && stage.is_some() {
            table.row([stage.unwrap_or("-"), &state, "-", "none uses it"].map(Into::into));
        }
        for ((revision, target, message), names) in alike {
            let number = |number: Option<u32>| number.map_or("-".into(), |number| number.to_string());
            let holds = number(revision)
                + &if revision == target { String::new() } else { format!(", due {}", number(target)) };
            let names = text::some_of(names, 8) + &message.map(|why| format!(" ({why})")).unwrap_or_default();
            table.row([stage.unwrap_or("-"), &state, &holds, &names].map(Into::into));
        }
    }
    table.write(page);
    page.next_steps(connection, it.next_steps(&connection.namespace));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{args, at, key, roll_out, view};

    #[test]
    fn whoever_waits_for_a_complete_rollout_or_looks_at_one_hears_of_shards_that_are_away() {
        for (typed, phase, shown, expected) in
            [("", "Complete", 1, 1), ("", "Complete", 2, 0), ("--wait", "Complete", 2, 2), ("--wait", "Undone", 1, 0)]
        {
            let mut view = view("secret/db", &[("rollout", "careful")]);
            roll_out(&mut view, phase, 1, json!({}));
            let items = Vec::from_iter((0..shown).map(|_| Rollout::new(&view, &key("secret/db"), at(1))));
            let warnings = args::<Args>(typed).warnings(&items);
            assert_eq!(warnings.len(), expected, "{typed} {phase} {shown}: {warnings:?}");
            assert!(warnings.iter().all(|it| it.contains("may not have reached eu (")), "{warnings:?}");
        }
    }
}

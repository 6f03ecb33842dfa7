//! `rollout status`.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use nexus_shared::{
    api::{self, Phase, StageState},
    fleet::{
        View,
        rollout::{Stop, Users},
    },
    model::{Key, Stream, text},
};
use tokio::time::Instant;

use super::model::Rollout;
use crate::{
    connection::Connection,
    failure::Outcome,
    fleet::Fleet,
    output::{self, Data, Page, Table, Tone},
    waiting::{self, Progress},
};

/// Show where rollouts stand, what each waits for, and how to move it on
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus rollout status
  kubectl nexus rollout status secret/db
  kubectl nexus rollout status secret/db --wait --timeout 30m")]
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
    #[arg(long, default_value = "5m", value_parser = crate::cli::duration, value_name = "DURATION")]
    timeout: Duration,
}

impl Args {
    pub async fn run(self, connection: Connection) -> Outcome {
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
        let mut gate =
            Gate { keys: &keys, revisions: BTreeMap::new(), trusts_index: !left.is_zero(), has_looked: false };
        let waited = waiting::until(&mut fleet, left, |view, now| gate.look(view, now));
        let (waited, timeout) = (waited.await?, humantime::format_duration(self.timeout));
        self.show(&fleet, &keys)?;
        waited.conclude("the rollout has stopped", |names| format!("timed out after {timeout}; not Complete: {names}"))
    }

    fn show(&self, fleet: &Fleet, keys: &[Key]) -> Outcome {
        let users = Users::new(&fleet.view);
        let items: Vec<_> = keys.iter().map(|key| Rollout::new(&fleet.view, key, &users, fleet.now())).collect();
        for it in items.iter().filter(|it| it.phase == Phase::Complete && (self.wait || items.len() == 1)) {
            let behind = it.shards.iter().filter(|shard| !shard.is_current);
            let behind = behind.filter_map(|shard| Some(format!("{} ({})", shard.name, shard.message?)));
            if let behind @ [_, ..] = &*Vec::from_iter(behind) {
                output::warn(&format!("{} may not have reached {}", it.key, text::some_of(behind, 8)));
            }
        }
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

/// What `--wait` waits for.
struct Gate<'a> {
    keys: &'a [Key],
    /// By source, the revision that has the content which it had at the start.
    revisions: BTreeMap<Key, u32>,
    /// The coordinator has had the time to vouch for the versions that it publishes.
    trusts_index: bool,
    /// Watches run apart, so after the first look a Rollout that seems lost may only be late.
    has_looked: bool,
}

impl Gate<'_> {
    fn look(&mut self, view: &View, now: Timestamp) -> Progress {
        let (mut progress, users) = (Progress::default(), Users::new(view));
        let all = Vec::from_iter(self.keys.iter().map(|key| Rollout::new(view, key, &users, now)));
        let used = all.iter().filter(|it| !it.shards.is_empty());
        let used: BTreeSet<_> = used.flat_map(|it| view.names_of(&it.key)).collect();
        let is_stood_for = |key: &Key| view.names_of(key).iter().any(|name| used.contains(name));
        for it in all {
            let (key, said) = (&it.key, format!("{}, {}", it.phase, it.message));
            let is_listed = view.listing(&Stream::Sources(key.kind.clone())) == Some(Ok(()));
            let is_known = is_listed || self.trusts_index && view.dependency(key, now).is_some();
            if is_known && !view.is_unexamined(key, now) {
                self.revisions.entry(key.clone()).or_insert(it.revision);
            }
            let history = view.rollout(key).into_iter().flat_map(|stored| &stored.spec.history);
            let mut complete = history.filter(|past| past.outcome == api::Outcome::Complete);
            let outcome = match (self.revisions.get(key).copied(), it.phase) {
                _ if !view.is_staged(key) => Err("it is staged no more".into()),
                (Some(meant), _) if meant != it.revision => match complete.any(|past| past.record.revision == meant) {
                    true => Ok(None),
                    false => Err(format!("revision {meant} was superseded by revision {}", it.revision)),
                },
                (None, _) if !is_known => {
                    Ok(Some("you may not see the source, and no coordinator has vouched for its version".into()))
                }
                _ if self.has_looked && it.stop == Some(Stop::Lost) => Ok(Some(said)),
                (_, Phase::Halted | Phase::Undone) => Err(said),
                (_, Phase::Complete) => view.obstacle(key, now).map_or(Ok(None), Err),
                // A base whose variants are on every shard, or a variant that is on none, can pass no gate.
                (_, Phase::Progressing) if it.stop.is_none() && it.shards.is_empty() && is_stood_for(key) => Ok(None),
                _ => Ok(Some(said)),
            };
            match outcome {
                Ok(awaited) => progress.waiting.extend(awaited.map(|why| (key.to_string(), why))),
                Err(why) => progress.failed.push(format!("{key}: {why}")),
            }
        }
        progress.waiting.retain(|_, _| progress.failed.is_empty());
        self.has_looked = true;
        progress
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

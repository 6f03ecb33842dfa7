//! `resync`: has shards read both sides again, and reports how that went.

use std::collections::BTreeSet;

use clap::ArgGroup;
use jiff::Timestamp;
use nexus_shared::{
    api::State,
    desired::controls::Token,
    fleet::View,
    model::{digest::Digest, key::Key, names::annotation, object::Version, text},
};

use crate::{
    connection::ConnectionArgs,
    failure::{Failure, Outcome},
    fleet::Fleet,
    output,
    select::Selection,
    waiting::{self, Progress, Scope, WaitArgs},
};

/// Have shards read both sides again now, past every cache and back-off
#[derive(clap::Args)]
#[command(group(ArgGroup::new("target").required(true).args(["names", "selector", "shard", "all"])))]
#[command(after_help = "Examples:
  kubectl nexus resync forecast
  kubectl nexus resync secret/db        # every algorithm that uses it
  kubectl nexus resync --shard eu-1
  kubectl nexus resync --all --wait=false")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Everything on this shard
    #[arg(long, value_name = "SHARD")]
    shard: Option<String>,
    /// Everything on every shard
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    wait: WaitArgs,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let connection = connection.controller().await?;
        let mut fleet =
            if self.wait.wait { Fleet::follow(connection).await? } else { Fleet::load(connection).await? }.require()?;
        let scopes = targets(&fleet.view, Scope::chosen(&fleet, &self.selection, self.shard.as_deref())?, fleet.now())?;
        let token = format!("{}-{}", fleet.now().strftime("%FT%TZ"), Digest::random());
        let mut versions = Vec::new();
        for scope in &scopes {
            versions.push(scope.annotate(&fleet, &[(annotation::RESYNC, Some(token.clone()))].into()).await?);
        }
        let what = text::some_of(&scopes, 10);
        if !self.wait.wait {
            return output::say(&format!("{what}: resync requested"));
        }
        let (token, mut skipped) = (Token::new(&token), BTreeSet::new());
        let progress = waiting::until(&mut fleet, self.wait.timeout, |view, now| {
            let mut round =
                Round { view, now, progress: Progress::default(), asked: BTreeSet::new(), skipped: BTreeSet::new() };
            for (scope, version) in scopes.iter().zip(&versions) {
                round.look(scope, &[&token, latest(view, scope, *version).unwrap_or(&token)]);
            }
            skipped = round.skipped;
            Progress { done: round.asked.len(), ..round.progress }
        });
        let progress = progress.await?;
        let shards = text::count(progress.done, "shard");
        if !skipped.is_empty() {
            output::warn(&format!("left as they are, because of a pause: {}", text::some_of(skipped, 8)));
        }
        progress.conclude("the resync failed", |names| {
            format!("the resync is requested, but {names} did not finish it in time")
        })?;
        output::say(&format!("{what} resynced on {shards}"))
    }
}

/// A dependency stands for its users. Fails if a resync of any of them could do nothing.
fn targets(view: &View, scopes: Vec<Scope>, now: Timestamp) -> Outcome<Vec<Scope>> {
    let refuse = |why: String, scope: &str| {
        Failure::not_so(format!(
            "cannot resync while {why}; first run `{}`",
            format!("kubectl nexus resume {scope}").trim_end()
        ))
    };
    if let Some(why) = view.topology.fleet.steering.freeze("the fleet", now) {
        return Err(refuse(why, ""));
    }
    if view.topology.shards.is_empty() {
        return Err(Failure::not_so("the fleet has no shards; add one with `kubectl nexus join`"));
    }
    let of_shard = |name: &str| {
        let why = view.topology.shards.get(name)?.steering.freeze(&format!("shard {name}"), now)?;
        Some(refuse(why, &format!("--shard {name}")))
    };
    let of_object = |key: &Key| view.pauses(key, &[], now).first().map(|(on, _)| refuse(format!("{on} is paused"), on));
    let (mut targets, mut keys) = (Vec::new(), BTreeSet::new());
    for scope in scopes {
        match scope {
            Scope::Object(key) if key.kind.is_dependency() => {
                of_object(&key).map_or(Ok(()), Err)?;
                let unused = || Failure::not_so(format!("no algorithm uses {key}, so no shard has it"));
                view.users(&key).next().ok_or_else(unused)?;
                keys.extend(view.users(&key).map(|user| user.key.clone()));
            }
            Scope::Object(key) => _ = keys.insert(key),
            Scope::Shard(ref name) => {
                of_shard(name).map_or(Ok(()), Err)?;
                targets.push(scope);
            }
            Scope::Fleet => targets.push(scope),
        }
    }
    for key in keys {
        let item = view.item(&key, None, now);
        let gone = || item.algorithm.is_none().then(|| "only copies of it are left; see `kubectl nexus prune`".into());
        let problem = item
            .problem
            .clone()
            .or_else(gone)
            .map(|problem| Failure::not_so(format!("cannot resync {key}: {problem}")));
        let all_paused = || item.targeted().map(|shard| of_shard(shard.name)).collect::<Option<Vec<_>>>()?.pop();
        of_object(&key).or(problem).or_else(all_paused).map_or(Ok(()), Err)?;
        targets.push(Scope::Object(key));
    }
    Ok(targets)
}

/// The token that the scope has now, if that is `since` or later. Someone else's resync may have replaced ours, and
/// answers for it too.
fn latest<'a>(view: &'a View, scope: &Scope, since: Version) -> Option<&'a Token> {
    let (version, token) = match scope {
        Scope::Fleet => (view.topology.fleet.resource_version, &view.topology.fleet.steering.resync),
        Scope::Shard(name) => view.topology.shards.get(name).map(|it| (it.resource_version, &it.steering.resync))?,
        Scope::Object(key) => {
            view.algorithms.get(key).map(|it| (it.algorithm.resource_version, &it.algorithm.resync))?
        }
    };
    token.as_ref().filter(|_| version >= since)
}

/// One look at how the resync stands.
struct Round<'a> {
    view: &'a View,
    now: Timestamp,
    progress: Progress,
    asked: BTreeSet<&'a str>,
    skipped: BTreeSet<String>,
}

impl Round<'_> {
    fn look(&mut self, scope: &Scope, tokens: &[&Token]) {
        let view = self.view;
        let only = match scope {
            Scope::Object(key) => return self.look_at(key, None, Some(tokens)),
            Scope::Shard(name) => Some(name.as_str()),
            Scope::Fleet => None,
        };
        for shard in view.topology.shards.values().filter(|shard| only.is_none_or(|name| name == shard.name)) {
            let done = view.summary(shard).and_then(|summary| {
                if only.is_some() { &summary.shard_resync } else { &summary.fleet_resync }.as_ref()
            });
            if shard.steering.freeze("", self.now).is_some() {
                self.skipped.insert(format!("shard/{}", shard.name));
                continue;
            }
            self.asked.insert(&shard.name);
            if !done.is_some_and(|done| tokens.contains(&done)) {
                self.progress.awaits(view, &shard.name, self.now, || "no answer yet".into());
            }
        }
        if self.progress.waiting.is_empty() {
            view.algorithms.keys().for_each(|key| self.look_at(key, only, None));
        }
    }

    /// An algorithm that was named carries one of `tokens` itself, and may not be passed over for a pause.
    fn look_at(&mut self, key: &Key, only: Option<&str>, tokens: Option<&[&Token]>) {
        let named = tokens.is_some();
        let item = self.view.item(key, only, self.now);
        if item.algorithm.is_none() {
            self.progress.failed.push(format!("{key}: it was deleted"));
        }
        for shard in item.targeted() {
            let done = shard.entry.and_then(|entry| entry.resync.as_ref());
            let has_answered = tokens.is_none_or(|tokens| done.is_some_and(|done| tokens.contains(&done)));
            let cause = || format!("{key}: {}", shard.message.as_deref().unwrap_or("no answer yet"));
            self.asked.extend(named.then_some(shard.name));
            match shard.state {
                State::Synced if has_answered => {}
                // Readiness is for `wait` to await.
                State::Pending if has_answered && shard.entry.is_some_and(|entry| entry.unready) => {}
                State::Paused if !named => _ = self.skipped.insert(key.to_string()),
                State::Unknown if !named && !self.asked.contains(shard.name) => {}
                State::Failed | State::Paused if has_answered || item.problem.is_some() => {
                    self.progress.failed.push(format!("{}: {}", shard.name, cause()));
                }
                _ => self.progress.awaits(self.view, shard.name, self.now, cause),
            }
        }
    }
}

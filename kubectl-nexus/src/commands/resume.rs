//! `resume`: ends a pause, and says which others still hold.

use std::collections::BTreeSet;

use clap::{ArgAction, builder::BoolishValueParser};
use jiff::Timestamp;
use nexus_shared::{
    desired::{Pause, PausedOn},
    fleet::{Among, Scope, View},
    model::{Key, names::annotation, text},
};

use crate::{
    connection::ConnectionArgs,
    failure::{Doing, Failure, Outcome},
    fleet::Fleet,
    fleets::{Everywhere, Layout},
    output, pauses,
    select::{self, OnShards, Selection},
};

/// End a pause
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus resume forecast
  kubectl nexus resume forecast --shard eu-1      # elsewhere it stays paused
  kubectl nexus resume secret/db --bypass-pauses  # even if an algorithm that uses it is paused
  kubectl nexus resume --shard eu-1               # the shard's own pause
  kubectl nexus resume                            # the fleet's own pause, and no other")]
#[command(mut_arg("all_namespaces", |flag| flag.conflicts_with_all(["names", "selector"])))]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    shards: OnShards,
    /// From now on, let this Secret or ConfigMap change under paused algorithms; =false ends that
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, value_name = "BOOL")]
    #[arg(default_missing_value = "true", value_parser = BoolishValueParser::new())]
    #[arg(requires = "names", conflicts_with_all = ["shard", "shard_selector"])]
    bypass_pauses: Option<bool>,
    #[command(flatten)]
    everywhere: Everywhere,
}

impl Args {
    pub async fn run(self, flags: &ConnectionArgs) -> Outcome {
        self.everywhere.require_shards(self.shards.are_named())?;
        self.everywhere.run(flags, Layout::Text, async |flags| self.run_in(flags).await).await
    }

    async fn run_in(&self, connection: &ConnectionArgs) -> Outcome {
        let fleet = Fleet::load(connection.controller().await?).await?.require()?;
        let (view, now, among) = (&fleet.view, fleet.now(), self.shards.among(&fleet)?);
        let scopes = self.selection.scopes(&fleet, &among)?;
        if let Some(bypass) = self.bypass_pauses {
            return set_bypass(&fleet, &scopes, bypass).await;
        }
        for scope in &scopes {
            match scope {
                Scope::Object(key) if among.names().is_some() => resume_among(&fleet, key, &among).await?,
                _ => resume(&fleet, scope).await?,
            }
            let others = view.paused_within(scope, now).into_iter().filter(|other| !scopes.contains(other));
            let others: BTreeSet<_> = others.map(|other| other.to_string()).collect();
            if !others.is_empty() {
                output::say(&format!("  still paused, and affecting it: {}", text::some_of(others, 8)))?;
            }
            if let Scope::Object(key) = scope
                && !view.freezers(key, now).is_empty()
            {
                let advice = format!("  to let it through all the same: kubectl nexus resume {key} --bypass-pauses");
                output::say(&fleet.connection.aimed(&advice))?;
            }
        }
        Ok(())
    }
}

/// The annotations that end a pause. `None` for a Fleet that does not exist.
fn ending(view: &View, scope: &Scope) -> Option<Vec<(&'static str, Option<String>)>> {
    let has_fleet = view.catalog.topology.fleet.resource_version != Default::default();
    // That of a dependency is a guard, which stays in force if it is only taken off.
    let value = |name| (name == annotation::PAUSED && scope.dependency().is_some()).then(|| "false".into());
    (*scope != Scope::Fleet || has_fleet)
        .then(|| annotation::OF_ANY_PAUSE.iter().map(|name| (*name, value(*name))).collect())
}

async fn resume(fleet: &Fleet, scope: &Scope) -> Outcome {
    if let Some(annotations) = ending(&fleet.view, scope) {
        fleet.annotate(scope, &annotations).await?;
    }
    let mut kept = pauses::Changes::default();
    kept.end(fleet, scope);
    kept.write(fleet).await.doing(format_args!("end the pause of {scope}"))?;
    let outcome = if fleet.view.may_be_frozen(scope, fleet.now()) { "resumed" } else { "was not paused" };
    output::say(&format!("{scope} {outcome}"))?;
    if let Some(shards @ [_, ..]) = scope.dependency().map(|key| fleet.view.cut_off_from(key, fleet.now())).as_deref() {
        output::warn(&format!("{} may stay paused until a coordinator runs", text::some_of(shards, 5)));
    }
    Ok(())
}

#[derive(Debug, PartialEq)]
enum Remainder {
    NotPaused,
    Ended,
    LeftOn(PausedOn, Pause),
}

/// What is left of an object's pause without these shards.
fn remainder(view: &View, key: &Key, among: &Among, now: Timestamp) -> Outcome<Remainder> {
    let (scope, resumed) = (Scope::Object(key.clone()), BTreeSet::from_iter(view.among(among).map(|it| &*it.name)));
    let pause = view.paused([scope.clone()], now).pop().map(|(_, pause)| pause);
    if pause.is_none() && view.may_be_frozen(&scope, now) {
        return Err(Failure::not_so(format!("cannot tell where {key} is paused; resume it without naming shards")));
    }
    let Some(pause) = pause.filter(|_| view.is_paused_on_any(key, &Vec::from_iter(resumed.iter().copied()))) else {
        return Ok(Remainder::NotPaused);
    };
    let shards: Vec<_> = view.members(None).map(|shard| (&*shard.name, &shard.labels)).collect();
    let left = PausedOn::narrowed(view.paused_on(key), &resumed, &shards).map_err(Failure::Error)?;
    Ok(left.map_or(Remainder::Ended, |left| Remainder::LeftOn(left, pause.clone())))
}

async fn resume_among(fleet: &Fleet, key: &Key, among: &Among) -> Outcome {
    let (view, scope, on) = (&fleet.view, Scope::Object(key.clone()), select::on(among));
    let (left, pause) = match remainder(view, key, among, fleet.now())? {
        Remainder::NotPaused => return output::say(&format!("{key} was not paused{on}")),
        Remainder::Ended => return resume(fleet, &scope).await,
        Remainder::LeftOn(left, pause) => (left, pause),
    };
    // All of it, since the object may have lost the annotations of a pause that is still in force.
    let annotations = pauses::annotations(&pause, Some(&left));
    let (version, mut kept) = (fleet.annotate(&scope, &annotations).await?, pauses::Changes::default());
    if view.catalog.topology.pauses.of(&scope).is_some() {
        kept.keep(&scope, &annotations, version);
    }
    kept.write(fleet).await.doing(format_args!("narrow the pause of {scope}"))?;
    let still = view.members(None).filter(|shard| shard.is_under(Some(&left))).map(|shard| &shard.name);
    output::say(&format!("{key} resumed{on}; it stays paused on {}", text::some_of(still, 5)))
}

async fn set_bypass(fleet: &Fleet, scopes: &[Scope], bypass: bool) -> Outcome {
    let is_dependency = |scope: &&Scope| matches!(scope, Scope::Object(key) if key.kind.is_dependency());
    if let Some(other) = scopes.iter().find(|scope| !is_dependency(scope)) {
        return Err(Failure::Error(format!("--bypass-pauses is for Secrets and ConfigMaps; leave it out for {other}")));
    }
    for scope in scopes {
        fleet.annotate(scope, &[(annotation::BYPASS_PAUSES, bypass.then(|| "true".into()))]).await?;
        output::say(&match bypass {
            true => format!("{scope} now bypasses the pauses of its algorithms, until --bypass-pauses=false"),
            false => format!("{scope} is frozen by the pauses of its algorithms again"),
        })?;
        if bypass && !fleet.view.paused([scope.clone()], fleet.now()).is_empty() {
            resume(fleet, scope).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{Annotations, among, at, scope, view};

    #[test]
    fn resuming_on_some_shards_leaves_the_pause_on_the_others() {
        let (paused, on_us) = (("paused", "true"), ("paused-on", "nexus.sneaksanddata.com/shard=us"));
        let rows: [(Annotations, &str, &str); 6] = [
            (&[], "eu", "not paused"),
            (&[paused, on_us], "eu", "not paused"),
            (&[paused], "eu", "us"),
            (&[paused], "eu us", "ended"),
            (&[paused, on_us], "us", "ended"),
            (&[("paused", "maybe")], "eu", "refused"),
        ];
        for (name, (has, resumed, expected)) in
            ["mla/a", "secret/db"].into_iter().flat_map(|it| rows.map(|row| (it, row)))
        {
            let view = view(name, has);
            let outcome = match remainder(&view, &name.parse().unwrap(), &among(resumed), at(0)) {
                Ok(Remainder::NotPaused) => "not paused".into(),
                Ok(Remainder::Ended) => "ended".into(),
                Ok(Remainder::LeftOn(left, _)) => {
                    text::some_of(view.members(None).filter(|it| it.is_under(Some(&left))).map(|it| &it.name), 2)
                }
                Err(_) => "refused".into(),
            };
            assert_eq!(outcome, expected, "{name} {has:?} {resumed}");
        }
    }

    #[test]
    fn only_the_pause_of_a_dependency_needs_a_word_to_end_it() {
        for (view, name, expected) in [
            (view("fleet", &[]), "secret/db", Some(1)),
            (view("fleet", &[]), "mla/a", Some(0)),
            (view("fleet", &[]), "fleet", Some(0)),
            (View::default(), "fleet", None),
        ] {
            let set = ending(&view, &scope(name)).map(|all| all.iter().filter(|(_, value)| value.is_some()).count());
            assert_eq!(set, expected, "{name}");
        }
    }
}

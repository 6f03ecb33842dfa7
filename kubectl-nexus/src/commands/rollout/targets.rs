//! Which rollouts `promote` and `undo` are about.

use std::collections::BTreeSet;

use clap::ArgGroup;
use nexus_shared::{
    cluster::Filter,
    model::{Key, Kind, Selector},
};

use crate::{
    failure::{Doing, Failure, Outcome},
    fleet::Fleet,
    select,
};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("target").required(true).args(["names", "selector", "all"])))]
pub struct Targets {
    /// Staged Secrets or ConfigMaps, each with its variants: secret/db
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Those with these labels, and those that algorithms with these labels use
    #[arg(long, short = 'l', value_name = "SELECTOR", value_parser = select::selector)]
    selector: Option<Selector>,
    /// All that are staged
    #[arg(long)]
    all: bool,
    /// Do nothing, and exit 1, unless this is the newest revision
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
}

impl Targets {
    /// A group for each name, or one for all that are selected. A request is for those of a group that need it.
    pub async fn groups(&self, fleet: &Fleet) -> Outcome<Vec<Vec<Key>>> {
        if !self.names.is_empty() {
            return self.names.iter().map(|typed| fleet.staged(typed)).collect();
        }
        let mut staged = fleet.view.staged();
        if let Some(selector) = &self.selector {
            let names = labelled(fleet, selector).await?;
            staged.retain(|key| fleet.view.catalog.names_of(key).iter().any(|name| names.contains(name)));
        }
        if staged.is_empty() {
            let what = if self.all { "nothing is staged" } else { "those labels select nothing that is staged" };
            return Err(Failure::not_so(format!("{what} in {}", fleet.connection.place)));
        }
        Ok(vec![Vec::from_iter(staged)])
    }

    /// Fails unless each is at the revision that was asked for.
    pub fn check_revision(&self, fleet: &Fleet, keys: &BTreeSet<Key>) -> Outcome {
        let Some(meant) = self.revision else { return Ok(()) };
        let newest = keys.iter().map(|key| (key, fleet.view.stand(key, fleet.now()).revision));
        let others = newest.filter(|(_, newest)| *newest != meant);
        let others = Vec::from_iter(others.map(|(key, newest)| {
            format!("the newest of {key} is {newest}; see `kubectl nexus rollout history {key}`")
        }));
        match others.is_empty() {
            true => Ok(()),
            false => Err(Failure::listing(format!("nothing was done, as it was meant for revision {meant}"), others)),
        }
    }
}

/// The dependencies that have these labels, or that an algorithm with them refers to.
async fn labelled(fleet: &Fleet, selector: &Selector) -> Outcome<BTreeSet<Key>> {
    let users = fleet.view.algorithms.values().map(|it| &it.algorithm).filter(|it| selector.matches(&it.labels));
    let mut names: BTreeSet<_> = users.flat_map(|it| it.references.iter()).map(|it| it.key.clone()).collect();
    for kind in Kind::DEPENDENCIES {
        let collection = fleet.connection.collection(kind.name());
        let all = fleet.connection.metadata(&collection, &Filter::All).await;
        let all = all.doing(format_args!("list {}", collection.resource.plural))?;
        names.extend(all.iter().filter(|it| selector.matches(&it.labels)).map(|it| Key::new(kind.clone(), &it.name)));
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{args, assert_refusal, fleet, key, roll_out, view};

    #[test]
    fn a_request_for_one_revision_is_refused_once_there_is_another() {
        let mut view = view("secret/db", &[("rollout", "careful")]);
        roll_out(&mut view, "Progressing", 3, serde_json::json!({}));
        let (fleet, keys) = (fleet(view), [key("secret/db")].into());
        for (typed, refusal) in
            [("--all", None), ("--all --revision 3", None), ("--all --revision 2", Some("of secret/db is 3"))]
        {
            assert_refusal(args::<Targets>(typed).check_revision(&fleet, &keys), refusal, typed);
        }
    }
}

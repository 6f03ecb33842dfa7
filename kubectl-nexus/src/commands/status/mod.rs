//! `status`: one model, shown as tables, as trees, as a summary, or as JSON or YAML.

mod model;
pub mod stale;
mod summary;
mod tables;
mod trace;
mod tree;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use nexus_shared::api::State;

use self::{model::Status, trace::Traces};
use crate::{
    connection::ConnectionArgs,
    failure::{Failure, Outcome},
    fleet::Fleet,
    fleets::Everywhere,
    output::{self, Format, Page, Tone},
    select::{OnShards, Selection, Shared},
};

/// Show how algorithms stand on each shard, and end with what is wrong and what to run
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus status
  kubectl nexus status --summary -A   # only what is wrong, in every fleet
  kubectl nexus status forecast       # its dependencies and shards
  kubectl nexus status secret/db      # who changed it, who uses it, and who has it
  kubectl nexus status --shard eu-1 -w
  kubectl nexus status -l team=risk --state failed,held -o name")]
#[command(mut_arg("all_namespaces", |flag| flag.conflicts_with_all(["names", "watch"])))]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    shards: OnShards,
    /// Only the summary: each cause, with the next command
    #[arg(long)]
    summary: bool,
    /// Only what is in one of these states on some shard; Synced means on all
    #[arg(long, value_name = "STATE,...", value_delimiter = ',', ignore_case = true, value_parser = state())]
    state: Vec<State>,
    /// More columns, or the same for programs
    #[arg(long, short, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
    /// Keep running, and show each change
    #[arg(long, short)]
    watch: bool,
    #[command(flatten)]
    everywhere: Everywhere,
}

fn state() -> impl TypedValueParser<Value = State> {
    let names = PossibleValuesParser::new(["Synced", "Pending", "Paused", "Held", "Unknown", "Failed"]);
    names.try_map(|name| serde_json::from_value((name[..1].to_uppercase() + &name[1..].to_lowercase()).into()))
}

impl Args {
    pub async fn run(self, flags: &ConnectionArgs) -> Outcome {
        self.everywhere.run(flags, self.output.into(), async |flags| self.run_in(flags).await).await
    }

    async fn run_in(&self, flags: &ConnectionArgs) -> Outcome {
        if self.summary && self.output == Some(Format::Name) {
            return Err(Failure::Error("a summary has no names; use --state with -o name".into()));
        }
        let connection = flags.controller().await?;

        let mut fleet = if self.watch {
            Fleet::follow(connection).await?
        } else {
            Fleet::load_for(connection, &self.selection.names).await?
        };
        let mut traces = Traces::default();
        let mut shown = self.page(&fleet, &mut traces).await?;
        fleet.absence().inspect(|absence| output::note(absence));
        let in_place = self.watch && output::is_terminal() && !self.is_for_programs();
        let mut separator = "";
        loop {
            Page::verbatim(separator.into()).print()?;
            let is_read = if in_place { shown.redraw()? } else { shown.print()? };
            if !self.watch || !is_read {
                // Freeing a large fleet would only delay the prompt.
                std::mem::forget(fleet);
                return Ok(());
            }
            separator = if self.output == Some(Format::Yaml) { "---\n" } else { "\n" };
            shown = self.next_page(&mut fleet, &mut traces, &shown).await?;
        }
    }

    fn is_for_programs(&self) -> bool {
        self.output.is_some_and(|format| format != Format::Wide)
    }

    /// While watching, an outage or a name that vanished is one more thing to show.
    async fn next_page(&self, fleet: &mut Fleet, traces: &mut Traces, shown: &Page) -> Outcome<Page> {
        let mut complained = false;
        loop {
            fleet.refresh().await;
            let page = match self.page(fleet, traces).await {
                Ok(page) => page,
                Err(failure) if self.is_for_programs() => {
                    if !std::mem::replace(&mut complained, true) {
                        crate::output::report(&failure);
                    }
                    continue;
                }
                Err(failure) => {
                    let mut page = Page::new();
                    page.hanging(vec![Tone::Bad.of("error: ")], &failure.into_message().into());
                    page
                }
            };
            if page != *shown || complained {
                return Ok(page);
            }
        }
    }

    async fn page(&self, fleet: &Fleet, traces: &mut Traces) -> Outcome<Page> {
        fleet.check()?;
        let (mut status, mut page) = (self.status(fleet)?, Page::new());
        if !self.selection.names.is_empty() {
            traces.fill_in(fleet, &mut status.items).await;
        }
        match self.output.and_then(Format::data) {
            Some(data) => return data.page(&status),
            None if fleet.absence().is_some() => model::write_warnings(&status, &mut page),
            None => self.write(&status, &mut page),
        }
        Ok(page)
    }

    fn status<'a>(&self, fleet: &'a Fleet) -> Outcome<Status<'a>> {
        let (among, keys) = (self.shards.among(fleet)?, self.selection.keys(fleet, Shared::All)?);
        let mut status = Status::new(fleet, &keys, &among, !self.selection.names.is_empty(), self.watch);
        status.summary = summary::new(fleet, &status, &self.state);
        let (state, troubled) = (&self.state, &status.summary.troubled);
        status.items.retain(|item| state.is_empty() || state.contains(&item.state) || troubled.contains(&item.key));
        if self.summary && self.output.and_then(Format::data).is_some() {
            (status.items, status.shards) = Default::default();
        }
        Ok(status)
    }

    fn write(&self, status: &Status<'_>, page: &mut Page) {
        match self.output {
            Some(Format::Name) => {
                status.items.iter().for_each(|item| page.line([item.key.to_string().into()]));
                return status.warnings.iter().for_each(|warning| output::warn(warning));
            }
            _ if self.summary => {}
            None if !self.selection.names.is_empty() => {
                tree::write(status, page);
                return model::write_warnings(status, page);
            }
            wide => tables::write(status, wide.is_some(), page),
        }
        let has_notes = tables::write_pauses(status, page) || !status.warnings.is_empty();
        model::write_warnings(status, page);
        if has_notes {
            page.blank();
        }
        summary::write(&status.summary, page);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{Annotations, args, assert_lines, fleet, report, view};

    /// `mla/a` is Synced on `eu`, and has failed on `us`.
    fn shown(typed: &str, name: &str, annotations: Annotations<'_>) -> serde_json::Value {
        let mut view = view(name, annotations);
        report(&mut view, "eu", "mla/a", json!({"state": "Synced"}));
        report(&mut view, "us", "mla/a", json!({"state": "Failed", "message": "no room"}));
        json!(args::<Args>(typed).status(&fleet(view)).unwrap())
    }

    #[test]
    fn the_flags_choose_the_items_and_the_shards_that_count() {
        for (typed, expected) in [
            ("", json!(["a", "Failed"])),
            ("--shard eu", json!(["a", "Synced"])),
            ("--state failed", json!(["a", "Failed"])),
            ("--state failed --shard eu", json!([null, null])),
            ("secret/db --shard eu", json!(["db", "Synced"])),
            ("--summary -o json", json!([null, null])),
        ] {
            let item = &shown(typed, "fleet", &[])["items"][0];
            assert_eq!(json!([item["name"], item["state"]]), expected, "{typed}");
        }
    }

    #[test]
    fn it_warns_only_of_what_bears_on_the_shards_that_are_shown() {
        for (typed, name, annotation, expected) in [
            ("", "shard/us", ("paused", "maybe"), "shard/us is frozen"),
            ("--shard eu", "shard/us", ("paused", "maybe"), "!frozen"),
            ("--shard eu", "fleet", ("paused", "maybe"), "the fleet is frozen"),
            ("", "secret/db", ("shard-selector", "a=b"), "export-to"),
        ] {
            let warnings: Vec<String> =
                serde_json::from_value(shown(typed, name, &[annotation])["warnings"].take()).unwrap();
            assert_lines(&warnings, &[expected], name);
        }
    }
}

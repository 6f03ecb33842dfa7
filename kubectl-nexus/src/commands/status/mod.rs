//! `status`: one model, shown as tables, as trees, or as JSON or YAML.

mod model;
mod tables;
mod tree;

use self::model::Status;
use crate::{
    connection::ConnectionArgs,
    failure::{Failure, Outcome},
    fleet::Fleet,
    output::{self, Page, Tone},
    select::{Selection, Shared},
};

/// Show how algorithms stand on each shard
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus status
  kubectl nexus status forecast       # its dependencies and shards
  kubectl nexus status secret/db      # who uses it, and who has it
  kubectl nexus status --shard eu-1 -w
  kubectl nexus status -l team=risk -o json")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Only this shard
    #[arg(long, value_name = "SHARD")]
    shard: Option<String>,
    /// More columns, or the same for programs
    #[arg(long, short, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
    /// Keep running, and show each change
    #[arg(long, short)]
    watch: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Wide,
    Json,
    Yaml,
}

impl Args {
    pub async fn run(self, connection: &ConnectionArgs) -> Outcome {
        let connection = connection.controller().await?;
        let mut fleet = if self.watch { Fleet::follow(connection).await? } else { Fleet::load(connection).await? };
        let mut shown = self.page(&fleet)?;
        fleet.absence().inspect(|absence| output::note(absence));
        let in_place = self.watch && output::is_terminal() && self.output.is_none_or(|format| format == Format::Wide);
        let mut separator = "";
        loop {
            Page::verbatim(separator.into()).print()?;
            let is_read = if in_place { shown.redraw()? } else { shown.print()? };
            if !self.watch || !is_read {
                return Ok(());
            }
            separator = if self.output == Some(Format::Yaml) { "---\n" } else { "\n" };
            shown = self.next_page(&mut fleet, &shown).await?;
        }
    }

    /// While watching, an outage or a name that vanished is one more thing to show.
    async fn next_page(&self, fleet: &mut Fleet, shown: &Page) -> Outcome<Page> {
        let mut complained = false;
        loop {
            fleet.refresh().await;
            let page = match (fleet.check().and_then(|()| self.page(fleet)), self.output) {
                (Ok(page), _) => page,
                (Err(failure), Some(Format::Json | Format::Yaml)) => {
                    if !std::mem::replace(&mut complained, true) {
                        failure.report();
                    }
                    continue;
                }
                (Err(failure), _) => {
                    let mut page = Page::new();
                    let text = match failure {
                        Failure::NotSo(lines) => lines.concat(),
                        Failure::Error(message) => message,
                    };
                    page.hanging(vec![Tone::Bad.of("error: ")], &text.into());
                    page
                }
            };
            if page != *shown || complained {
                return Ok(page);
            }
        }
    }

    fn page(&self, fleet: &Fleet) -> Outcome<Page> {
        self.shard.as_deref().map(|name| fleet.shard(name)).transpose()?;
        let keys = self.selection.keys(fleet, Shared::All)?;
        let is_named = !self.selection.names.is_empty();
        let status = Status::new(fleet, &keys, self.shard.as_deref(), is_named, self.watch);
        let mut page = Page::new();
        match self.output {
            Some(Format::Json) => return output::json(&status),
            Some(Format::Yaml) => return output::yaml(&status).map(Page::verbatim),
            None if is_named => tree::write(&status, &mut page),
            _ if fleet.absence().is_some() => {}
            wide => tables::write(&status, wide.is_some(), &mut page),
        }
        for warning in status.warnings {
            page.hanging(vec![Tone::Warning.of("warning: ")], &warning.into());
        }
        Ok(page)
    }
}

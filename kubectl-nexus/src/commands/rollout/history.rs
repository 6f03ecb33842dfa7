//! `rollout history`.

use nexus_shared::{api::Past, model::text};
use serde::Serialize;

use crate::{
    connection::Connection,
    failure::Outcome,
    fleet::Fleet,
    output::{Data, Page, Table},
};

/// Show each revision: when and by whom it was made, which keys it changed, and how it fared
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus rollout history secret/db
  kubectl nexus rollout history secret/db -o json     # with the arrival on every shard")]
pub struct Args {
    /// A staged Secret or ConfigMap: secret/db
    #[arg(value_name = "NAME")]
    staged: String,
    /// The same for programs
    #[arg(long, short, value_name = "FORMAT", ignore_case = true)]
    output: Option<Data>,
}

#[derive(Serialize)]
struct History<'a> {
    kind: &'a str,
    name: &'a str,
    items: &'a [Past],
}

impl Args {
    pub async fn run(self, connection: Connection) -> Outcome {
        let fleet = Fleet::load(connection).await?.with_rollouts()?;
        let key = fleet.staged(&self.staged)?;
        let items = &fleet.rollout(&key)?.spec.history;
        if let Some(format) = self.output {
            return format.page(&History { kind: key.kind.name(), name: &key.name, items })?.print().map(drop);
        }
        let mut table = Table::with_header(&["REVISION", "TIME", "BY", "CHANGED", "OUTCOME", "ARRIVED"]);
        for Past { record, outcome, reason, arrivals, .. } in items {
            let mut arrivals = Vec::from_iter(arrivals);
            arrivals.sort_by_key(|(_, at)| **at);
            let arrivals =
                arrivals.iter().map(|(shard, at)| format!("{shard} +{}", text::span(at.duration_since(record.time))));
            let arrivals = Some(text::some_of(arrivals, 6)).filter(|list| !list.is_empty());
            let last = Vec::from_iter(arrivals.into_iter().chain(reason.clone())).join("; ");
            let (time, changed) = (record.time.strftime("%FT%TZ").to_string(), text::some_of(&record.changed_keys, 3));
            table.row(
                [record.revision.to_string(), time, record.manager.clone(), changed, format!("{outcome:?}"), last]
                    .map(Into::into),
            );
        }
        let mut page = Page::new();
        table.write(&mut page);
        page.print().map(drop)
    }
}

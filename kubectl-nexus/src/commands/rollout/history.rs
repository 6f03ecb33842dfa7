//! `rollout history`.

use nexus_shared::{
    api::Past,
    fleet::View,
    model::{Key, text},
};
use serde::Serialize;

use crate::{
    connection::Connection,
    failure::Outcome,
    fleet::Fleet,
    output::{Data, Page, Table, Tone},
};

/// Show each revision: when and by whom it was made, which keys it changed, and how it fared
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus rollout history secret/db
  kubectl nexus rollout history secret/db -o json     # with the arrival on every shard")]
pub struct Args {
    /// A staged Secret or ConfigMap, with its variants: secret/db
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
    items: Vec<Past>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    variants: Vec<History<'a>>,
}

impl Args {
    pub async fn run(self, connection: Connection) -> Outcome {
        let fleet = Fleet::load(connection).await?.with_rollouts()?;
        let keys = fleet.staged(&self.staged)?;
        let mut all = Vec::from_iter(keys.iter().map(|key| History::new(&fleet.view, key)));
        if let Some(key) = keys.first().filter(|_| all.iter().all(|it| it.items.is_empty())) {
            fleet.rollout(key)?;
        }
        let mut page = Page::new();
        if let Some(format) = self.output {
            // A base need not be staged for its variants to be.
            let name = self.staged.rsplit('/').next().unwrap_or_default();
            let items = all.extract_if(.., |it| it.name == name).next().map(|it| it.items).unwrap_or_default();
            let kind = keys.first().map(|key| key.kind.name()).unwrap_or_default();
            return format.page(&History { kind, name, items, variants: all })?.print().map(drop);
        }
        for (index, (key, history)) in keys.iter().zip(all).enumerate() {
            if index > 0 {
                page.blank();
            }
            if keys.len() > 1 {
                page.line([Tone::Heading.of(key)]);
            }
            history.write(&mut page);
        }
        page.print().map(drop)
    }
}

impl<'a> History<'a> {
    /// The revisions of a Rollout that is lost are what there is to undo to.
    fn new(view: &View, key: &'a Key) -> Self {
        let revisions =
            view.revisions_of(key).into_values().map(|record| Past { record: record.clone(), ..Past::default() });
        let items = view.rollout(key).map_or_else(|| revisions.collect(), |it| it.spec.history.clone());
        Self { kind: key.kind.name(), name: &key.name, items, variants: Vec::new() }
    }

    fn write(&self, page: &mut Page) {
        let mut table = Table::with_header(&["REVISION", "TIME", "BY", "CHANGED", "OUTCOME", "ARRIVED"]);
        for Past { record, outcome, reason, arrivals, .. } in &self.items {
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
        table.write(page);
    }
}

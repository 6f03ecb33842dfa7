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
struct History {
    #[serde(skip)]
    key: Key,
    kind: String,
    name: String,
    items: Vec<Past>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    variants: Vec<History>,
}

impl Args {
    pub async fn run(self, connection: Connection) -> Outcome {
        let fleet = Fleet::load(connection).await?.with_rollouts()?;
        let family = self.family(&fleet)?;
        let page = match self.output {
            Some(format) => format.page(&self.nested(family))?,
            None => page(&family),
        };
        page.print().map(drop)
    }

    /// Of each staged source that the name stands for. Fails if there is no history to show yet.
    fn family(&self, fleet: &Fleet) -> Outcome<Vec<History>> {
        let keys = fleet.staged(&self.staged)?;
        let family = Vec::from_iter(keys.iter().map(|key| History::of(&fleet.view, key)));
        if let Some(key) = keys.first().filter(|_| family.iter().all(|it| it.items.is_empty())) {
            fleet.rollout(key)?;
        }
        Ok(family)
    }

    /// The variants under their base, which need not be staged for them to be.
    fn nested(&self, mut family: Vec<History>) -> Option<History> {
        let base = Key::new(family.first()?.key.kind.clone(), self.staged.rsplit('/').next()?);
        let items = family.extract_if(.., |it| it.key == base).next().map(|it| it.items).unwrap_or_default();
        Some(History { variants: family, ..History::new(base, items) })
    }
}

fn page(family: &[History]) -> Page {
    let mut page = Page::new();
    for (index, history) in family.iter().enumerate() {
        if index > 0 {
            page.blank();
        }
        if family.len() > 1 {
            page.line([Tone::Heading.of(&history.key)]);
        }
        history.write(&mut page);
    }
    page
}

impl History {
    fn new(key: Key, items: Vec<Past>) -> Self {
        Self { kind: key.kind.name().into(), name: key.name.to_string(), key, items, variants: Vec::new() }
    }

    /// The revisions of a Rollout that is lost are what there is to undo to.
    fn of(view: &View, key: &Key) -> Self {
        let revisions =
            view.revisions_of(key).into_values().map(|record| Past { record: record.clone(), ..Past::default() });
        Self::new(key.clone(), view.rollout(key).map_or_else(|| revisions.collect(), |it| it.spec.history.clone()))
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

#[cfg(test)]
mod tests {
    use nexus_shared::model::{Kind, Stream, names::annotation};
    use serde_json::json;

    use super::*;
    use crate::fixtures::{args, assert_refusal, feed, fleet, key, roll_out, view};

    #[test]
    fn a_name_with_no_history_is_refused_with_the_reason() {
        for (typed, staged, has_rollout, refusal) in [
            ("secret/db", "secret/db", true, None),
            ("db", "secret/db", true, None),
            ("secret/db", "secret/db", false, Some("secret/db: ")),
            ("secret/db", "fleet", false, Some("secret/db is not staged")),
            ("mla/a", "secret/db", true, Some("mla/a is an algorithm")),
            ("secret/bd", "secret/db", true, Some("staged object")),
        ] {
            let annotations = if staged == "fleet" { &[][..] } else { &[("rollout", "careful")] };
            let mut view = view(staged, annotations);
            if has_rollout {
                roll_out(&mut view, "Complete", 1, json!({"history": [{"revision": 1}]}));
            }
            assert_refusal(args::<Args>(typed).family(&fleet(view)), refusal, typed);
        }
    }

    #[test]
    fn a_name_that_both_kinds_have_staged_is_refused() {
        let mut view = view("secret/db", &[("rollout", "careful")]);
        let metadata = json!({"name": "db", "annotations": {format!("{}rollout", annotation::PREFIX): "careful"}});
        feed(&mut view, &Stream::Sources(Kind::ConfigMap), &json!({"metadata": metadata}));
        assert_refusal(args::<Args>("db").family(&fleet(view)), Some("could be any of"), "db");
    }

    #[test]
    fn variants_stand_under_their_base_whether_or_not_that_is_staged() {
        for (staged, revisions, variants) in [("db", 1, 0), ("db db.eu", 1, 1), ("db.eu db.us", 0, 2)] {
            let history = |name| History::new(key(&format!("secret/{name}")), vec![Past::default()]);
            let base = args::<Args>("secret/db").nested(staged.split(' ').map(history).collect()).unwrap();
            assert_eq!((&*base.name, base.items.len(), base.variants.len()), ("db", revisions, variants), "{staged}");
        }
    }
}

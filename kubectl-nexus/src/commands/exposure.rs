//! `exposure`: what to rotate when a shard is lost. The JSON form is part of the public contract.

use jiff::Timestamp;
use nexus_shared::{
    fleet::exposure::{Exposed, Record, Why},
    model::{Key, Kind, names, text},
};
use serde::Serialize;

use crate::{
    connection::{Connection, ConnectionArgs},
    exposure,
    failure::{Failure, Outcome},
    fleet::Fleet,
    fleets::Everywhere,
    output::{self, Format, Page, Table, Tone},
};

/// List the Secrets whose present content a shard could read; exit 1 while there are any
///
/// It goes by what the shard was granted, never by what it reported, and it works after `leave`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nexus exposure eu-1
  kubectl nexus exposure eu-1 -A -o name")]
pub struct Args {
    /// The name of the Shard, which may have left
    #[arg(value_name = "SHARD", value_parser = names::parse_shard)]
    shard: String,
    /// The same for programs
    #[arg(long, short, value_name = "FORMAT", ignore_case = true)]
    output: Option<Format>,
    #[command(flatten)]
    everywhere: Everywhere,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exposure<'a> {
    shard: &'a str,
    /// It is no longer in the fleet.
    left: bool,
    /// The record began later than the shard's time in the fleet, or was restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    complete_since: Option<Timestamp>,
    /// Further Secrets may be exposed, which the caller cannot see.
    partial: bool,
    items: Vec<Item<'a>>,
    #[serde(skip)]
    was_whole: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Item<'a> {
    #[serde(flatten)]
    exposed: Exposed,
    used_by: Vec<&'a Key>,
}

impl Args {
    pub async fn run(self, flags: &ConnectionArgs) -> Outcome {
        self.everywhere.run(flags, self.output.into(), async |flags| self.run_in(flags).await).await
    }

    async fn run_in(&self, flags: &ConnectionArgs) -> Outcome {
        let connection = flags.controller().await?;
        let (fleet, record) = tokio::join!(Fleet::without_reports(connection.clone()), exposure::record(&connection));
        fleet.check()?;
        let (record, mut page) = (record?, Page::new());
        let it = Exposure::of_known(&fleet, &record, &self.shard)?;
        match (self.output, self.output.and_then(Format::data)) {
            (_, Some(data)) => page = data.page(&it)?,
            (Some(Format::Name), _) => {
                it.items.iter().for_each(|item| page.line([item.exposed.name.to_string().into()]))
            }
            _ => it.write(&connection, &mut page),
        }
        page.print()?;
        it.warn();
        if it.is_clear() { Ok(()) } else { Err(Failure::NotSo(Vec::new())) }
    }
}

impl<'a> Exposure<'a> {
    pub fn new(fleet: &'a Fleet, record: &Record, shard: &'a str) -> Self {
        let listing = record.of_shard(&fleet.view, shard, fleet.now());
        let users = |key: &Key| {
            fleet.view.users(key).map(|user| &user.key).filter(|user| user.kind != Kind::Distribution).collect()
        };
        Self {
            shard,
            left: !fleet.view.catalog.topology.shards.contains_key(shard),
            complete_since: listing.complete_since,
            partial: listing.is_partial,
            was_whole: listing.was_whole,
            items: listing.secrets.into_iter().map(|exposed| Item { used_by: users(&exposed.name), exposed }).collect(),
        }
    }

    /// A name that is mistyped must not pass for a shard with nothing to rotate.
    fn of_known(fleet: &'a Fleet, record: &Record, shard: &'a str) -> Outcome<Self> {
        let known = record.shards(&fleet.view);
        known.contains(shard).then(|| Self::new(fleet, record, shard)).ok_or_else(|| Failure::Nothing(format!(
            "found no record of shard \"{shard}\" in {}, only of: {}. If it was in this fleet before the record began or was restored, rotate every Secret",
            fleet.connection.place, text::some_of(&known, 10)
        )))
    }

    fn is_clear(&self) -> bool {
        self.items.is_empty() && !self.partial
    }

    pub fn warn(&self) {
        if self.partial {
            output::warn(
                "the list may lack Secrets: no coordinator has recorded all of them, and you may not list them; start the coordinator",
            );
        }
    }

    pub fn write(&self, connection: &Connection, page: &mut Page) {
        let (shard, mut table) = (self.shard, Table::with_header(&["SECRET", "SINCE", "USED BY", "WHY"]));
        for Item { exposed, used_by } in &self.items {
            let since = exposed.since.map(|it| it.strftime("%FT%TZ").to_string()).unwrap_or_default();
            table.row(
                [exposed.name.to_string(), since, text::some_of(used_by, 3), exposure::explain(exposed.why).into()]
                    .map(output::or_dash),
            );
        }
        if !self.items.is_empty() {
            table.clipping(&[2]).write(page);
            page.blank();
        }
        page.line([
            Tone::Heading.of(format!("{} left to rotate for {shard}.", text::count(self.items.len(), "Secret")))
        ]);
        if let Some(since) = self.complete_since {
            page.hanging(
                Vec::new(),
                &format!(
                    "The record is complete from {}; each Secret that is older is listed until it is rotated.",
                    since.strftime("%FT%TZ")
                )
                .into(),
            );
        }
        if self.was_whole {
            page.hanging(Vec::new(), &"Under access: Namespace a watch that is open outlives its rights, so restart the API servers before you rotate.".into());
        }
        let Some(Item { exposed: Exposed { name, .. }, .. }) = self.items.first() else { return };
        let can_read = !self.left || self.items.iter().any(|item| item.exposed.why == Why::Readable);

        let leave = can_read.then(|| {
            (
                "if it is lost, first end its access: until then no rotation counts".to_owned(),
                format!("kubectl nexus leave {shard}"),
            )
        });
        page.next_steps(
            connection,
            leave.into_iter().chain([
                (
                    "rotate each Secret where it comes from; then wait until no pod uses the old value".into(),
                    format!("kubectl nexus wait {name} --for=consumed"),
                ),
                (
                    "revoke the old value where it was issued, and see what is left".into(),
                    format!("kubectl nexus exposure {shard}"),
                ),
            ]),
        );
    }
}

#[cfg(test)]
mod tests {
    use nexus_shared::model::{Change, Outage, Stream, Version};

    use super::*;
    use crate::fixtures::{fleet, view};

    #[test]
    fn it_passes_only_for_a_known_shard_of_which_nothing_can_be_left() {
        // `eu` may read the whole namespace.
        for (shard, has_secret, sees_secrets, expected) in [
            ("eu", false, true, Some(true)),
            ("eu", true, true, Some(false)),
            ("eu", false, false, Some(false)),
            ("ue", false, true, None),
        ] {
            let mut view = view("fleet", &[]);
            for kind in [Kind::Mla, Kind::Secret].into_iter().filter(|_| !has_secret) {
                view.observe(&Stream::Sources(kind), Change::Listed(Vec::new(), Version(2)));
            }
            if !sees_secrets {
                view.lose(&Stream::Sources(Kind::Secret), Outage::Forbidden("no".into()));
            }
            let found = Exposure::of_known(&fleet(view), &Record::default(), shard).ok().map(|it| it.is_clear());
            assert_eq!(found, expected, "{shard} {has_secret} {sees_secrets}");
        }
    }
}

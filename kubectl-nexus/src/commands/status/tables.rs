//! The overview: a table of algorithms and a table of shards.

use nexus_shared::{api::State, fleet::Scope, model::text};

use super::model::{ItemStatus, ShardStatus, Status};
use crate::output::{Page, Span, Table, Tone, or_dash};

pub fn write(status: &Status<'_>, wide: bool, page: &mut Page) {
    let table = |all: &[&str], extra: [&str; 2]| {
        Table::with_header(&Vec::from_iter(all.iter().copied().filter(|name| wide || !extra.contains(name))))
    };
    let mut items = table(&["NAME", "SHARDS", "STATE", "SYNCED TO", "USES", "DETAIL"], ["SYNCED TO", "USES"]);
    for item in &status.items {
        let extra = wide.then(|| {
            let synced = item.shards.iter().filter(|shard| shard.state == State::Synced).map(|shard| shard.name);
            [text::some_of(synced, 4), text::some_of(item.dependencies.iter().map(|dependency| dependency.key), 4)]
        });
        let extra = extra.into_iter().flatten().map(|list| or_dash(list.replace(", ", ",")));
        let lead = [item.key.to_string().into(), item.tally().into(), item.shown_state()];
        items.row(lead.into_iter().chain(extra).chain([detail(status, item).into()]));
    }
    match status.items.is_empty() {
        true if status.has_algorithms => page.line(["No algorithm matches.".into()]),
        true => page.line(["No algorithms.".into()]),
        false => items.clipping(if wide { &[3, 4] } else { &[] }).write(page),
    }
    page.blank();
    if status.shards.is_empty() {
        let advice = "No shards. Add one: kubectl nexus join NAME --shard-context CONTEXT";
        page.line([status.connection.aimed(advice).into()]);
        return page.blank();
    }
    let mut shards = table(&["SHARD", "HEARTBEAT", "SYNCED", "ACCESS", "VERSION", "LABELS"], ["ACCESS", "VERSION"]);
    for shard in &status.shards {
        let labels: Vec<_> = shard.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let extra =
            wide.then(|| [format!("{:?}", shard.access).into(), or_dash(shard.version.clone().unwrap_or_default())]);
        let lead = [shard.name.into(), heartbeat(status, shard), format!("{}/{}", shard.synced, shard.placed).into()];
        shards.row(lead.into_iter().chain(extra.into_iter().flatten()).chain([labels.join(",").into()]));
    }
    shards.write(page);
    page.blank();
}

fn detail(status: &Status<'_>, item: &ItemStatus<'_>) -> String {
    match item.pauses.first().filter(|_| item.state == State::Paused) {
        Some(covering) if covering.on == Scope::Object(item.key.clone()) => status.describe_covering(covering),
        Some(covering) => format!("{} is paused", covering.on),
        None => item.message.clone().unwrap_or_default(),
    }
}

fn heartbeat(status: &Status<'_>, shard: &ShardStatus<'_>) -> Span {
    let text = match (status.now, shard.last_heartbeat) {
        (Some(now), Some(at)) => format!("{} ago", text::span(now.duration_since(at))),
        (Some(_), None) => "never".into(),
        (None, _) => if shard.online { "online" } else { "offline" }.into(),
    };
    if shard.online { text.into() } else { Tone::Warning.of(text) }
}

/// Those of the fleet and of shards. Returns whether there are any.
pub fn write_pauses(status: &Status<'_>, page: &mut Page) -> bool {
    let of_shards = status.shards.iter().filter_map(|shard| Some((format!("shard/{}", shard.name), shard.pause?)));
    let pauses =
        Vec::from_iter(status.pause.map(|pause| ("the whole fleet".into(), pause)).into_iter().chain(of_shards));
    for (what, pause) in &pauses {
        let details = Some(status.describe(pause)).filter(|details| !details.is_empty());
        let text = what.clone() + &details.map(|details| format!(" ({details})")).unwrap_or_default();
        page.hanging(vec![Tone::Notice.of("paused: ")], &text.into());
    }
    !pauses.is_empty()
}

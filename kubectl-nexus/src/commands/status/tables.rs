//! The overview: a table of algorithms and a table of shards.

use nexus_shared::{api::State, fleet::Scope, model::text};

use super::model::{ItemStatus, ShardStatus, Status};
use crate::output::{Page, Span, Table, Tone};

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
        let lead = [item.key.to_string().into(), item.tally().into(), item.state.into()];
        items.row(lead.into_iter().chain(extra).chain([detail(status, item).into()]));
    }
    match status.items.is_empty() {
        true => page.line(["No algorithms.".into()]),
        false => items.write(page),
    }
    page.blank();
    if status.shards.is_empty() {
        let advice = "No shards. Add one: kubectl nexus join NAME --shard-context CONTEXT";
        return page.line([status.connection.aimed(advice).into()]);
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
    footnotes(status, page);
}

fn or_dash(text: String) -> Span {
    if text.is_empty() { "-".into() } else { text.into() }
}

fn detail(status: &Status<'_>, item: &ItemStatus<'_>) -> String {
    match item.pauses.first().filter(|_| item.state == State::Paused) {
        Some(covering) if covering.on == Scope::Object(item.key.clone()) => status.describe(covering.pause),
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

/// Problems come last, where they stay in sight.
fn footnotes(status: &Status<'_>, page: &mut Page) {
    let paused = |what: String, pause| {
        let details = Some(status.describe(pause)).filter(|details| !details.is_empty());
        (Tone::Notice.of("paused: "), what + &details.map(|details| format!(" ({details})")).unwrap_or_default())
    };
    let mut notes: Vec<_> = status.pause.map(|pause| paused("the whole fleet".into(), pause)).into_iter().collect();
    for shard in &status.shards {
        notes.extend(shard.pause.map(|pause| paused(format!("shard/{}", shard.name), pause)));
        let offline = shard.message.as_ref().map(|why| format!("{}: {why}", shard.name));
        notes.extend(offline.map(|text| (Tone::Warning.of("offline: "), text)));
    }
    if status.items.iter().flat_map(|item| &item.shards).any(|shard| shard.state == State::Held) {
        let advice = status.connection.aimed("run `kubectl nexus prune` to remove those copies");
        notes.push((Tone::Warning.of("held: "), advice));
    }
    if !notes.is_empty() || !status.warnings.is_empty() {
        page.blank();
    }
    notes.into_iter().for_each(|(lead, text)| page.hanging(vec![lead], &text.into()));
}

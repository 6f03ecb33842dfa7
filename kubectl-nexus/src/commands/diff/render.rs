//! A change as a unified diff. A Secret's values are replaced before anything is compared or printed.

use std::collections::BTreeSet;

use nexus_shared::{
    desired::source::copied,
    model::{
        key::Kind,
        names::label,
        object::{Object, Tags},
    },
    sync::Action,
};
use serde_json::{Map, Value, json};
use similar::{ChangeTag, TextDiff};

use super::rehearsal::Change;
use crate::{
    failure::Outcome,
    output::{self, Page, Tone},
};

impl Change {
    /// Bookkeeping does not matter unless it puts a label back, nor does an update that the shard's defaults undo.
    pub fn matters(&self) -> bool {
        !matches!(self.action, Action::Bookkeeping | Action::Update) || self.shown(false) != self.shown(true)
    }

    fn shown(&self, after: bool) -> Option<Value> {
        let (this, other) = if after { (&self.after, &self.before) } else { (&self.before, &self.after) };
        let object = this.as_ref()?;
        let mut labels = copied(&object.meta.labels);
        labels.extend(
            [label::APP, label::OWNER]
                .into_iter()
                .filter_map(|name| Some((name.into(), object.meta.label(name)?.into()))),
        );
        let tags = [("labels", labels), ("annotations", copied(&object.meta.annotations))];
        let metadata: Map<_, _> = tags
            .into_iter()
            .filter(|(_, tags)| !tags.is_empty())
            .map(|(name, tags)| (name.into(), json!(tags)))
            .collect();
        let mut shown: Map<_, _> = object
            .content
            .fields()
            .map(|(name, _)| (name.into(), object.content.parse(name).unwrap_or_default()))
            .collect();
        if self.key.kind == Kind::Secret && shown.contains_key("data") {
            shown.insert("data".into(), json!(masked(object, other.as_ref(), after)));
        }
        shown.extend((!metadata.is_empty()).then(|| ("metadata".into(), metadata.into())));
        Some(shown.into())
    }
}

fn masked(secret: &Object, other: Option<&Object>, after: bool) -> Tags {
    let data = |secret: &Object| secret.content.parse::<Tags>("data").unwrap_or_default();
    let (own, other) = (data(secret), other.map(data).unwrap_or_default());
    let differing: BTreeSet<_> = own
        .iter()
        .filter(|(key, value)| other.get(*key).is_some_and(|theirs| theirs != *value))
        .map(|(key, _)| key)
        .collect();
    let mask = |key| match (differing.contains(key), after) {
        (false, _) => "(hidden)",
        (true, false) => "(hidden, old)",
        (true, true) => "(hidden, new)",
    };
    own.keys().map(|key| (key.clone(), mask(key).into())).collect()
}

pub fn change(change: &Change, page: &mut Page) -> Outcome {
    // A hold changes only our marks; its reason is in the report.
    if change.action == Action::Hold {
        return Ok(());
    }
    let text = |after| change.shown(after).map_or_else(|| Ok(String::new()), |shown| output::yaml(&shown));
    let (before, after) = (text(false)?, text(true)?);
    let action = if change.action == Action::Bookkeeping { Action::Update } else { change.action };
    page.line([Tone::Heading.of(format_args!("{} {}", action.name(), change.key))]);
    page.line([Tone::Heading.of(format_args!("--- shard/{}", change.key))]);
    page.line([Tone::Heading.of(format_args!("+++ synced/{}", change.key))]);
    for hunk in TextDiff::from_lines(&before, &after).unified_diff().iter_hunks() {
        page.line([Tone::Notice.of(hunk.header())]);
        for line in hunk.iter_changes() {
            let tone = match line.tag() {
                ChangeTag::Equal => Tone::Plain,
                ChangeTag::Delete => Tone::Bad,
                ChangeTag::Insert => Tone::Good,
            };
            page.line([tone.of(format_args!("{}{}", line.tag(), line.value().trim_end_matches('\n')))]);
        }
    }
    Ok(())
}

//! A change as a unified diff. A Secret's values are replaced before anything is compared or printed.

use nexus_shared::{
    desired::copied,
    model::{Kind, Object, Tags, names::label},
    sync::Action,
};
use serde_json::{Value, json};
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
        let is_ours = |(name, _): &(String, String)| [label::APP, label::OWNER].contains(&&**name);
        let mut labels = copied(&object.meta.labels);
        labels.extend(object.meta.labels.clone().into_iter().filter(is_ours));
        let field = |name| object.content.parse::<Value>(name).unwrap_or_default();
        let mut shown: Value = object.content.fields().map(|(name, _)| (name, field(name))).collect();
        for (name, tags) in [("labels", labels), ("annotations", copied(&object.meta.annotations))] {
            if !tags.is_empty() {
                shown["metadata"][name] = json!(tags);
            }
        }
        if let Some(data) = shown.get_mut("data").filter(|_| self.key.kind == Kind::Secret) {
            *data = json!(masked(object, other.as_ref(), after));
        }
        Some(shown)
    }
}

fn masked(secret: &Object, other: Option<&Object>, after: bool) -> Tags {
    let data = |secret: &Object| secret.content.parse::<Tags>("data").unwrap_or_default();
    let (own, other) = (data(secret), other.map(data).unwrap_or_default());
    let changed = if after { "(hidden, new)" } else { "(hidden, old)" };
    let mask = |key, value| if other.get(key).is_some_and(|theirs| theirs != value) { changed } else { "(hidden)" };
    own.iter().map(|(key, value)| (key.clone(), mask(key, value).into())).collect()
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

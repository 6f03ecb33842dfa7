//! Which revisions are the cause of an algorithm's failure. Only those can fail a stage of a rollout.

use crate::{
    api::Entry,
    desired::Algorithm,
    model::Key,
    sync::{cache::AlgorithmItem, decide::standing::Standing, facts, memory::Known},
};

/// `None` if it has no staged dependency, or too many are to blame to list them.
pub fn revisions(known: Known<'_>, user: &AlgorithmItem, source: &Algorithm) -> Option<Box<[Key]>> {
    let keys = source.references.iter().map(|reference| &reference.key);
    let items = keys.filter_map(|key| Some((key, known.cache.dependencies.get(key)?)));
    let mut staged = items.filter_map(|(key, item)| Some((key, item, item.staging()?))).peekable();
    staged.peek()?;
    let blamed = staged.filter(|(key, item, staging)| match facts::standing(known, source, key) {
        Standing::LacksKey => !staging.awaits_newer,
        Standing::Stuck => true,
        // Any other error says nothing of the content.
        Standing::Failing => item.refused.is_some() && item.refused == item.source_version(),
        Standing::Current => user.has_failed() == Some(Ok(true)),
        _ => false,
    });
    Some(blamed.map(|(key, ..)| key.clone()).collect::<Box<_>>()).filter(|keys| keys.len() <= Entry::MOST_BEHIND)
}

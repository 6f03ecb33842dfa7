//! What a rehearsal makes of a stream that it cannot list.

use nexus_shared::model::{Outage, Stream};

#[derive(Debug)]
pub enum Unlisted {
    /// It passes for empty, with this note.
    Empty(Option<String>),
    /// The agent would not see it either.
    Lost(Outage),
    Fatal(String),
}

impl Unlisted {
    /// `has_sources` says that the controller cluster serves its kind.
    pub fn of(stream: &Stream, outage: Outage, has_joined: bool, has_sources: bool) -> Self {
        match outage {
            // `install` and `join` would put these in place.
            Outage::NotInstalled if stream.kind().is_none() => Self::Empty(None),
            Outage::NotInstalled if stream.is_in_shard() && !has_joined => Self::Empty(
                has_sources.then(|| format!("the shard has no {} CRD; `join` would copy it", stream.kind_name())),
            ),
            Outage::NotInstalled | Outage::ClusterScoped => Self::Lost(outage),
            Outage::Forbidden(_) if *stream == Stream::Pods => Self::Empty(Some(
                "warning: you may not list the shard's pods, so a copy that one of them keeps is shown as deleted"
                    .into(),
            )),
            Outage::Forbidden(why) | Outage::Failing(why) => Self::Fatal(why),
        }
    }
}

#[cfg(test)]
mod tests {
    use nexus_shared::model::Kind;

    use super::*;

    #[test]
    fn only_what_join_would_bring_passes_for_empty_without_a_warning() {
        let forbidden = || Outage::Forbidden("no".into());
        for (stream, outage, has_joined, expected) in [
            (Stream::Shards, Outage::NotInstalled, false, "Empty(None)"),
            (Stream::Copies(Kind::Mla), Outage::NotInstalled, false, "would copy it"),
            (Stream::Copies(Kind::Mla), Outage::NotInstalled, true, "Lost"),
            (Stream::Sources(Kind::Mla), Outage::NotInstalled, false, "Lost"),
            (Stream::Pods, forbidden(), true, "warning: you may not list"),
            (Stream::Sources(Kind::Secret), forbidden(), true, "Fatal"),
        ] {
            let found = format!("{:?}", Unlisted::of(&stream, outage, has_joined, true));
            assert!(found.contains(expected), "{stream}: {found}");
        }
    }
}

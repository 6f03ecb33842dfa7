//! Never deletes on doubt, for a shard's access: Helm and Kustomize apply Roles ahead of their Shard.

use jiff::Timestamp;

/// Whether a Role or RoleBinding whose Shard is absent was there while that Shard existed.
///
/// `seen_together` is `None` if this coordinator never saw the Shard. An agent beats only for a Shard that exists,
/// so what was `created` before its `last_beat` stood beside one. Both are whole seconds of the API server's clock.
pub fn served_deleted_shard(
    seen_together: Option<bool>,
    created: Option<Timestamp>,
    last_beat: Option<Timestamp>,
) -> bool {
    seen_together.unwrap_or_else(|| created.zip(last_beat).is_some_and(|(created, beat)| created < beat))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::at;

    #[test]
    fn access_goes_only_on_proof_that_it_stood_beside_its_shard() {
        for (case, seen_together, created, last_beat, expected) in [
            ("seen with its Shard", Some(true), None, None, true),
            ("applied again while the agent still beat", Some(false), Some(1), Some(2), false),
            ("its Shard is yet to come", None, Some(1), None, false),
            ("deleted with no coordinator running", None, Some(1), Some(2), true),
            ("applied or restored after the last beat", None, Some(3), Some(2), false),
            ("in the same second", None, Some(2), Some(2), false),
        ] {
            assert_eq!(served_deleted_shard(seen_together, created.map(at), last_beat.map(at)), expected, "{case}");
        }
    }
}

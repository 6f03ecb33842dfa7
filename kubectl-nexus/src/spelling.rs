//! What to say of a name that was not found.

use crate::failure::Failure;

/// The candidate that `typed` is most likely a slip for. Kinds before a slash are left out of the comparison.
pub fn nearest(typed: &str, candidates: impl Iterator<Item = String>) -> Option<String> {
    let bare = |name: &str| name.rsplit('/').next().unwrap_or_default().to_lowercase();
    let scored = candidates.map(|candidate| (strsim::jaro_winkler(&bare(typed), &bare(&candidate)), candidate));
    scored
        .filter(|(score, _)| *score > 0.7)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, name)| name)
}

pub fn unknown(what: &str, typed: &str, candidates: impl Iterator<Item = String>, place: &str) -> Failure {
    let hint =
        nearest(typed, candidates).map_or("see `kubectl nexus status`".into(), |name| format!("did you mean {name}?"));
    Failure::not_so(format!("found no {what} \"{typed}\" in {place}; {hint}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_name_is_suggested() {
        let near = |typed| nearest(typed, ["mla/churn", "mla/forecast", "secret/db"].map(String::from).into_iter());
        assert_eq!(near("forcast").as_deref(), Some("mla/forecast"));
        assert_eq!(near("db").as_deref(), Some("secret/db"));
        assert_eq!(near("zebra"), None);
    }
}

//! A short fingerprint, for telling whether something changed without keeping it.

use std::{fmt, num::NonZeroU64, str::FromStr};

use serde::Serialize;

/// The first 64 bits of a SHA-256 over compact JSON. One made of a Secret's data must stay in memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(
    // One more than the bits, so that an optional digest takes no more room. The two greatest count as one.
    NonZeroU64,
);

impl Default for Digest {
    fn default() -> Self {
        Self::new(0)
    }
}

impl Digest {
    fn new(bits: u64) -> Self {
        Self(NonZeroU64::MIN.saturating_add(bits))
    }

    pub fn of(value: &impl Serialize) -> Self {
        // Only maps with keys that are not strings fail to serialize, and none is digested.
        let json = serde_json::to_vec(value).unwrap_or_default();
        let hash = ring::digest::digest(&ring::digest::SHA256, &json);
        Self::new(hash.as_ref().iter().take(8).fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
    }

    pub fn random() -> Self {
        Self::new(fastrand::u64(..))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0.get() - 1)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Digest(..)")
    }
}

impl FromStr for Digest {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16).map(Self::new)
    }
}

crate::stored_as_string!(Digest);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_written_as_it_was_read() {
        for text in ["0000000000000000", "0000000000000001", "fffffffffffffffe"] {
            assert_eq!(text.parse::<Digest>().unwrap().to_string(), text);
        }
        // The SHA-256 of `null` starts so.
        assert_eq!(Digest::of(&()).to_string(), "74234e98afe7498f");
    }
}

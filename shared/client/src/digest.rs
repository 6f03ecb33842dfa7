//! A short fingerprint, for telling whether something changed without keeping it.

use std::{fmt, str::FromStr};

use serde::Serialize;

/// The first 64 bits of a SHA-256 over compact JSON. One made of a Secret's data must stay in memory.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(u64);

impl Digest {
    pub fn of(value: &impl Serialize) -> Self {
        // Only maps with keys that are not strings fail to serialize, and none is digested.
        let json = serde_json::to_vec(value).unwrap_or_default();
        let hash = ring::digest::digest(&ring::digest::SHA256, &json);
        Self(hash.as_ref().iter().take(8).fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
    }

    pub fn random() -> Self {
        Self(fastrand::u64(..))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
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
        u64::from_str_radix(text, 16).map(Self)
    }
}

crate::stored_as_string!(Digest);

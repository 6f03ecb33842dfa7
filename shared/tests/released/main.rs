//! A program that uses every public item of each release, at its path and with its signature. It passes by compiling.
//! `record.py` writes the included files, which are never edited.

#![allow(dead_code, unused_imports, clippy::all)]

use std::fmt::Debug;

use serde::{Serialize, de::DeserializeOwned};

mod v0_1_0 {
    include!("v0_1_0.rs");
}

/// A condition is public but has no path, so it is reached through the status.
fn condition(
    status: &nexus_shared::fleet::NexusStatus,
) -> impl Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned {
    let it = status.conditions[0].clone();
    let _: [&String; 4] = [&it.r#type, &it.status, &it.reason, &it.message];
    let _: (Option<i64>, Option<jiff::Timestamp>) = (it.observed_generation, it.last_transition_time);
    it
}

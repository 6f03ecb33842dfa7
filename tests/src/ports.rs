//! Free loopback ports.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;

use anyhow::Result;
use parking_lot::Mutex;

/// Below the kernel's ephemeral range, so that no outgoing connection takes the port of a stopped server.
const PORTS: Range<u16> = 12000..32000;

/// A port that is free now and that this process will not hand out again.
pub fn free_port() -> u16 {
    static TAKEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    std::iter::repeat_with(|| fastrand::u16(PORTS))
        .take(1000)
        .find(|&port| TAKEN.lock().insert(port) && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .expect("a free loopback port")
}

/// Calls `start`, which picks its own ports, again if another process took one of them first.
pub(crate) fn retry_lost_race<T>(mut start: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 0..4 {
        match start() {
            Err(error) if format!("{error:#}").to_lowercase().contains("address already in use") => {}
            outcome => return outcome,
        }
    }
    start()
}

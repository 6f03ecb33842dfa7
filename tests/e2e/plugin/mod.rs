//! The commands of `kubectl nexus` that only look, run through real kubectl.

mod certificates;
mod connection;
mod diff;
mod doctor;
mod refusals;
mod status;

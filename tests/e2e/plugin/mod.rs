//! The commands of `kubectl nexus` that only look, run through real kubectl.

mod absence;
mod certificates;
mod connection;
mod diff;
mod doctor;
mod refusals;
mod status;

//! End-to-end tests, in one binary so that they can share API servers.

mod harness;

//! `nexus-agent`: `sync` runs in each shard, `coordinate` in the controller cluster.

mod cli;
mod coordinate;
mod election;
mod health;
mod logging;
mod shutdown;
mod sync;
mod telemetry;

use clap::Parser;

use crate::cli::{Cli, Command};

// The work is all waiting for API servers; one thread keeps the agent small.
#[tokio::main(flavor = "current_thread")]
async fn main() {
    let command = Cli::parse().command;
    logging::init(command.common());
    let outcome = match command {
        Command::Sync(args) => sync::run(*args).await,
        Command::Coordinate(args) => coordinate::run(args).await,
    };
    // Leaves at once: dropping the runtime would wait for a credential plugin that hangs.
    std::process::exit(match outcome {
        Ok(()) => 0,
        Err(error) => {
            tracing::error!("{error:#}");
            2
        }
    })
}

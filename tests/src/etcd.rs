//! A single-member etcd, which several API servers may share.

use std::fs;
use std::path::Path;

use anyhow::Result;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::assets::Tool;
use crate::ports::retry_lost_race;
use crate::{Daemon, Program, free_port, scratch_dir};

pub struct Etcd {
    url: String,
    program: Program,
    // Declared before the folder, so that it is dead when the folder is removed.
    daemon: Mutex<Daemon>,
    folder: TempDir,
}

/// A copy of an etcd's data.
pub struct Snapshot(TempDir);

impl Etcd {
    pub fn start() -> Result<Self> {
        let path = Tool::Etcd.path()?;
        retry_lost_race(|| {
            let folder = scratch_dir();
            let [url, peer] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
            let program = Program::new(&path)
                .arg("--data-dir")
                .arg(folder.path().join("data"))
                .args(["--listen-client-urls", &url, "--advertise-client-urls", &url])
                .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
                .arg(format!("--initial-cluster=default={peer}"))
                // A lone member still waits out an election.
                .args(["--heartbeat-interval=10", "--election-timeout=100", "--unsafe-no-fsync"])
                // Without it, a watch cache cannot prove itself fresh and answers `ResourceVersionTooLarge`.
                .arg("--experimental-watch-progress-notify-interval=1s");
            Ok(Self { daemon: Mutex::new(launch(&program)?), url, program, folder })
        })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        let snapshot = Snapshot(scratch_dir());
        self.while_stopped(|data| copy(data, &snapshot.0.path().join("data")))?;
        Ok(snapshot)
    }

    pub(crate) fn restore(&self, snapshot: &Snapshot) -> Result<()> {
        self.while_stopped(|data| {
            fs::remove_dir_all(data)?;
            copy(&snapshot.0.path().join("data"), data)
        })
    }

    pub(crate) fn wipe(&self) -> Result<()> {
        self.while_stopped(|data| Ok(fs::remove_dir_all(data)?))
    }

    fn while_stopped(&self, change: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let mut daemon = self.daemon.lock();
        // Without fsync, only a clean exit is sure to write everything out.
        daemon.terminate();
        change(&self.folder.path().join("data"))?;
        *daemon = launch(&self.program)?;
        Ok(())
    }
}

fn launch(program: &Program) -> Result<Daemon> {
    // Its own log, unlike an answer on its port, cannot come from a process that won the race for that port.
    program.spawn().ready_when(|etcd| etcd.log().contains("ready to serve client requests"))
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    Program::new("cp").arg("-Rp").args([from, to]).complete().map(drop)
}

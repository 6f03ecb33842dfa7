//! Child processes that keep their output in files and never outlive this process.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

use crate::reaper::{self, scratch_dir};
use crate::wait::{DEADLINE, POLL};

const TAIL_LINES: usize = 40;

/// What to run. It gets an empty home and, of our environment, only `PATH`,
/// so that it cannot find the developer's own cluster, proxy or settings.
#[derive(Clone, Debug)]
pub struct Program {
    path: PathBuf,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    stdin: String,
}

impl Program {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let env = std::env::vars_os().filter(|(name, _)| name == "PATH").collect();
        Self { path: path.into(), args: Vec::new(), env, stdin: String::new() }
    }

    /// Another program, in the same environment.
    pub(crate) fn instead(self, path: &str) -> Self {
        Self { path: path.into(), args: Vec::new(), ..self }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.envs([(name.into(), value.as_ref().into())])
    }

    pub fn envs(mut self, variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        self.env.extend(variables);
        self
    }

    pub fn stdin(mut self, text: &str) -> Self {
        self.stdin = text.into();
        self
    }

    pub fn spawn(&self) -> Daemon {
        let name = self.path.file_name().unwrap_or_default().display().to_string();
        let home = scratch_dir();
        let spawn = || {
            let stdin = home.path().join("stdin");
            fs::write(&stdin, &self.stdin)?;
            reaper::command(&self.path, &stdin)
                .args(&self.args)
                .env_clear()
                .env("HOME", home.path())
                .env("TMPDIR", home.path())
                .envs(self.env.iter().cloned())
                .stdout(File::create(home.path().join("stdout"))?)
                .stderr(File::create(home.path().join("stderr"))?)
                .spawn()
        };
        let child = spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Daemon { name, child, status: None, home }
    }

    /// Runs it to its end, which must come within [`DEADLINE`].
    #[track_caller]
    pub fn run(&self) -> Output {
        self.spawn().output()
    }

    /// Runs a build or an installation, which may take any time, and returns its standard output.
    pub(crate) fn complete(&self) -> Result<String> {
        let mut daemon = self.spawn();
        let status = daemon.reap();
        ensure!(status.success(), "{} failed ({status}):\n{}", daemon.name, tail(&daemon.stderr()));
        Ok(daemon.stdout())
    }
}

/// A running [`Program`]. Dropping it kills it, and during a panic prints the end of its log.
pub struct Daemon {
    name: String,
    child: Child,
    status: Option<ExitStatus>,
    home: TempDir,
}

impl Daemon {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    /// All it has written so far: standard output, then standard error.
    pub fn log(&self) -> String {
        self.stdout() + &self.stderr()
    }

    pub fn is_running(&mut self) -> bool {
        self.exit_status().is_none()
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let start = Instant::now();
        loop {
            if let Some(status) = self.exit_status() {
                return status;
            }
            assert!(start.elapsed() < DEADLINE, "{} did not exit within {DEADLINE:?}", self.name);
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Waits for it to end by itself, and collects what it wrote.
    #[track_caller]
    pub fn output(mut self) -> Output {
        let status = self.wait();
        let Some(code) = status.code() else { panic!("{} ended by {status}", self.name) };
        Output { code, stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Sends SIGTERM and waits.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Sends SIGINT, also to its children as Ctrl-C does, and waits.
    #[track_caller]
    pub fn interrupt(&mut self) -> ExitStatus {
        if self.status.is_none() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::INT);
        }
        self.wait()
    }

    /// Sends SIGKILL, also to its children, and waits.
    pub fn kill(&mut self) {
        if self.status.is_none() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            self.reap();
        }
    }

    /// Sends SIGSTOP.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// Sends SIGCONT.
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Resident memory in bytes. Linux only.
    pub fn rss(&self) -> u64 {
        self.memory("VmRSS:")
    }

    /// The most resident memory it has had, in bytes. Linux only.
    pub fn peak_rss(&self) -> u64 {
        self.memory("VmHWM:")
    }

    /// The processor time of all its threads so far. Linux only.
    pub fn cpu_time(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).expect("list the threads").flatten();
        let nanos = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
        };
        Duration::from_nanos(threads.filter_map(nanos).sum())
    }

    /// Waits for a server to be ready, and fails as soon as it exits.
    pub(crate) fn ready_when(mut self, mut is_ready: impl FnMut(&Self) -> bool) -> Result<Self> {
        let start = Instant::now();
        while !is_ready(&self) {
            if let Some(status) = self.exit_status() {
                bail!("{} ended while starting ({status}):\n{}", self.name, tail(&self.log()));
            }
            ensure!(start.elapsed() < DEADLINE, "{} not ready in {DEADLINE:?}:\n{}", self.name, tail(&self.log()));
            std::thread::sleep(POLL);
        }
        Ok(self)
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("poll a child").map(|_| self.reap())
    }

    fn reap(&mut self) -> ExitStatus {
        *self.status.get_or_insert_with(|| {
            let status = self.child.wait().expect("wait for a child");
            reaper::forget(self.child.id());
            status
        })
    }

    fn signal(&self, signal: Signal) {
        assert!(self.status.is_none(), "{} has already ended", self.name);
        kill_process(Pid::from_child(&self.child), signal).expect("signal a child");
    }

    fn memory(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap_or_default();
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB")?.trim().parse().ok());
        kibibytes.map(|count: u64| count * 1024).unwrap_or_else(|| panic!("/proc has no {field} for {}", self.name))
    }

    /// Must not panic, since it runs while unwinding.
    fn read(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.home.path().join(file)).unwrap_or_default()).into_owned()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- end of the log of {} ({}) ---\n{}", self.name, self.pid(), tail(&self.log()));
        }
    }
}

/// How a [`Program`] ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Panics, showing all the output, on any other exit code.
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit code {code}, got {self}");
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.expect_code(0)
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("not JSON ({error}): {self}"))
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit code {}\n--- stdout ---\n{}--- stderr ---\n{}", self.code, self.stdout, self.stderr)
    }
}

fn tail(log: &str) -> String {
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}

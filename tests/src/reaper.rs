//! Leaves no process or file behind, however this process ends.
//!
//! Destructors do not run for statics or on a signal, but the kernel always closes a pipe.
//! A shell reads that pipe to its end, then kills what was registered and removes the scratch folder.

use std::io::{BufRead, BufReader, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use tempfile::TempDir;

const REAP: &str = r#"
trap '' HUP INT TERM PIPE
scratch=$(mktemp -d "${TMPDIR:-/tmp}/nexus-tests.XXXXXX") || exit
echo "$scratch"
live=' '
while read -r change pid; do
    case "$change$live" in
        +*) live="$live$pid " ;;
        -*" $pid "*) live="${live%% $pid *} ${live#* $pid }" ;;
    esac
done
for pid in $live; do kill -s KILL -- "-$pid" 2>/dev/null; done
rm -rf "$scratch" 2>/dev/null || { sleep 1; rm -rf "$scratch"; }
"#;

/// The child holds the pipe until it has registered itself, so it is never running and unknown to the reaper.
const REGISTER_AND_EXEC: &str = r#"echo "+ $$" >&0 && exec "$@" <"$0""#;

struct Reaper {
    pipe: PipeWriter,
    scratch: PathBuf,
}

static REAPER: LazyLock<Reaper> = LazyLock::new(|| start().expect("start the reaper"));

fn start() -> Result<Reaper> {
    let (registrations, pipe) = std::io::pipe()?;
    let (answer, stdout) = std::io::pipe()?;
    // Its own process group keeps it out of reach of a signal sent to ours.
    Command::new("/bin/sh").args(["-c", REAP]).stdin(registrations).stdout(stdout).process_group(0).spawn()?;
    let mut scratch = String::new();
    BufReader::new(answer).read_line(&mut scratch)?;
    ensure!(!scratch.is_empty(), "cannot create a temporary folder: set TMPDIR to a writable one");
    Ok(Reaper { pipe, scratch: scratch.trim_end().into() })
}

/// A new folder that goes when it is dropped, or at the latest when this process ends.
pub fn scratch_dir() -> TempDir {
    TempDir::new_in(&REAPER.scratch).expect("create a scratch folder")
}

/// A command whose process group is killed when this process ends. Its `stdin` must be left alone.
pub(crate) fn command(program: &Path, stdin: &Path) -> Command {
    let pipe = Stdio::from(REAPER.pipe.try_clone().expect("share the reaper's pipe"));
    let mut command = Command::new("/bin/sh");
    command.args(["-c", REGISTER_AND_EXEC]).arg(stdin).arg(program).stdin(pipe).process_group(0);
    command
}

/// Must follow the wait for a child, since its id may then be given to a stranger.
pub(crate) fn forget(pid: u32) {
    // One short write to a pipe is atomic.
    let _ = (&REAPER.pipe).write_all(format!("- {pid}\n").as_bytes());
}

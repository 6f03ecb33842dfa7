//! The writes that each test is on record as producing, so that a change of structure can show that it changes none.
//!
//! After a change of behaviour, `UPDATE_WRITES=1` records them anew. `NEXUS_MODEL_TRACE` names a folder for every move
//! of the planner, to compare before and after.

use std::{cell::RefCell, env, fs, path::Path, sync::Mutex};

use nexus_shared::{
    model::{Digest, key::Key},
    sync::{Action, Write},
};

#[derive(Default)]
struct Trace {
    writes: usize,
    digest: Digest,
    moves: Option<String>,
}

thread_local!(static TRACE: RefCell<Trace> = RefCell::default());

pub fn note_move(text: impl FnOnce() -> String) {
    TRACE.with_borrow_mut(|trace| {
        trace.moves.iter_mut().zip([text]).for_each(|(moves, text)| *moves += &(text() + "\n"))
    });
}

pub fn note_write(key: &Key, action: Action, write: &Write) {
    let sent = match write {
        Write::Create(new) | Write::Replace { new, .. } => serde_json::to_string(&new.manifest("", "")),
        Write::Edit(edit) => serde_json::to_string(&edit.json_patch()),
        Write::Delete { uid, resource_version, .. } => serde_json::to_string(&(uid, resource_version)),
    };
    let line = format!("{} {key} {}", action.name(), sent.unwrap());
    TRACE
        .with_borrow_mut(|trace| (trace.writes, trace.digest) = (trace.writes + 1, Digest::of(&(trace.digest, &line))));
    note_move(|| line);
}

/// Compares the writes made during its life with those on record.
pub struct OnRecord(&'static str);

/// Names the record after the test that it stands in.
macro_rules! on_record {
    () => {
        crate::writes::OnRecord::new(std::any::type_name_of_val(&|| ()).rsplit("::").nth(1).unwrap())
    };
}
pub(crate) use on_record;

impl OnRecord {
    pub fn new(test: &'static str) -> Self {
        TRACE.set(Trace { moves: env::var_os("NEXUS_MODEL_TRACE").map(|_| String::new()), ..Trace::default() });
        Self(test)
    }
}

impl Drop for OnRecord {
    fn drop(&mut self) {
        static FILE: Mutex<()> = Mutex::new(());
        let (Trace { writes, digest, moves }, test) = (TRACE.take(), self.0);
        if let Some((folder, moves)) = env::var_os("NEXUS_MODEL_TRACE").zip(moves) {
            fs::write(Path::new(&folder).join(test), moves).unwrap();
        }
        // Other runs make other writes.
        if std::thread::panicking()
            || ["NEXUS_MODEL_SEED", "NEXUS_MODEL_CASES"].iter().any(|name| env::var_os(name).is_some())
        {
            return;
        }
        let (path, line) =
            (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/model/writes.txt"), format!("{test} {writes} {digest}"));
        let turn = FILE.lock().unwrap();
        let recorded = fs::read_to_string(path).unwrap();
        let (own, mut others): (Vec<_>, Vec<_>) =
            recorded.lines().partition(|line| line.split(' ').next() == Some(test));
        if env::var_os("UPDATE_WRITES").is_some() {
            others.push(&line);
            others.sort_unstable();
            return fs::write(path, others.join("\n") + "\n").unwrap();
        }
        drop(turn);
        assert_eq!(own, [line], "the writes differ from those on record; if that is meant, run with UPDATE_WRITES=1");
    }
}

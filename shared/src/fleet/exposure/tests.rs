use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;

use super::*;
use crate::{
    api::{Bits, ExposureSpec, exposure_name},
    fleet::{Seen, View},
    model::{Change, Key, Kind, Object, Stream, Version, limits},
};

/// The Secret `db` and the shard `eu`, with a coordinator that gets a turn after each step.
#[derive(Default)]
struct Story {
    view: View,
    record: Record,
    witnesses: BTreeMap<Key, Witness>,
    secret: Object,
    version: u64,
    reach: Reach,
    is_granted: bool,
    is_away: bool,
    is_restored: bool,
}

fn db() -> Key {
    Key::new(Kind::Secret, "db")
}

impl Story {
    fn told(steps: &str) -> Option<Why> {
        let mut it = Self {
            reach: Reach { name: "eu".into(), uid: "1".into(), is_settled: true, ..Reach::default() },
            ..Self::default()
        };
        for step in steps.split(' ') {
            it.step(step);
            if !it.is_away {
                it.turn(step != "hasty-leave");
            }
        }
        it.record.of_shard(&it.view, "eu", Timestamp::UNIX_EPOCH).secrets.pop().map(|it| it.why)
    }

    fn step(&mut self, step: &str) {
        match step {
            "grant" | "withdraw" => self.is_granted = step == "grant",
            "whole" | "narrow" => self.reach.is_whole = step == "whole",
            "leave" | "hasty-leave" => (self.reach.uid, self.is_granted, self.reach.is_whole) = Default::default(),
            "rejoin" => self.reach.uid = "2".into(),
            "linger" | "settle" => self.reach.is_settled = step == "settle",
            "away" => self.is_away = true,
            "back" => (self.is_away, self.witnesses) = (false, [(db(), Witness::new(Sight::new(&self.secret)))].into()),
            "upgrade" => (self.record, self.reach.was_served) = (Record::default(), true),
            "restore-record" => self.is_restored = true,
            write => self.write(write),
        }
    }

    /// `a+b` has two values, `new:` makes the object anew, and `velero:` restores it.
    fn write(&mut self, step: &str) {
        let (how, values) = step.split_once(':').unwrap_or(("", step));
        self.version += 1;
        let uid = if how.is_empty() { self.secret.meta.uid.clone() } else { self.version.to_string() };
        let labels = if how == "velero" { json!({"velero.io/restore-name": uid}) } else { json!({}) };
        let metadata = json!({"name": "db", "uid": uid, "resourceVersion": self.version.to_string(), "labels": labels});
        let data = BTreeMap::from_iter(values.split('+').enumerate());
        self.secret = serde_json::from_str(&json!({"metadata": metadata, "data": data}).to_string()).unwrap();
        let stream = Stream::Sources(Kind::Secret);
        self.view.observe(
            &stream,
            Change::Listed(vec![Seen::new(&stream, self.secret.clone(), &Default::default())], Version(0)),
        );
        let sight = Sight::new(&self.secret);
        self.witnesses.entry(db()).and_modify(|it| it.note(sight.clone(), true)).or_insert_with(|| Witness::new(sight));
    }

    fn turn(&mut self, has_time: bool) {
        let granted = |_: &Key| Bits::from_iter(self.is_granted.then_some(0));
        for version in [None, has_time.then_some(Version(self.version))] {
            let (shards, is_restored) = (std::slice::from_ref(&self.reach), std::mem::take(&mut self.is_restored));
            let facts =
                Facts { view: &self.view, shards, granted: &granted, version, is_restored, now: Timestamp::UNIX_EPOCH };
            for slice in 0..limits::EXPOSURE_SLICES {
                let old = self.record.0.entry(exposure_name(slice)).or_default();
                let stored = serde_json::to_string(&old.kept(slice, &facts, &mut self.witnesses)).unwrap();
                *old = serde_json::from_str::<ExposureSpec>(&stored).unwrap();
            }
        }
    }
}

#[test]
fn an_entry_goes_only_when_other_values_are_seen_to_come_out_of_the_shards_reach() {
    use Why::*;
    for (steps, expected) in [
        ("a", None),
        ("a grant", Some(Readable)),
        ("a whole", Some(Readable)),
        ("a grant b", Some(Readable)),
        ("a grant withdraw", Some(NotRotated)),
        ("a grant withdraw b", None),
        ("a grant b leave", Some(NotRotated)),
        ("a grant leave b", None),
        ("a+user grant leave b+user", None),
        ("a whole narrow", Some(NotRotated)),
        // A label, and a key more or less, are no rotation.
        ("a grant leave a", Some(NotRotated)),
        ("a grant leave a+b", Some(NotRotated)),
        ("a+b grant leave a", Some(NotRotated)),
        // Its Roles were still there, or the end of its access had not been dated.
        ("a grant linger leave b settle", Some(NotRotated)),
        ("a grant hasty-leave b", Some(NotRotated)),
        ("a grant leave rejoin grant", Some(NotRotated)),
        ("a grant rejoin", Some(NotRotated)),
        ("a grant leave b a", Some(NotRotated)),
        ("a grant b leave c a", Some(NotRotated)),
        ("a grant leave b a c", None),
        ("a grant leave new:a", Some(NotRotated)),
        ("a grant leave new:b", None),
        ("a grant leave b velero:c", Some(Doubt)),
        ("a grant leave away b back", Some(NotRotated)),
        ("a grant leave away b back c", None),
        ("a grant leave b away back b", None),
        ("a grant leave b away back a", Some(Doubt)),
        ("a grant leave b away back a c", None),
        ("user grant a+user leave b+user", None),
        ("a grant leave a+b a+c", Some(NotRotated)),
        ("a grant leave b away c", Some(Doubt)),
        ("a grant leave b away c back", Some(Doubt)),
        ("a grant leave b away back new:a", Some(Doubt)),
        ("whole away a leave back", Some(Doubt)),
        ("whole away a", Some(Doubt)),
        ("a upgrade", Some(Doubt)),
        ("a upgrade b", None),
        ("a restore-record", Some(Doubt)),
        ("a grant leave b restore-record", Some(Doubt)),
        ("upgrade velero:a", Some(Doubt)),
    ] {
        assert_eq!(Story::told(steps), expected, "{steps}");
    }
}

/// The oracle knows every value that the shard could read. It writes each value once, or again with no gap in sight.
#[test]
fn no_sequence_of_steps_hides_a_value_that_the_shard_could_read() {
    for seed in 0..3000 {
        let (mut random, mut steps) = (fastrand::Rng::with_seed(seed), vec!["0".to_owned()]);
        let (mut value, mut read, mut reach, mut is_away, mut known) = (0, Vec::new(), [false; 2], false, vec![0]);
        for fresh in 1..14 {
            let step = match random.u8(..9) {
                0 if !is_away => {
                    reach[0] = true;
                    "grant"
                }
                1 if !is_away => {
                    reach[0] = false;
                    "withdraw"
                }
                2 if !is_away => {
                    reach[1] = true;
                    "whole"
                }
                3 => {
                    reach[1] = false;
                    "narrow"
                }
                4 => {
                    (is_away, known) = (!is_away, vec![value]);
                    if is_away { "away" } else { "back" }
                }
                choice => {
                    value = if choice == 5 { known[random.usize(..known.len())] } else { fresh };
                    known.push(value);
                    ""
                }
            };
            steps.push(if step.is_empty() { value.to_string() } else { step.into() });
            read.extend(reach.contains(&true).then_some(value));
            if is_away {
                known = vec![value];
            }
        }
        let steps = steps.join(" ");
        assert!(!read.contains(&value) || Story::told(&steps).is_some(), "seed {seed}: {steps}");
    }
}

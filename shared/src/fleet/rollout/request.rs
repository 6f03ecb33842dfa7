//! `promote` and `undo`: annotations on a Rollout that name the revision they are for.

use super::{Facts, machine::is_done};
use crate::{
    api::{Assignment, Outcome, Phase, RolloutSpec, StageState},
    model::{Tags, names::annotation, text},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// `3`, or `3/full`.
    Promote {
        revision: u32,
        is_full: bool,
    },
    /// `3`, or `3/1` to go to revision 1.
    Undo {
        revision: u32,
        to: Option<u32>,
        reason: Option<String>,
    },
    Unreadable(String),
}

impl Request {
    pub const ANNOTATIONS: [&str; 3] = [annotation::PROMOTE, annotation::UNDO, annotation::UNDO_REASON];

    /// Given both, the undo counts.
    pub fn read(annotations: &Tags) -> Option<Self> {
        let (name, value) =
            [annotation::UNDO, annotation::PROMOTE].iter().find_map(|it| annotations.get_key_value(*it))?;
        let plain = value.replace(|c: char| c.is_whitespace() || "\"'\u{feff}".contains(c), "").to_ascii_lowercase();
        let (revision, more) = plain.split_once('/').map_or((&*plain, None), |(revision, more)| (revision, Some(more)));
        let reason = annotations.get(annotation::UNDO_REASON).map(|reason| text::capped(reason.trim(), 200));
        Some(match (name == annotation::UNDO, revision.parse(), more.map(str::parse).transpose()) {
            (true, Ok(revision), Ok(to)) => Self::Undo { revision, to, reason: reason.filter(|it| !it.is_empty()) },
            (false, Ok(revision), _) if more.is_none_or(|more| more == "full") => {
                Self::Promote { revision, is_full: more.is_some() }
            }
            (is_undo, ..) => Self::Unreadable(format!(
                "annotation {name} has the value \"{}\", which cannot be read: give the newest revision, as in 3 or 3/{}",
                text::capped(value, 60),
                if is_undo { "1" } else { "full" }
            )),
        })
    }

    /// Each of [`Self::ANNOTATIONS`], with its value if it is to be set.
    pub fn annotations(&self) -> [(&'static str, Option<String>); 3] {
        let values = match self {
            Self::Promote { revision, is_full } => {
                [Some(format!("{revision}{}", if *is_full { "/full" } else { "" })), None, None]
            }
            Self::Undo { revision, to, reason } => {
                [None, Some(to.map_or(revision.to_string(), |to| format!("{revision}/{to}"))), reason.clone()]
            }
            Self::Unreadable(_) => Default::default(),
        };
        let [promote, undo, reason] = values;
        [(annotation::PROMOTE, promote), (annotation::UNDO, undo), (annotation::UNDO_REASON, reason)]
    }
}

impl RolloutSpec {
    pub(super) fn grant(&mut self, request: &Request, facts: &Facts<'_>) -> Result<(), String> {
        let newest = self.assignment.newest;
        match request {
            Request::Unreadable(why) => Err(why.clone()),
            Request::Promote { revision, .. } | Request::Undo { revision, .. }
                if *revision != newest || newest == 0 =>
            {
                Err(format!("it was meant for revision {revision}, and the newest is {newest}"))
            }
            Request::Promote { is_full, .. } => self.promote(*is_full, facts),
            Request::Undo { to, reason, .. } => self.undo(*to, reason.clone(), facts),
        }
    }

    fn promote(&mut self, is_full: bool, facts: &Facts<'_>) -> Result<(), String> {
        let newest = self.assignment.newest;
        match (self.assignment.phase, &facts.obstacle, &facts.policy) {
            (Phase::Undone, ..) => {
                return Err(format!("revision {newest} was undone; change the source to start anew"));
            }
            (Phase::Complete, ..) => return Ok(()),
            (_, Some(obstacle), _) => return Err(obstacle.clone()),
            _ if is_full => {
                self.stages.iter_mut().filter(|it| !is_done(it)).for_each(|it| it.state = StageState::Promoted);
                self.settle(Phase::Complete, newest);
                return Ok(());
            }
            (_, _, Err(problem)) => return Err(format!("{problem}; or promote it past every stage with --full")),
            _ => {}
        }
        let has_failed = self.failure.take().is_some();
        let present = self.stages.iter().position(|stage| !is_done(stage));
        for (index, stage) in self.stages.iter_mut().enumerate() {
            match stage.state {
                // What halted it would halt it again. That is the gate, so no approval comes with it.
                StageState::Failed => stage.state = StageState::Promoted,
                // The time that it was halted counts towards no deadline.
                _ if has_failed => stage.began = None,
                _ if Some(index) != present => {}
                StageState::AwaitingApproval => (stage.state, stage.revision) = (StageState::Begun, newest),
                // One that waits has not had its turn, unless it matches no shard.
                StageState::Waiting if self.assignment.phase != Phase::Halted => {}
                _ => (stage.state, stage.revision) = (StageState::Promoted, newest),
            }
        }
        Ok(())
    }

    /// Where an undo goes by default.
    pub fn previous(&self) -> Option<u32> {
        let Assignment { floor, newest, .. } = self.assignment;
        let complete = self.history.iter().filter(|past| past.outcome == Outcome::Complete);
        let last = complete.map(|past| past.record.revision).filter(|number| *number < newest).max();
        Some(floor).filter(|floor| (1..newest).contains(floor)).or(last)
    }

    pub(super) fn undo(&mut self, to: Option<u32>, reason: Option<String>, facts: &Facts<'_>) -> Result<(), String> {
        let to = to.or(self.previous()).ok_or("no earlier revision has completed")?;
        if to >= self.assignment.newest {
            return Err(format!("revision {to} is not earlier than the newest, {}", self.assignment.newest));
        } else if !facts.revisions.contains(&to) {
            return Err(format!("there is no revision {to} any more"));
        }
        let reason = reason.or(self.newest().and_then(|past| past.reason.clone()));
        self.settle(Phase::Undone, to);
        self.assignment.undone_at = Some(facts.now);
        self.newest().into_iter().for_each(|past| past.reason.clone_from(&reason));
        Ok(())
    }
}

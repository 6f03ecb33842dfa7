//! `promote` and `undo`: annotations on a Rollout that name the revision they are for.

use super::{Facts, machine::is_done};
use crate::{
    api::{Phase, RolloutSpec, StageState},
    model::{Tags, names::annotation, text},
};

/// Past this many, a value that is applied again and again could no longer be remembered.
const MOST_PROMOTES: u32 = 1_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promotion {
    /// Past one gate, however often this ordinal is given.
    Once(u32),
    Full,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// `3`, then `3/2` and so on, or `3/full`.
    Promote {
        revision: u32,
        how: Promotion,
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
        let how = match more.unwrap_or("1") {
            "full" => Some(Promotion::Full),
            ordinal => ordinal.parse().ok().filter(|it| (1..=MOST_PROMOTES).contains(it)).map(Promotion::Once),
        };
        Some(match (name == annotation::UNDO, revision.parse(), more.map(str::parse).transpose(), how) {
            (true, Ok(revision), Ok(to), _) => Self::Undo { revision, to, reason: reason.filter(|it| !it.is_empty()) },
            (false, Ok(revision), _, Some(how)) => Self::Promote { revision, how },
            (is_undo, ..) => Self::Unreadable(format!(
                "annotation {name} has the value \"{}\", which cannot be read: give the newest revision, as in 3 or 3/{}",
                text::capped(value, 60),
                if is_undo { "1" } else { "2 for a second gate, or 3/full" }
            )),
        })
    }

    pub(super) fn undoes(&self, newest: u32) -> bool {
        matches!(self, Self::Undo { revision, .. } if *revision == newest)
    }

    /// The annotations to set, or with `None` to remove. An undo replaces a promote, and never the other way round.
    pub fn annotations(&self) -> Vec<(&'static str, Option<String>)> {
        match self {
            Self::Promote { revision, how: Promotion::Full } => {
                vec![(annotation::PROMOTE, Some(format!("{revision}/full")))]
            }
            Self::Promote { revision, how: Promotion::Once(nth) } => {
                vec![(annotation::PROMOTE, Some(format!("{revision}/{nth}")))]
            }
            Self::Undo { revision, to, reason } => {
                let undo = to.map_or(revision.to_string(), |to| format!("{revision}/{to}"));
                Self::ANNOTATIONS.into_iter().zip([None, Some(undo), reason.clone()]).collect()
            }
            Self::Unreadable(_) => Vec::new(),
        }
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
            Request::Promote { how, .. } => self.promote(*how, facts),
            Request::Undo { to, reason, .. } => self.undo(*to, reason.clone(), facts),
        }
    }

    /// One that has not been used. The first is left to whoever writes the plain number.
    pub fn next_promotion(&self) -> Promotion {
        Promotion::Once((2..MOST_PROMOTES).find(|nth| !self.promotes.contains(nth)).unwrap_or(MOST_PROMOTES))
    }

    pub(super) fn is_spent(&self, nth: u32) -> bool {
        // A Rollout may have been stored before ordinals were.
        let was_promoted = || self.promotes.is_empty() && self.stages.iter().any(|it| it.state == StageState::Promoted);
        self.promotes.contains(&nth) || nth == 1 && was_promoted()
    }

    fn promote(&mut self, how: Promotion, facts: &Facts<'_>) -> Result<(), String> {
        let (newest, phase) = (self.assignment.newest, self.assignment.phase);
        if let (Promotion::Once(nth), Phase::Undone) = (how, phase) {
            self.promotes.insert(nth);
        }
        match (how, &facts.obstacle) {
            _ if phase == Phase::Undone => {
                Err(format!("revision {newest} was undone; change the source to start anew"))
            }
            _ if phase == Phase::Complete && self.assignment.floor > 0 => Ok(()),
            (_, Some(obstacle)) => Err(obstacle.clone()),
            (Promotion::Full, _) => {
                self.stages.iter_mut().filter(|it| !is_done(it)).for_each(|it| it.state = StageState::Promoted);
                self.settle(Phase::Complete, newest);
                Ok(())
            }
            _ if phase == Phase::Complete => Ok(()),
            (Promotion::Once(nth), _) if self.is_spent(nth) => {
                let next = (nth + 1..).find(|next| !self.is_spent(*next)).unwrap_or(nth);
                Err(format!("that promote has passed its gate; for the next, give {newest}/{next}"))
            }
            (Promotion::Once(nth), _) => self.pass_gate(facts).map(|()| _ = self.promotes.insert(nth)),
        }
    }

    fn pass_gate(&mut self, facts: &Facts<'_>) -> Result<(), String> {
        let policy =
            facts.policy.clone().map_err(|why| format!("{why}; or promote it past every stage with --full"))?;
        if self.failure.take().is_some() {
            for stage in &mut self.stages {
                // What halted it would halt it again. That is the gate, so no approval comes with it.
                if stage.state == StageState::Failed {
                    stage.state = StageState::Promoted;
                }
                // The time that it was halted counts towards no deadline.
                stage.began = None;
            }
            return Ok(());
        }
        if let Some(stage) = self.stages.iter_mut().find(|stage| stage.state == StageState::AwaitingApproval) {
            stage.approved = true;
            return Ok(());
        }
        let present = policy.stages.iter().zip(&mut self.stages).find(|(_, progress)| !is_done(progress));
        // One that waits has not had its turn, unless it matches no shard.
        let present = present.filter(|(stage, it)| it.state == StageState::Begun || stage.matches_none(&facts.shards));
        let (_, stage) = present.ok_or("it is at no gate; promote it again once it is")?;
        (stage.state, stage.revision) = (StageState::Promoted, self.assignment.newest);
        Ok(())
    }

    pub(super) fn undo(&mut self, to: Option<u32>, reason: Option<String>, facts: &Facts<'_>) -> Result<(), String> {
        let to = to.map_or_else(|| self.previous(), Ok)?;
        if to >= self.assignment.newest {
            return Err(format!("revision {to} is not earlier than the newest, {}", self.assignment.newest));
        } else if !facts.revisions.contains_key(&to) || self.dropped(facts).contains(&to) {
            return Err(format!("there is no revision {to} any more"));
        }
        let reason = reason.or(self.newest().and_then(|past| past.reason.clone()));
        self.settle(Phase::Undone, to);
        self.assignment.undone_at = Some(facts.now);
        self.newest().into_iter().for_each(|past| past.reason.clone_from(&reason));
        Ok(())
    }
}

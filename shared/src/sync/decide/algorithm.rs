//! What must happen to the copy of one algorithm.

pub fn decide(facts: &Facts) -> Verdict {
    match (facts.place, facts.copy) {
        (Place::Unsure, _) => Verdict::Ignore,
        // Never clobbers.
        (_, Copy::Untouchable) => Verdict::Stay,
        (Place::NotHere, _) if facts.has_our_labels => Verdict::Remove,
        // Its labels may have been taken off to keep it.
        (Place::NotHere, _) => Verdict::Stay,
        (Place::Here, Copy::Current) => Verdict::Settle,
        (Place::Here, Copy::Spent) => Verdict::Stay,
        // Paused means frozen.
        _ if facts.is_frozen => Verdict::Keep,
        (_, Copy::EarlierRun(Succession::Unjudged)) => Verdict::Judge,
        // An edit would kill it, or be passed over.
        (_, Copy::EarlierRun(Succession::Running)) => Verdict::Keep,
        // Complete: no version of an algorithm arrives before its dependencies.
        _ if facts.lacks_dependencies => Verdict::Wait,
        (_, Copy::Unchangeable) if facts.is_within_budget => Verdict::Replace,
        (_, Copy::EarlierRun(Succession::Due)) => Verdict::EndRun,
        _ => Verdict::Apply,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// Change nothing, not even what we were about to do.
    Ignore,
    /// Write nothing, and call off any removal.
    Stay,
    /// Leave the content as it is, and keep the marks right.
    Keep,
    /// The same, until a dependency wakes it.
    Wait,
    /// The content is right: keep the marks right, then see whether it is ready.
    Settle,
    /// Create or update it.
    Apply,
    /// Delete it and create it again.
    Replace,
    /// Read the copy, to see whether its run has ended.
    Judge,
    /// Delete it with all that it owns. The new run is created once that is gone.
    EndRun,
    /// It should go. [`super::removal`] says whether it may.
    Remove,
}

/// Gathered by `facts::algorithm`.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    pub place: Place,
    pub copy: Copy,
    pub has_our_labels: bool,
    /// It is paused, or the shard or the fleet is.
    pub is_frozen: bool,
    pub lacks_dependencies: bool,
    pub is_within_budget: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Here,
    /// Its source is gone, or placed on other shards.
    NotHere,
    /// Its kind cannot be listed, or its annotations cannot be read.
    Unsure,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Copy {
    Current,
    /// Absent, different, or still to be adopted.
    Behind,
    /// Behind a source that was made anew, and the shard has refused the update.
    Unchangeable,
    EarlierRun(Succession),
    /// Removed on the shard after its one run.
    Spent,
    /// Labelled for another owner, or being deleted.
    Untouchable,
}

/// How the copy of an earlier run stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Succession {
    Unjudged,
    Running,
    /// It has ended, or a resync by name asks for a new run.
    Due,
}

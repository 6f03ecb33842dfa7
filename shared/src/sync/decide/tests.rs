//! A table for each decision. Each row changes a few facts of a copy that is in good order.

use super::*;

/// Checks rows of `"what it shows": {facts that differ} => verdict`.
macro_rules! table {
    ($decide:expr, $usual:expr; $($what:literal: {$($field:ident: $value:expr),*} => $verdict:expr,)*) => {$(
        #[allow(unused_mut, reason = "a row may change nothing")]
        let mut facts = $usual;
        $(facts.$field = $value;)*
        assert_eq!($decide(&facts), $verdict, $what);
    )*};
}

mod of_a_dependency {
    use super::dependency::{Content::*, Freeze, Need::*, Verdict::*, *};
    use crate::sync::step::{Action, Side};

    const SYNCED: Facts = Facts {
        source: Source::Present,
        copy: Copy::Ours,
        content: Same,
        need: Required,
        freeze: Freeze::No,
        has_jobs: false,
    };

    #[test]
    fn a_wanted_copy_is_made_equal_to_its_source() {
        table! { decide, SYNCED;
            "quiet at rest": {} => Keep,
            "a new version is read first": {content: Unknown} => Compare,
            "an absent copy needs the source's body": {copy: Copy::Absent, content: Unknown} => Compare,
            "and is then created": {copy: Copy::Absent, content: Missing} => Apply(Action::Create),
            "in place if it can be": {content: Changeable} => Apply(Action::Update),
            "replaced if it cannot": {content: NeedsReplacing} => Apply(Action::Replace),
            "but not while a finalizer would leave none": {content: Stuck} => Keep,
            "a restored source overwrites nothing": {content: Older} => Keep,
            "a required key is not taken away": {content: DropsKey} => Keep,
            "an optional one follows its source too": {need: Optional, content: Changeable} => Apply(Action::Update),
            "a running Job holds up no update": {has_jobs: true, content: Changeable} => Apply(Action::Update),
            "missing labels are for upkeep to put back": {copy: Copy::Stripped} => Keep,
            "what only an old version uses stays as it is": {need: OnShard, content: Changeable} => Keep,
            "unreadable annotations change nothing": {source: Source::Unreadable, content: Changeable} => Keep,
        }
    }

    #[test]
    fn a_staged_copy_stays_until_it_has_a_revision_to_go_by() {
        table! { decide, Facts { content: Changeable, ..SYNCED };
            "the source is not taken": {freeze: Freeze::Unreleased} => Keep,
            "nor where there is no copy": {freeze: Freeze::Unreleased, copy: Copy::Absent, content: Missing} => Keep,
            "nor asked for without a grant": {source: Source::Unreleased, content: Unknown} => Keep,
            "a deleted source removes nothing": {source: Source::Deleted, need: Optional} => Keep,
            "until nothing uses the copy": {source: Source::Deleted, need: Nothing} => Remove,
            "export=false does not wait": {source: Source::Withheld, freeze: Freeze::Unreleased} => Remove,
        }
    }

    #[test]
    fn what_is_not_ours_is_never_clobbered() {
        table! { decide, Facts { content: Changeable, ..SYNCED };
            "someone else's": {copy: Copy::Foreign} => Ignore,
            "not even when unused": {copy: Copy::Foreign, need: Nothing} => Ignore,
            "unless it is adopted": {copy: Copy::Adoptable} => Apply(Action::Update),
            "adopt deletes nothing": {copy: Copy::Adoptable, source: Source::Withheld} => Ignore,
            "the shard's own CA": {source: Source::ShardsOwn} => Ignore,
            "one that is being deleted": {copy: Copy::Terminating} => Ignore,
        }
    }

    #[test]
    fn paused_means_frozen() {
        table! { decide, Facts { freeze: Freeze::Paused, ..SYNCED };
            "no update": {content: Changeable} => Keep,
            "no replacement, also by a user's pause": {content: NeedsReplacing, freeze: Freeze::ByAlgorithm} => Keep,
            "no create": {copy: Copy::Absent, content: Missing} => Keep,
            "and no read for one": {copy: Copy::Absent, content: Unknown} => Keep,
            "a copy is still compared, for the report": {content: Unknown} => Compare,
            "our own marks are still written": {content: Unmarked} => Apply(Action::Bookkeeping),
            "no orphaning": {need: OrphansOnly} => Keep,
            "nor a removal in its place": {need: OrphansOnly, source: Source::Withheld} => Keep,
            "a paused user keeps even what is withheld": {source: Source::Withheld, freeze: Freeze::ByAlgorithm} => Keep,
            "its own pause is for the removal to hold": {need: Nothing} => Remove,
        }
    }

    #[test]
    fn a_copy_goes_only_when_nothing_needs_it_or_it_may_not_be_here() {
        table! { decide, SYNCED;
            "unused": {need: Nothing} => Remove,
            "optional and gone": {source: Source::Absent, need: Optional} => Remove,
            "withheld, though required": {source: Source::Withheld} => Remove,
            "required and gone: the last good copy stays": {source: Source::Absent} => Keep,
            "gone, and a held algorithm uses it": {source: Source::Absent, need: OnShard} => Keep,
            "unused but for a Job": {need: Nothing, has_jobs: true} => Keep,
            "optional and gone under a Job": {source: Source::Absent, need: Optional, has_jobs: true} => Keep,
            "withheld under a Job": {source: Source::Withheld, has_jobs: true} => Keep,
            "a label taken off keeps it": {need: Nothing, copy: Copy::Stripped} => Keep,
            "it follows its orphans": {need: OrphansOnly} => Orphan,
            "nothing to remove": {need: Nothing, copy: Copy::Absent} => Ignore,
        }
    }

    #[test]
    fn a_source_is_read_only_when_that_is_due_or_nothing_else_tells_of_it() {
        let (source, copy, both) = (&[Side::Source][..], &[Side::Copy][..], &[Side::Source, Side::Copy][..]);
        table! { |facts| (to_read(facts, false, false), to_read(facts, true, false)), SYNCED;
            "at rest, and on a resync": {} => (None, Some(both)),
            "unheard of": {source: Source::Unknown} => (Some(both), Some(both)),
            "with no copy to compare": {source: Source::Unknown, copy: Copy::Absent} => (Some(source), Some(both)),
            "never what is withheld": {source: Source::Withheld} => (None, Some(copy)),
            "nor what is not wanted here": {source: Source::Unknown, need: OnShard} => (None, Some(copy)),
        }
        assert_eq!(to_read(&SYNCED, false, true), Some(both), "after a refusal");
    }
}

#[test]
fn an_algorithm_arrives_after_its_dependencies_unless_it_is_paused_or_someone_elses() {
    use algorithm::{Copy::*, Place::*, Verdict::*, *};
    let behind = Facts {
        place: Here,
        copy: Behind,
        has_our_labels: true,
        is_frozen: false,
        lacks_dependencies: false,
        is_within_budget: true,
    };
    table! { decide, behind;
        "a new version": {} => Apply,
        "one without our labels is adopted": {has_our_labels: false} => Apply,
        "another owner's is not": {copy: Untouchable} => Stay,
        "dependencies first": {lacks_dependencies: true} => Wait,
        "paused": {is_frozen: true} => Keep,
        "a current one keeps its marks right, paused or not": {copy: Current, is_frozen: true} => Settle,
        "a recreated source with an immutable field": {copy: Unchangeable} => Replace,
        "not while paused": {copy: Unchangeable, is_frozen: true} => Keep,
        "not before its dependencies": {copy: Unchangeable, lacks_dependencies: true} => Wait,
        "an earlier run is looked at": {copy: EarlierRun(Succession::Unjudged)} => Judge,
        "and left while it runs": {copy: EarlierRun(Succession::Running)} => Keep,
        "and then makes way, whatever the budget": {copy: EarlierRun(Succession::Due), is_within_budget: false} => EndRun,
        "but not under a pause": {copy: EarlierRun(Succession::Due), is_frozen: true} => Keep,
        "nor for a run that could not start": {copy: EarlierRun(Succession::Due), lacks_dependencies: true} => Wait,
        "not beyond the budget": {copy: Unchangeable, is_within_budget: false} => Apply,
        "unwanted": {place: NotHere} => Remove,
        "a label taken off keeps it": {place: NotHere, has_our_labels: false} => Stay,
        "unreadable annotations change nothing": {place: Unsure} => Ignore,
    }
}

#[test]
fn nothing_is_deleted_on_doubt() {
    use removal::{Cost::*, Proof::*, Verdict::*, *};

    use crate::ownership::HoldReason::{self, NeverSeen, Paused, Unreadable};
    let proven = Facts {
        by_pods: Usage::Unused,
        held: None,
        is_pruned: false,
        is_paused: false,
        is_unreadable: false,
        has_source: false,
        doubt: None,
        proof: Given,
        cost: WithinBudget,
        last_step: LastStep::Done,
    };
    table! { decide, proven;
        "proven and within the budget": {} => Delete { is_counted: true },
        "the caches alone prove nothing": {proof: Lacking} => Confirm { keeps_hold: false },
        "a pod refers to it": {by_pods: Usage::Used} => AwaitPods { keeps_hold: false },
        "pods are known before the round begins": {by_pods: Usage::Unknown, proof: Lacking} => AwaitPods { keeps_hold: false },
        "prune does not pass them": {by_pods: Usage::Used, held: Some(Paused), is_pruned: true} => AwaitPods { keeps_hold: true },
        "nor can a frozen shard": {proof: Impossible} => Wait { keeps_hold: false },
        "owner references go first": {last_step: LastStep::Announce} => Announce { is_counted: true },
        "and are awaited": {last_step: LastStep::AwaitDependencies} => AwaitDependencies,
        "the source is asked for last": {last_step: LastStep::AskForSource} => AskForSource,
        "paused when it went": {is_paused: true} => Hold(Paused),
        "unreadable when it went": {is_unreadable: true} => Hold(Unreadable),
        "never seen": {doubt: Some(NeverSeen)} => Hold(NeverSeen),
        "over the budget": {cost: OverBudget} => Hold(HoldReason::OverBudget),
        "before any owner is dropped": {cost: OverBudget, last_step: LastStep::Announce} => Hold(HoldReason::OverBudget),
        "what goes with its algorithm is free": {cost: Free} => Delete { is_counted: false },
        "an orphan is left, also beyond the budget": {cost: Orphaned} => Orphan,
        "a hold outlasts its reason": {held: Some(HoldReason::OverBudget)} => Wait { keeps_hold: true },
        "and a pause that ran out with no source to say so": {held: Some(Paused)} => Wait { keeps_hold: true },
        "but not a source that is resumed": {held: Some(Paused), has_source: true} => Delete { is_counted: true },
        "prune passes the budget": {held: Some(Paused), is_pruned: true, cost: OverBudget} => Delete { is_counted: false },
        "but needs its proof": {held: Some(NeverSeen), is_pruned: true, proof: Lacking} => Confirm { keeps_hold: true },
    }
}

mod of_a_standing {
    use super::{
        dependency::{Content, Copy, Facts, Freeze, Need, Source},
        standing::{Standing::*, *},
    };

    const SYNCED: Facts = Facts {
        source: Source::Present,
        copy: Copy::Ours,
        content: Content::Same,
        freeze: Freeze::No,
        need: Need::Required,
        has_jobs: false,
    };

    #[test]
    fn current_means_that_the_shard_holds_this_version() {
        table! { |facts| decide(facts, Effort::Calm, []), SYNCED;
            "the same": {} => Current,
            "paused and the same": {freeze: Freeze::Paused} => Current,
            "not yet compared": {content: Content::Unknown} => Working,
            "not even when paused": {content: Content::Unknown, freeze: Freeze::Paused} => Working,
            "behind for a pause": {content: Content::Changeable, freeze: Freeze::ByAlgorithm} => Frozen { has_copy: true },
            "behind for another's key": {content: Content::DropsKey} => Kept { has_copy: true },
            "behind, and about to be written": {content: Content::NeedsReplacing} => Working,
            "behind for a finalizer": {content: Content::Stuck} => Stuck,
            "no source": {source: Source::Absent} => Missing,
            "nor is silence": {source: Source::Unknown, content: Content::Unknown} => Working,
            "withheld": {source: Source::Withheld} => Withheld,
            "someone else's": {copy: Copy::Foreign} => Foreign,
            "the shard's own CA": {source: Source::ShardsOwn, copy: Copy::Foreign} => Current,
        }
    }

    #[test]
    fn a_copy_is_not_current_while_the_work_on_it_is_in_trouble() {
        for (what, facts, effort, standing) in [
            ("a change is on its way", SYNCED, Effort::Changing, Working),
            ("a refusal is no absence", Facts { source: Source::Absent, ..SYNCED }, Effort::Ungranted, Ungranted),
            ("the last pass failed", SYNCED, Effort::Failed, Failing),
            ("a rival", Facts { content: Content::Unknown, ..SYNCED }, Effort::Contested, Contested),
        ] {
            assert_eq!(decide(&facts, effort, []), standing, "{what}");
        }
    }

    #[test]
    fn an_algorithm_waits_for_each_key_that_it_requires() {
        let found = |in_source, in_copy| Some(Found { in_source, in_copy });
        let kept = Facts { content: Content::DropsKey, ..SYNCED };
        let frozen = Facts { content: Content::Changeable, freeze: Freeze::Paused, ..SYNCED };
        for (what, facts, key, standing, blocks) in [
            ("there", SYNCED, found(true, true), Current, false),
            ("newly required", SYNCED, None, Working, true),
            ("in neither", SYNCED, found(false, false), LacksKey, true),
            ("dropped", kept, found(false, true), LacksKey, true),
            ("another's was dropped", kept, found(true, true), Kept { has_copy: true }, false),
            ("held up with the rest", kept, found(true, false), Kept { has_copy: false }, true),
            ("held up by a pause", frozen, found(true, false), Frozen { has_copy: false }, true),
        ] {
            assert_eq!((decide(&facts, Effort::Calm, [key]), standing.blocks(false)), (standing, blocks), "{what}");
        }
    }

    #[test]
    fn an_optional_dependency_is_awaited_only_while_it_is_on_its_way() {
        assert_eq!([Working, Ungranted, Missing, Foreign].map(|it| it.blocks(true)), [true, true, false, false]);
    }
}

#[test]
fn only_a_growing_list_of_owners_waits_and_never_for_long() {
    use upkeep::{Upkeep::*, delay};
    let millis = std::time::Duration::from_millis;
    for (upkeep, owners, waited, expected) in [
        (Done, 9, Some(0), None),
        (Due, 1000, Some(0), Some(0)),
        (Grown, 1000, None, Some(0)),
        (Grown, 10, Some(50), Some(150)),
        (Grown, 10, Some(500), Some(0)),
        (Grown, 1000, Some(0), Some(5000)),
    ] {
        assert_eq!(delay(upkeep, owners, waited.map(millis)), expected.map(millis), "{upkeep:?} {owners} {waited:?}");
    }
}

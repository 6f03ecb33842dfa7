//! The fleet as the controller cluster shows it, and the decisions that span shards. The plugin and the coordinator
//! both work from a [`View`].

mod adoption;
mod cautions;
mod consumption;
mod departure;
mod dependency;
pub mod exposure;
mod grants;
mod guards;
mod index;
mod indexed;
mod nexus_status;
mod notice;
mod partitions;
mod pauses;
mod progress;
mod protocol;
mod resync;
pub mod rollout;
mod rollup;
mod rotation;
mod scope;
mod seen;
mod sources;
mod touched;
mod users;
mod view;

pub use adoption::source_owners;
pub use consumption::{Consumption, Holder};
pub use departure::served_deleted_shard;
pub use grants::{Grants, Rule, subjects};
pub use guards::{GuardInForce, PageWrite, ToRecord};
pub use indexed::Indexed;
pub use nexus_status::{NexusStatus, Verdict};
pub use notice::{Duties, Notice};
pub use partitions::{Partitioning, partition_set_label};
pub use pauses::TimedPause;
pub use progress::Progress;
pub use rollup::{Among, Item, ShardItem};
pub use rotation::{Blocked, Changed};
pub use seen::{Seen, Source, SourceDependency};
pub use touched::Touched;
pub use view::View;

pub use crate::model::Scope;

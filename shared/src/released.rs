//! The paths that the first release had, for the programs that were written against it.

#[doc(hidden)]
pub use crate::api::heartbeat;
#[doc(hidden)]
pub use crate::api::ledger;
#[doc(hidden)]
pub use crate::desired::controls;
#[doc(hidden)]
pub use crate::desired::readiness;
#[doc(hidden)]
pub use crate::desired::references;
#[doc(hidden)]
pub use crate::desired::source;
#[doc(hidden)]
pub use crate::model::digest;
#[doc(hidden)]
pub use crate::model::key;
#[doc(hidden)]
pub use crate::model::limits;
#[doc(hidden)]
pub use crate::model::names;
#[doc(hidden)]
pub use crate::model::object;
#[doc(hidden)]
pub use crate::model::selector;
#[doc(hidden)]
pub use crate::model::stream;
#[doc(hidden)]
pub use crate::model::text;
#[doc(hidden)]
pub use crate::ownership::copy;
#[doc(hidden)]
pub use crate::ownership::edit;
#[doc(hidden)]
pub use crate::sync as planner;

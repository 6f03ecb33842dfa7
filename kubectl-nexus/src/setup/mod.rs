//! What `install`, `join`, `leave` and `uninstall` share: the manifests, and putting them in a cluster.

mod allegiance;
mod apply;
pub mod crds;
pub mod credential;
mod deployment;
mod foundation;
mod hosting;
pub mod issue;
mod keeper;
mod kin;
mod manifests;
mod plan;
mod presence;
mod side;

pub use allegiance::refuse_foreign;
pub use apply::{remove, revoke};
pub use deployment::Deployed;
pub use foundation::Foundation;
pub use hosting::{FleetsArg, all_of};
pub use keeper::Keeper;
pub use kin::{Kin, Search};
pub use manifests::{Manifest, Names, Part};
pub use plan::Plan;
pub use presence::Presence;
pub use side::Side;

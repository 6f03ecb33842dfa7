//! What `install`, `join`, `leave` and `uninstall` share: the manifests, and putting them in a cluster.

mod apply;
pub mod crds;
pub mod credential;
mod manifests;
mod presence;

pub use apply::{apply, print, remove, revoke};
pub use manifests::{Manifest, Names, Part, choose_image, deployed};
pub use presence::Presence;

//! Installing and steering beside Kustomize, Helm and Flux.

mod credential;
mod flux;
mod helm;
mod page;

//! Builds the write that a verdict calls for.

pub mod algorithm;
pub mod dependency;
mod marks;

use super::{
    memory::Effect,
    step::{Action, Write},
};
use crate::{
    model::OwnerReference,
    ownership::{Edit, Observed},
};

pub struct Planned {
    pub write: Write,
    pub action: Action,
    pub effect: Effect,
    /// The owner references that it gives a dependency.
    pub new_owners: Vec<OwnerReference>,
}

impl Planned {
    fn new(write: Write, action: Action, effect: Effect) -> Self {
        Self { write, action, effect, new_owners: Vec::new() }
    }

    pub fn delete(copy: &Observed, spends_budget: bool) -> Self {
        let write = Write::Delete { uid: copy.uid.clone(), resource_version: copy.resource_version, successor: None };
        Self::new(write, Action::Delete, Effect { spends_budget, ..Effect::default() })
    }

    /// An algorithm is marked, so that its dependencies know to stay with it.
    pub fn orphan(copy: &Observed) -> Self {
        Self::new(Write::Edit(Edit::release(copy, true)), Action::Orphan, Effect::default())
    }
}

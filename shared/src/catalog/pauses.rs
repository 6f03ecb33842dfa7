//! The pauses that the plugin set. It keeps them beside the annotations, which `kubectl replace` would take off.

use std::collections::BTreeMap;

use crate::{
    api::{FleetSpec, Remembered},
    desired::{Guard, Guards},
    model::{Change, Object, Scope, Tags, Version},
};

/// By the name of the Fleet object that has them.
#[derive(Clone, Debug, Default)]
pub struct KeptPauses(BTreeMap<String, (Version, BTreeMap<Scope, Remembered>)>);

impl KeptPauses {
    pub(super) fn observe(&mut self, fleets: Change<Object>) {
        fleets.apply_to(&mut self.0, |object| {
            let name = object.meta.name.clone();
            let all = object.spec::<FleetSpec>().unwrap_or_default().pauses.into_iter();
            let all = all.filter_map(|(scope, pause)| Some((scope.parse::<Scope>().ok()?, pause)));
            // Authors may write one of these objects, and must pause no more with it than by annotation.
            let own = all.filter(|(scope, _)| scope.keeper() == name).map(|(scope, pause)| {
                // A version later than its keeper's was restored from another cluster, and says nothing here.
                let version = Some(pause.version).filter(|it| *it <= object.meta.resource_version).unwrap_or_default();
                (scope, Remembered { guards: pause.guards.only(|guard| guard == Guard::Paused), version, ..pause })
            });
            Scope::KEEPERS.contains(&&*name).then(|| (name.clone(), (object.meta.resource_version, own.collect())))
        });
    }

    pub fn of(&self, scope: &Scope) -> Option<&Remembered> {
        self.0.get(scope.keeper())?.1.get(scope)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Scope, &Remembered)> {
        self.0.values().flat_map(|(_, pauses)| pauses)
    }

    /// Of the object that keeps the pause of this scope.
    pub fn version_for(&self, scope: &Scope) -> Option<Version> {
        self.0.get(scope.keeper()).map(|(version, _)| *version)
    }

    /// Of the latest change.
    pub fn version(&self) -> Option<Version> {
        self.0.values().map(|(version, _)| *version).max()
    }

    /// The annotations of the pause that is kept for a scope.
    pub(crate) fn annotations(&self, scope: &Scope) -> Tags {
        self.of(scope).map(|pause| &pause.guards).map(Guards::annotations).unwrap_or_default()
    }

    /// The scopes whose pauses differ between the two.
    pub(crate) fn changed_since(&self, earlier: &Self) -> Vec<Scope> {
        let scopes = self.iter().chain(earlier.iter()).map(|(scope, _)| scope);
        scopes.filter(|scope| self.of(scope) != earlier.of(scope)).cloned().collect()
    }
}

//! What a command has decided to change and to say. Deciding makes no request, and performing decides nothing.

use nexus_shared::cluster::Mode;
use serde_json::Value;

use super::{
    Keeper, Manifest, Side,
    apply::{self, Address},
};
use crate::{
    connection::Connection,
    failure::{Doing, Failure, Outcome},
    output,
};

enum Step {
    Say(String),
    Note(String),
    Print(Side, Vec<Manifest>),
    Apply(Side, Vec<Manifest>),
    Remove(Side, Vec<Address>),
    /// A JSON patch.
    Patch(Side, Address, Value),
    /// All that a shard has in one fleet of the controller cluster.
    Revoke {
        namespace: String,
        shard: String,
    },
}

/// The first step that fails ends it.
#[derive(Default)]
pub struct Plan(Vec<Step>);

impl Plan {
    pub fn say(&mut self, line: impl Into<String>) {
        self.0.push(Step::Say(line.into()));
    }

    pub fn note(&mut self, line: impl Into<String>) {
        self.0.push(Step::Note(line.into()));
    }

    pub fn warn(&mut self, line: impl std::fmt::Display) {
        self.note(format!("warning: {line}"));
    }

    pub fn print(&mut self, side: Side, manifests: Vec<Manifest>) {
        self.0.push(Step::Print(side, manifests));
    }

    pub fn apply(&mut self, side: Side, manifests: Vec<Manifest>) {
        self.0.push(Step::Apply(side, manifests));
    }

    pub fn remove(&mut self, side: Side, objects: impl IntoIterator<Item = Address>) {
        self.0.push(Step::Remove(side, objects.into_iter().collect()));
    }

    pub fn patch(&mut self, side: Side, object: Address, patch: Value) {
        self.0.push(Step::Patch(side, object, patch));
    }

    pub fn revoke(&mut self, namespace: &str, shard: &str) {
        self.0.push(Step::Revoke { namespace: namespace.into(), shard: shard.into() });
    }

    /// Applying over a Helm release would make its next upgrade fail. `also` adds to the advice.
    pub fn heed(&mut self, keeper: &Keeper, what: &str, also: &str) -> Outcome {
        if let Keeper::Helm { release, namespace } = keeper {
            return Err(Failure::not_so(format!(
                "{what} belongs to the Helm release {release}, whose next upgrade this would break; change it with \
                 `helm upgrade {release} manifests/chart -n {namespace} --reuse-values`{also}"
            )));
        }
        self.warn(format!("{what} belongs to {keeper}, which may undo this; change it in Git{also}"));
        Ok(())
    }

    /// Returns how many objects were removed.
    pub async fn perform(self, controller: &Connection, shard: Option<&Connection>) -> Outcome<usize> {
        let on = |side| match side {
            Side::Controller => Ok(controller),
            Side::Shard => shard.ok_or_else(|| Failure::Error("name the shard with --shard-context".into())),
        };
        let mut removed = 0;
        for step in self.0 {
            match step {
                Step::Say(line) => output::say(&line)?,
                Step::Note(line) => output::note(&line),
                Step::Print(side, manifests) => apply::print(side, &manifests)?,
                Step::Apply(side, manifests) => apply::apply(on(side)?, side, &manifests).await?,
                Step::Remove(side, objects) => removed += apply::remove(on(side)?, side, objects).await?,
                Step::Patch(side, (collection, name), patch) => {
                    let patched = on(side)?.cluster.json_patch(&collection, &name, &patch, Mode::Real).await;
                    patched.doing(format_args!("change {}", apply::shown(&collection, &name)))?;
                }
                Step::Revoke { namespace, shard } => {
                    removed += apply::revoke(&controller.in_namespace(&namespace), &shard).await?;
                }
            }
        }
        Ok(removed)
    }
}

#[cfg(test)]
impl Plan {
    /// One line for each thing that it says, and for each object that it concerns.
    pub fn outline(&self) -> Vec<String> {
        let line = |verb: &str, side: &Side, (collection, name): &Address| {
            format!("{verb} {side} {}", apply::shown(collection, name))
        };
        let whole = |verb, side, all: &[Manifest]| {
            Vec::from_iter(all.iter().map(|it| format!("{}: {}", line(verb, side, &it.address()), it.0)))
        };
        let lines = self.0.iter().flat_map(|step| match step {
            Step::Say(line) | Step::Note(line) => vec![line.clone()],
            Step::Print(side, manifests) => whole("print", side, manifests),
            Step::Apply(side, manifests) => whole("apply", side, manifests),
            Step::Remove(side, objects) => objects.iter().map(|it| line("remove", side, it)).collect(),
            Step::Patch(side, object, patch) => vec![format!("{}: {patch}", line("patch", side, object))],
            Step::Revoke { namespace, shard } => vec![format!("revoke {shard} in {namespace}")],
        });
        lines.collect()
    }
}

//! What a shard is to be in one fleet: the flags, with what an earlier `join` set filled in.

use k8s_openapi::api::rbac::v1::Subject;
use nexus_shared::{
    api::{Access, Spread},
    cluster::Resource,
    model::{Tags, names, names::annotation},
};
use serde_json::json;

use super::{
    args::{AccessArg, Args},
    seat::Seat,
};
use crate::setup::{Manifest, Names, Part};

#[derive(Clone)]
pub(super) struct Membership<'a> {
    pub names: Names<'a>,
    pub access: Access,
    labels: Tags,
    /// Empty for the service account that `join` makes and names after this fleet.
    pub subjects: Vec<Subject>,
    /// Its identity is a service account that `join` makes.
    pub has_token: bool,
    /// The coordinator keeps that note, so it is left out of YAML for Git.
    notes_placement: bool,
    kinds: &'a [Resource],
}

impl<'a> Membership<'a> {
    /// `first` decides the identity of all.
    pub fn new(args: &'a Args, seat: &'a Seat, first: &Seat) -> Self {
        let (before, host) = (seat.member(&args.shard), &first.presence.deployed.host);
        let mut labels = before.map(|member| member.own_labels.clone()).unwrap_or_default();
        labels.extend(args.label.iter().filter(|_| seat.is_named).cloned());
        let earlier = first.member(&args.shard).filter(|it| it.host(first.namespace()).is_none());
        let own = if args.subject.is_empty() {
            earlier.map(|it| it.spec.subjects.clone()).unwrap_or_default()
        } else {
            args.subject.clone()
        };
        let account = Subject {
            kind: "ServiceAccount".into(),
            name: names::shard_account(host, &args.shard),
            namespace: Some(names::SYSTEM_NAMESPACE.into()),
            api_group: None,
        };
        Self {
            names: Names { namespace: seat.namespace(), shard: &args.shard },
            access: match args.access.filter(|_| seat.is_named) {
                Some(AccessArg::Namespace) => Access::Namespace,
                // A Shard written by hand says `Namespace` by default. Only an earlier `join` that granted it makes it stay.
                None if seat.reads_all => Access::Namespace,
                _ => Access::Referenced,
            },
            labels,
            has_token: own.is_empty(),
            notes_placement: args.dry_run.is_none() && seat.fleet.view.catalog.topology.placement == Spread::Workgroup,
            subjects: if own.is_empty() && host != seat.namespace() { vec![account] } else { own },
            kinds: &seat.kinds,
        }
    }

    pub fn with_subjects(&self, subjects: &[Subject]) -> Self {
        Self { subjects: subjects.to_vec(), ..self.clone() }
    }

    /// Starts with the Shard: the coordinator removes the access of a shard that has none.
    pub fn manifests(&self) -> Vec<Manifest> {
        let parts = [
            Some(Part::Shard),
            self.subjects.is_empty().then_some(Part::Account),
            Some(Part::Access),
            (self.access == Access::Namespace).then_some(Part::NamespaceAccess),
        ];
        let mut manifests = self.names.render(&parts.into_iter().flatten().collect::<Vec<_>>());
        for manifest in &mut manifests {
            manifest.extend_to(self.kinds);
            let subjects = (!self.subjects.is_empty()).then(|| json!(self.subjects));
            match (manifest.kind(), subjects) {
                ("Shard", subjects) => {
                    manifest.0["spec"]["access"] = json!(self.access);
                    subjects.into_iter().for_each(|subjects| manifest.0["spec"]["subjects"] = subjects);
                    if self.notes_placement {
                        manifest.0["metadata"]["annotations"][annotation::PLACEMENT] = json!(Spread::Workgroup);
                    }
                    if !self.labels.is_empty() {
                        manifest.0["metadata"]["labels"] = json!(self.labels);
                    }
                }
                ("RoleBinding", Some(subjects)) => manifest.0["subjects"] = subjects,
                _ => {}
            }
        }
        manifests
    }
}

//! Where each kind and each stream is found.

use nexus_client::Place;

use super::{Cluster, Detail, Filter, Resource, Target};
use crate::{
    catalog::Topology,
    model::{Kind, Stream, names},
};

/// A kind whose plural needs no discovery: one of Kubernetes' or one of ours.
pub fn resource(kind: &str) -> Resource {
    // A CRD of ours that is not upgraded yet still takes the fields that it knows.
    Resource::built_in(kind)
        .unwrap_or_else(|| Resource { is_lenient: true, ..Resource::regular(names::API_VERSION, kind) })
}

/// `None` for the streams of algorithms, whose plurals differ between installations.
pub fn resource_of(stream: &Stream) -> Option<Resource> {
    stream.kind().is_none_or(Kind::is_dependency).then(|| resource(stream.kind_name()))
}

/// Dependencies are followed by their metadata, everything else whole.
pub fn target(cluster: &Cluster, namespace: &str, stream: &Stream, topology: &Topology) -> Target {
    let api_version = stream.kind().and_then(|kind| topology.api_version(kind));
    let discovered =
        api_version.map(|it| Place::Discovered { api_version: it.into(), kind: stream.kind_name().into() });
    Target {
        cluster: cluster.clone(),
        namespace: namespace.into(),
        stream: stream.clone(),
        place: resource_of(stream).map(Place::Known).or(discovered).unwrap_or(Place::Nowhere),
        detail: if stream.kind().is_some_and(Kind::is_dependency) { Detail::Metadata } else { Detail::Whole },
        edition: stream.kind().and_then(|kind| topology.fleet.profiles.of(kind).digest),
        filter: match stream {
            Stream::Grants | Stream::GrantBindings => Filter::Labelled(names::label::GRANT.into()),
            _ => Filter::All,
        },
    }
}

//! Which labels and annotations of a source stay behind.

use crate::model::{
    Tags,
    names::{self, annotation, label},
};

/// The labels or annotations that a copy takes.
pub fn copied(tags: &Tags) -> Tags {
    without(tags, |key, value| is_bookkeeping(key, value) || is_instruction(key, value))
}

/// Those that the first release copied.
pub(super) fn copied_at_first(tags: &Tags) -> Tags {
    without(tags, is_bookkeeping)
}

fn without(tags: &Tags, is_left: impl Fn(&str, &str) -> bool) -> Tags {
    tags.iter().filter(|(key, value)| !is_left(key, value)).map(|(k, v)| (k.clone(), v.clone())).collect()
}

fn is_under(key: &str, domains: &[&str]) -> bool {
    let Some((prefix, _)) = key.split_once('/') else { return false };
    domains.iter().any(|domain| prefix.strip_suffix(domain).is_some_and(|sub| sub.is_empty() || sub.ends_with('.')))
}

/// Marks that would have a tool on the shard take the copy for its own: to prune it, reissue it, or spread it to
/// other namespaces.
fn is_instruction(key: &str, value: &str) -> bool {
    const DOMAINS: &[&str] = &[
        "configmanagement.gke.io",
        "configsync.gke.io",
        "config.kubernetes.io",
        "cert-manager.io",
        "certmanager.k8s.io",
        "sealedsecrets.bitnami.com",
        "reflector.v1.k8s.emberstack.com",
        "replicator.v1.mittwald.de",
        "service.alpha.openshift.io",
        "service.beta.openshift.io",
        "config.openshift.io",
        "kubed.appscode.com",
        "secret-generator.v1.mittwald.de",
        "generate.kyverno.io",
        "secretgen.carvel.dev",
    ];
    // Their neighbours keep a copy from spreading, or are needed to run it, and so must arrive.
    const KEYS: &[&str] = &[
        "propagate.hnc.x-k8s.io/all",
        "hnc.x-k8s.io/inherited-from",
        "capsule.clastix.io/resources",
        "liqo.io/allow-reflection",
        "workflows.argoproj.io/completed",
        "workflows.argoproj.io/phase",
    ];
    let is_manager = key == "app.kubernetes.io/managed-by" && [DOMAINS[0], "kyverno", "hnc.x-k8s.io"].contains(&value);
    is_under(key, DOMAINS) || KEYS.contains(&key) || is_manager
}

/// Marks by which a tool tracks what it deployed. On a copy they would make that tool prune it, and some hold a
/// Secret's values or their hash.
fn is_bookkeeping(key: &str, value: &str) -> bool {
    const DOMAINS: [&str; 9] = [
        names::GROUP,
        "helm.sh",
        "argocd.argoproj.io",
        "fluxcd.io",
        "external-secrets.io",
        "kapp.k14s.io",
        "objectset.rio.cattle.io",
        "applyset.kubernetes.io",
        "config.k8s.io",
    ];
    match key {
        annotation::LAST_APPLIED | label::APP | label::OWNER | "app.kubernetes.io/instance" => true,
        "app.kubernetes.io/managed-by" => value == "Helm",
        _ => is_under(key, &DOMAINS),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::tags;

    #[test]
    fn tracking_marks_are_left_behind_and_ordinary_ones_arrive() {
        let all = tags(&[
            ("meta.helm.sh/release-name", "x"),
            ("app.kubernetes.io/managed-by", "Helm"),
            ("app.kubernetes.io/instance", "x"),
            ("argocd.argoproj.io/tracking-id", "x"),
            ("kustomize.toolkit.fluxcd.io/name", "x"),
            ("reconcile.external-secrets.io/data-hash", "x"),
            ("nexus.sneaksanddata.com/resync", "x"),
            ("configsync.gke.io/resource-id", "x"),
            ("configmanagement.gke.io/managed", "enabled"),
            ("cert-manager.io/certificate-name", "x"),
            ("controller.cert-manager.io/fao", "true"),
            ("sealedsecrets.bitnami.com/managed", "true"),
            ("reflector.v1.k8s.emberstack.com/reflection-auto-enabled", "true"),
            ("kubed.appscode.com/sync", ""),
            ("config.openshift.io/inject-trusted-cabundle", "true"),
            ("secret-generator.v1.mittwald.de/autogenerate", "password"),
            ("generate.kyverno.io/policy-name", "x"),
            ("secretgen.carvel.dev/image-pull-secret", ""),
            ("propagate.hnc.x-k8s.io/all", "true"),
            ("app.kubernetes.io/name", "x"),
            ("overwhelm.sh/team", "x"),
        ]);
        assert_eq!(copied(&all), tags(&[("app.kubernetes.io/name", "x"), ("overwhelm.sh/team", "x")]));
        let opt_outs = tags(&[("propagate.hnc.x-k8s.io/none", "true"), ("liqo.io/skip-reflection", "true")]);
        assert_eq!(copied(&opt_outs), opt_outs);
        assert_eq!(copied(&tags(&[("app.kubernetes.io/managed-by", "configmanagement.gke.io")])), Tags::new());
    }
}

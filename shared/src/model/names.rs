//! The names of labels, annotations and objects. All of them are stored in clusters, so none may change.

pub use nexus_client::object::is_object_name;

use super::limits::FLEETS;

pub const GROUP: &str = "nexus.sneaksanddata.com";
pub const API_VERSION: &str = "nexus.sneaksanddata.com/v1";
pub const NEXUS_GROUP: &str = "science.sneaksanddata.com";
pub const NEXUS_API_VERSION: &str = "science.sneaksanddata.com/v1";

pub const DEFAULT_NAMESPACE: &str = "nexus";
pub const SYSTEM_NAMESPACE: &str = "nexus-system";
pub const DEFAULT_OWNER: &str = "controller-cluster";
pub const FLEET: &str = "default";
/// In the shard: elects the working agent and holds its ledger.
pub const AGENT_LEASE: &str = "nexus-agent";
pub const COORDINATOR_LEASE: &str = "nexus-coordinator";
/// NCC's field manager, and the value of [`label::APP`].
pub const NCC: &str = "nexus-configuration-controller";
/// NCC's Secret with every shard's kubeconfig.
pub const NCC_SHARDS: &str = "nexus-shards";
pub const AGENT_MANAGER: &str = "nexus-agent";
/// The plugin's user agent, and its field manager in format 1.
pub const PLUGIN: &str = "kubectl-nexus";
/// Flux removes what was written under any name that starts with `kubectl`.
pub const PLUGIN_MANAGER: &str = "nexus";

pub mod label {
    pub const APP: &str = "science.sneaksanddata.com/controller-app";
    pub const OWNER: &str = "science.sneaksanddata.com/configuration-owner";
    /// On a report, heartbeat or grant: the shard that it belongs to.
    pub const SHARD: &str = "nexus.sneaksanddata.com/shard";
    /// On the Roles and RoleBindings that the coordinator keeps.
    pub const GRANT: &str = "nexus.sneaksanddata.com/grant";
    pub const PARTITION_SET: &str = "nexus.sneaksanddata.com/partition-set";
    /// Velero puts it on all that it restores.
    pub const RESTORE: &str = "velero.io/restore-name";
    /// On a report: which slice it is.
    pub const SLICE: &str = "nexus.sneaksanddata.com/slice";
    /// On a revision: its number.
    pub const REVISION: &str = "nexus.sneaksanddata.com/revision";
    /// On a page of the record of guards.
    pub const GUARDS: &str = "nexus.sneaksanddata.com/guards";
}

pub mod annotation {
    pub const PREFIX: &str = "nexus.sneaksanddata.com/";
    pub const PAUSED: &str = "nexus.sneaksanddata.com/paused";
    pub const PAUSED_REASON: &str = "nexus.sneaksanddata.com/paused-reason";
    pub const PAUSED_BY: &str = "nexus.sneaksanddata.com/paused-by";
    pub const PAUSED_UNTIL: &str = "nexus.sneaksanddata.com/paused-until";
    pub const PAUSED_ON: &str = "nexus.sneaksanddata.com/paused-on";
    pub const BYPASS_PAUSES: &str = "nexus.sneaksanddata.com/bypass-pauses";
    pub const RESYNC: &str = "nexus.sneaksanddata.com/resync";
    pub const PRUNE: &str = "nexus.sneaksanddata.com/prune";
    pub const SHARD_SELECTOR: &str = "nexus.sneaksanddata.com/shard-selector";
    pub const PARTITION: &str = "nexus.sneaksanddata.com/partition";
    pub const DELETION_STRATEGY: &str = "nexus.sneaksanddata.com/deletion-strategy";
    pub const ADOPT: &str = "nexus.sneaksanddata.com/adopt";
    pub const READINESS: &str = "nexus.sneaksanddata.com/readiness";
    pub const RECONCILE_INTERVAL: &str = "nexus.sneaksanddata.com/reconcile-interval";
    pub const PROVIDED: &str = "nexus.sneaksanddata.com/provided";
    pub const USES: &str = "nexus.sneaksanddata.com/uses";
    pub const SHARD_OWNED: &str = "nexus.sneaksanddata.com/shard-owned";
    pub const RUN_ONCE: &str = "nexus.sneaksanddata.com/run-once";
    pub const ENDED: &str = "nexus.sneaksanddata.com/ended";
    pub const FAILURE: &str = "nexus.sneaksanddata.com/failure";
    pub const PROMOTE: &str = "nexus.sneaksanddata.com/promote";
    pub const UNDO: &str = "nexus.sneaksanddata.com/undo";
    pub const UNDO_REASON: &str = "nexus.sneaksanddata.com/undo-reason";
    pub const ACCEPT_OLDER: &str = "nexus.sneaksanddata.com/accept-older";

    /// On a pod.
    pub const RELOADS: &str = "nexus.sneaksanddata.com/reloads";
    /// On a pod template: when the content arrived that its pods were restarted for.
    pub const RESTARTED_FOR: &str = "nexus.sneaksanddata.com/restarted-for";

    pub const OF_ANY_PAUSE: &[&str] = &[PAUSED, PAUSED_REASON, PAUSED_BY, PAUSED_UNTIL, PAUSED_ON];

    /// What users may set on an algorithm.
    pub const ON_ALGORITHMS: &[&str] = &[
        PAUSED,
        PAUSED_REASON,
        PAUSED_BY,
        PAUSED_UNTIL,
        RESYNC,
        SHARD_SELECTOR,
        PARTITION,
        DELETION_STRATEGY,
        ADOPT,
        READINESS,
        RECONCILE_INTERVAL,
        PROVIDED,
        USES,
        SHARD_OWNED,
        RUN_ONCE,
        FAILURE,
        ENDED,
        PAUSED_ON,
    ];

    /// What they may set only on a Shard or a Rollout.
    pub const ON_OUR_KINDS: &[&str] = &[PRUNE, PROMOTE, UNDO, UNDO_REASON];

    /// What only we write.
    pub const BY_US: &[&str] =
        &[MARKS, ORPHANED, HEARTBEAT, LEDGER, NOTICE, CHANGED, RECORD, GUARDS, GUARDS_IN, PLACEMENT];

    pub const MARKS: &str = "nexus.sneaksanddata.com/marks";
    pub const ORPHANED: &str = "nexus.sneaksanddata.com/orphaned";
    pub const HEARTBEAT: &str = "nexus.sneaksanddata.com/heartbeat";
    pub const LEDGER: &str = "nexus.sneaksanddata.com/ledger";
    pub const NOTICE: &str = "nexus.sneaksanddata.com/notice";
    /// On the Event of a rotation.
    pub const CHANGED: &str = "nexus.sneaksanddata.com/changed";
    pub const RECORD: &str = "nexus.sneaksanddata.com/record";
    /// On a page of the record of guards: what it says.
    pub const GUARDS: &str = "nexus.sneaksanddata.com/guards";
    /// On a Shard: the names of those pages, so that nothing is copied after a restore until they are back too.
    pub const GUARDS_IN: &str = "nexus.sneaksanddata.com/guards-in";
    /// On a Shard: the Fleet has said `placement: Workgroup`, which so outlasts the Fleet.
    pub const PLACEMENT: &str = "nexus.sneaksanddata.com/placement";
    pub use nexus_client::object::LAST_APPLIED;

    /// Without the prefix.
    pub fn short(name: &str) -> &str {
        name.strip_prefix(PREFIX).unwrap_or(name)
    }
}

const SHARD_PREFIX: &str = "nexus-shard-";

pub fn heartbeat(shard: &str) -> String {
    format!("{SHARD_PREFIX}{shard}")
}

pub fn shard_of_heartbeat(lease: &str) -> Option<&str> {
    lease.strip_prefix(SHARD_PREFIX)
}

pub fn report(shard: &str, slice: usize) -> String {
    format!("{shard}.{slice}")
}

/// A report belongs to the shard in its name, because the name is what RBAC lets a shard write.
pub fn shard_of_report(report: &str) -> Option<(&str, usize)> {
    let (shard, slice) = report.rsplit_once('.')?;
    let number: usize = slice.parse().ok()?;
    (number.to_string() == slice).then_some((shard, number))
}

pub fn grant(shard: &str, slice: usize) -> String {
    format!("{SHARD_PREFIX}{shard}:dependencies-{slice}")
}

const GUARDS_PREFIX: &str = "nexus-guards.";

pub fn guards_page(id: super::Digest) -> String {
    format!("{GUARDS_PREFIX}{}", &id.to_string()[..8])
}

pub fn is_guards_page(name: &str) -> bool {
    name.starts_with(GUARDS_PREFIX) && is_object_name(name)
}

const REVISION_PREFIX: &str = "nexus-revision.";

/// Leaves room for what stands around it in the names of a Rollout and of revisions.
fn shortened(name: &str) -> String {
    match name.get(..200).filter(|_| name.len() > 220) {
        Some(start) => format!("{}-{}", start.trim_end_matches(['.', '-']), super::Digest::of(&name)),
        None => name.into(),
    }
}

/// `secret.db`
pub fn rollout(source: &super::Key) -> String {
    format!("{}.{}", source.kind, shortened(&source.name))
}

/// `nexus-revision.db.3`, of the source's own kind.
pub fn revision(source: &super::Key, number: u32) -> super::Key {
    super::Key::new(source.kind.clone(), &format!("{REVISION_PREFIX}{}.{number}", shortened(&source.name)))
}

/// What all revisions of one source have in common, and the number of this one.
pub fn of_revision(name: &str) -> Option<(&str, u32)> {
    let (series, number) = name.strip_prefix(REVISION_PREFIX)?.rsplit_once('.')?;
    Some((series, number.parse().ok()?))
}

/// How the name of the source of a series of revisions starts.
pub(crate) fn start_of_source(series: &str) -> &str {
    series.rsplit_once('-').filter(|_| series.len() > 100).map_or(series, |(start, _)| start)
}

/// Those of `all` that are named as revisions of `source`, each with its number.
pub(crate) fn revisions_among<'a, V>(
    source: &super::Key,
    all: &'a std::collections::BTreeMap<super::Key, V>,
) -> impl Iterator<Item = (u32, &'a super::Key, &'a V)> + use<'a, V> {
    let series = shortened(&source.name);
    // The digits sort between these two.
    let [start, end] =
        ['/', ':'].map(|it| super::Key::new(source.kind.clone(), &format!("{REVISION_PREFIX}{series}.{it}")));
    all.range(start..end).filter_map(move |(key, value)| {
        of_revision(&key.name).filter(|(other, _)| *other == series).map(|(_, number)| (number, key, value))
    })
}

/// The service account, in [`SYSTEM_NAMESPACE`] of the controller cluster, that a shard uses by default.
pub fn shard_account(namespace: &str, shard: &str) -> String {
    format!("{namespace}-shard-{shard}")
}

/// `regions.eu-west.gpu`, for a Partition or a variant: `base`, then the values of labels. A name that could not be
/// read back to one combination is spelled as closely as it can be, and gets a digest.
pub(crate) fn by_labels<'a>(base: &'a str, values: impl IntoIterator<Item = &'a str>) -> String {
    let parts: Vec<_> = [base].into_iter().chain(values).collect();
    let plain = parts.join(".");
    if is_object_name(&plain) && !parts.iter().any(|part| part.contains('.')) {
        return plain;
    }
    let mut name = parts.iter().filter(|part| !part.is_empty()).map(|part| spelled(part)).collect::<Vec<_>>().join(".");
    name.truncate(240);
    format!("{}-{}", name.trim_end_matches(['.', '-']), &super::Digest::of(&parts).to_string()[..8])
}

/// Whether it ends as the names that Kustomize generates do.
pub(crate) fn has_hash_suffix(name: &str) -> bool {
    let is_hash = |end: &str| end.len() == 10 && end.chars().all(|c| "bcdfghkmt2456789".contains(c));
    name.rsplit_once('-').is_some_and(|(_, end)| is_hash(end))
}

/// Whether [`by_labels`] may have given this name a digest.
pub(crate) fn is_spelled(name: &str) -> bool {
    let is_digest = |end: &str| end.len() == 8 && end.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.rsplit_once('-').is_some_and(|(start, end)| start.contains('.') && is_digest(end))
}

/// One part of a name that [`by_labels`] makes.
pub(crate) fn spelled(part: &str) -> String {
    part.to_ascii_lowercase().replace(['.', '_'], "-")
}

/// A shard's name is also a label value, hence the shorter limit.
pub fn parse_shard(name: &str) -> Result<String, String> {
    if is_object_name(name) && name.len() <= 63 {
        Ok(name.to_owned())
    } else {
        Err("use at most 63 lower-case letters, digits, '-' and '.', starting and ending with a letter or digit".into())
    }
}

pub fn parse_namespace(name: &str) -> Result<String, String> {
    parse_shard(name).ok().filter(|name| !name.contains('.')).ok_or_else(|| {
        "use at most 63 lower-case letters, digits and '-', starting and ending with a letter or digit".into()
    })
}

/// Namespaces with commas between them, each once and in the order given.
pub fn parse_fleets(list: &str) -> Result<Fleets, String> {
    let mut fleets = Vec::new();
    for name in list.split(|c: char| c == ',' || c.is_whitespace()).filter(|name| !name.is_empty()) {
        let name = parse_namespace(name)?;
        fleets.extend((!fleets.contains(&name)).then_some(name));
        if fleets.len() > FLEETS {
            return Err(format!(
                "one agent or coordinator serves at most {FLEETS} fleets; give the others one of their own"
            ));
        }
    }
    if fleets.is_empty() { Err("name a namespace, or several with commas between them".into()) } else { Ok(fleets) }
}

/// Has a name of its own, so that clap takes the whole list for one value.
pub type Fleets = Vec<String>;

/// May be empty, as it is on the copies of some releases of NCC.
pub fn parse_owner(owner: &str) -> Result<String, String> {
    if crate::model::selector::is_label_value(owner) {
        Ok(owner.to_owned())
    } else {
        Err("it becomes a label value: use at most 63 letters, digits, '-', '_' and '.'".into())
    }
}

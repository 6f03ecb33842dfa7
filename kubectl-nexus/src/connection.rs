//! kubectl's connection flags, which kubectl does not parse for a plugin.

use std::{path::PathBuf, time::Duration};

use clap::{ArgAction, builder::BoolishValueParser};
use nexus_shared::{
    cluster::{self, Caller, Cluster, Collection, Detail, Error, Source, kubeconfig::Options},
    model::names,
};

use crate::failure::{Failure, Outcome};

#[derive(clap::Args, Clone, Default)]
pub struct ConnectionArgs {
    /// The fleet's namespace [default: the context's, else nexus]
    #[arg(long, short, global = true, value_parser = names::parse_namespace)]
    pub namespace: Option<String>,
    /// The kubeconfig context of the controller cluster
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// Use this file in place of KUBECONFIG
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig cluster to use
    #[arg(long, global = true, value_name = "NAME")]
    cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, global = true, value_name = "NAME")]
    user: Option<String>,
    /// The address of the API server
    #[arg(long, short, global = true, value_name = "URL")]
    server: Option<String>,
    /// A bearer token for the API server
    #[arg(long, global = true)]
    token: Option<String>,
    /// The certificate of the server's CA
    #[arg(long, global = true, value_name = "FILE")]
    certificate_authority: Option<String>,
    /// A client certificate
    #[arg(long, global = true, value_name = "FILE")]
    client_certificate: Option<String>,
    /// The key of the client certificate
    #[arg(long, global = true, value_name = "FILE")]
    client_key: Option<String>,
    /// Do not check the server's certificate
    #[arg(long, global = true, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true", value_parser = BoolishValueParser::new(), value_name = "BOOL")]
    insecure_skip_tls_verify: bool,
    /// The name to expect in the server's certificate
    #[arg(long, global = true, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// Impersonate this user
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate: Option<String>,
    /// Impersonate this group; can be repeated
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// Impersonate this UID
    #[arg(long, global = true, value_name = "UID")]
    as_uid: Option<String>,
    /// How long to wait for one answer; 0 means for ever [default: 20s]
    #[arg(long, global = true, value_parser = crate::flags::duration, value_name = "DURATION")]
    request_timeout: Option<Duration>,
}

/// One cluster, and the fleet's namespace in it.
#[derive(Clone)]
pub struct Connection {
    pub cluster: Cluster,
    pub namespace: String,
    /// For messages: `namespace "nexus" of context "prod"`.
    pub place: String,
    /// The flags that chose this cluster, each after a space.
    cluster_flags: String,
    namespace_was_given: bool,
}

impl ConnectionArgs {
    pub fn options(&self) -> Options {
        let path = self.kubeconfig.clone().filter(|path| !path.as_os_str().is_empty());
        // As in kubectl, an empty value is the same as none.
        let given = |value: &Option<String>| value.clone().filter(|value| !value.is_empty());
        Options {
            path,
            context: given(&self.context),
            cluster: given(&self.cluster),
            user: given(&self.user),
            server: given(&self.server),
            token: given(&self.token),
            certificate_authority: given(&self.certificate_authority),
            client_certificate: given(&self.client_certificate),
            client_key: given(&self.client_key),
            insecure_skip_tls_verify: self.insecure_skip_tls_verify,
            tls_server_name: given(&self.tls_server_name),
            impersonate: given(&self.impersonate),
            impersonate_uid: given(&self.as_uid),
            impersonate_groups: self.as_group.clone(),
        }
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self.clone() }
    }

    pub async fn controller(&self) -> Outcome<Connection> {
        let options = self.options();
        // As kubectl does: in a pod, with no kubeconfig at all, the pod's own cluster.
        let in_pod =
            std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() && options.path.is_none() && options.server.is_none();
        if in_pod && options.context.is_none() && options.merged()?.clusters.is_empty() {
            return Ok(self.connect(Source::InCluster, self.namespace.as_deref(), None));
        }
        let loaded = options.load().await?;
        let namespace = self.namespace.as_deref().or(loaded.namespace.as_deref());
        Ok(self.connect(Source::Kubeconfig(Box::new(options)), namespace, loaded.context.as_deref()))
    }

    /// The flags that choose a server or a credential are the controller cluster's, and never reach a shard.
    pub async fn shard(&self, context: &str, controller: &Connection) -> Outcome<Connection> {
        if context.is_empty() {
            return Err(Failure::Error("--shard-context is empty; name the shard's kubeconfig context".into()));
        }
        let options = Options { path: self.options().path, context: Some(context.into()), ..Options::default() };
        options.load().await?;
        Ok(self.connect(Source::Kubeconfig(Box::new(options)), Some(&controller.namespace), Some(context)))
    }

    /// It makes no request.
    pub fn connect(&self, source: Source, namespace: Option<&str>, context: Option<&str>) -> Connection {
        let timeout = self.request_timeout.unwrap_or(Duration::from_secs(20));
        let timeout = if timeout.is_zero() { Duration::from_hours(24 * 365) } else { timeout };
        let namespace = namespace.unwrap_or(names::DEFAULT_NAMESPACE);
        let chosen = self.options();
        let file = chosen.path.map(|path| path.display().to_string());
        let flags =
            [("kubeconfig", file), ("context", chosen.context), ("cluster", chosen.cluster), ("user", chosen.user)];
        let flags = flags.into_iter().filter_map(|(name, value)| Some(format!(" --{name} {}", quoted(&value?))));
        let context = context.map(|context| format!(" of context \"{context}\"")).unwrap_or_default();
        Connection {
            cluster: Cluster::new(
                source,
                Caller { manager: names::PLUGIN_MANAGER, program: names::PLUGIN, is_attended: true },
                timeout,
            ),
            namespace: namespace.into(),
            place: format!("namespace \"{namespace}\"{context}"),
            cluster_flags: flags.collect(),
            namespace_was_given: self.namespace.is_some(),
        }
    }
}

/// One word for a shell.
pub fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

impl Connection {
    /// A fleet of the same cluster.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        let place = self.place.replacen(&format!("\"{}\"", self.namespace), &format!("\"{namespace}\""), 1);
        let namespace_was_given = self.namespace_was_given || namespace != self.namespace;
        Self { namespace: namespace.into(), place, namespace_was_given, ..self.clone() }
    }

    /// Gives the `kubectl nexus` commands in `advice` the flags that chose this fleet. Pasted without them,
    /// a `resume` or a `prune` would act on another.
    pub fn aimed(&self, advice: &str) -> String {
        let namespace = if self.namespace_was_given { format!(" -n {}", self.namespace) } else { String::new() };
        advice.replace("kubectl nexus ", &format!("kubectl nexus{}{namespace} ", self.cluster_flags))
    }

    /// The start of a kubectl command for the fleet's namespace.
    pub fn kubectl(&self) -> String {
        format!("kubectl{} -n {}", self.cluster_flags, self.namespace)
    }

    /// Under kubectl's own field manager, Flux would remove the annotation again.
    pub fn annotate_command(&self, object: impl std::fmt::Display, name: &str, value: &str) -> String {
        format!(
            "{} annotate {object} {name}={value} --overwrite --field-manager={}",
            self.kubectl(),
            names::PLUGIN_MANAGER
        )
    }

    /// One of Kubernetes' kinds or of ours, in the fleet's namespace.
    pub fn collection(&self, kind: &str) -> Collection {
        cluster::resource(kind).within(&self.namespace)
    }

    /// Stands for the cluster, as it does in heartbeats. `None` if the namespace does not exist.
    pub async fn namespace_uid(&self) -> Result<Option<String>, Error> {
        let namespace =
            self.cluster.get(&cluster::resource("Namespace").cluster_wide(), &self.namespace, Detail::Metadata).await?;
        Ok(namespace.map(|namespace| namespace.meta.uid))
    }
}

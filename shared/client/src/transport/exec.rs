//! Runs a kubeconfig's exec plugin, and keeps its credential until that expires or is rejected.

use std::{
    collections::BTreeMap,
    io::{IsTerminal, stdin},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::{process::Command, time::timeout};

use crate::{Digest, Error, text};

/// Long enough for a login in a browser.
const A_PERSONS_TIME: Duration = Duration::from_secs(600);

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// One for each way of calling a plugin, so that clusters which share a login share its prompt.
static KEPT: Mutex<BTreeMap<Digest, Arc<tokio::sync::Mutex<Option<Credential>>>>> = Mutex::new(BTreeMap::new());

pub(crate) struct Occasion {
    /// A person may be reading our standard error, where a plugin prompts. Otherwise that is a log.
    pub is_attended: bool,
    pub was_rejected: bool,
    pub patience: Duration,
}

/// Puts the plugin's credential in its place. Returns when that expires.
pub(crate) async fn resolve(user: &mut AuthInfo, occasion: Occasion) -> Result<Option<Timestamp>, Error> {
    // As in kubectl, any other credential wins.
    let has_another = user.token.is_some() || user.username.is_some() || user.client_certificate_data.is_some();
    let Some(plugin) = user.exec.take().filter(|_| !has_another) else { return Ok(None) };
    let slot = KEPT.lock().entry(Digest::of(&json!([plugin, plugin.cluster]))).or_default().clone();
    let mut kept = slot.lock().await;
    let is_live = |it: &Credential| it.expiration_timestamp.is_none_or(|end| end > Timestamp::now());
    let credential = match kept.take().filter(|it| !occasion.was_rejected && is_live(it)) {
        Some(credential) => credential,
        None => run(&plugin, &occasion).await.map_err(|why| Error::Config(text::printable(&why)))?,
    };
    let credential = kept.insert(credential);
    user.token = credential.token.as_deref().map(str::trim).filter(|token| !token.is_empty()).map(Into::into);
    let encoded = |pem: &Option<String>| pem.as_ref().filter(|pem| !pem.is_empty()).map(|pem| STANDARD.encode(pem));
    user.client_certificate_data = encoded(&credential.client_certificate_data);
    user.client_key_data = encoded(&credential.client_key_data).map(Into::into);
    Ok(credential.expiration_timestamp)
}

async fn run(plugin: &ExecConfig, occasion: &Occasion) -> Result<Credential, String> {
    #[derive(Deserialize)]
    struct Answer {
        status: Credential,
    }
    const IT: &str = "the kubeconfig's credential plugin";
    let may_ask = occasion.is_attended && stdin().is_terminal();
    let interactive = may_ask && plugin.interactive_mode != Some(ExecInteractiveMode::Never);
    if !may_ask && plugin.interactive_mode == Some(ExecInteractiveMode::Always) {
        return Err(format!("{IT} has interactiveMode: Always, and there is no terminal; use IfAvailable"));
    }
    let mut spec = json!({"interactive": interactive});
    plugin.cluster.iter().for_each(|cluster| spec["cluster"] = json!(cluster));
    let request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    let program = plugin.command.as_deref().unwrap_or_default();
    let child = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(plugin.env.iter().flatten().filter_map(|pair| pair.get("name").zip(pair.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .stderr(if occasion.is_attended { Stdio::inherit() } else { Stdio::piped() })
        .kill_on_drop(true)
        .spawn();
    let hint = plugin.install_hint.as_deref().map(|hint| format!(": {}", text::capped(hint.trim(), 300)));
    let child =
        child.map_err(|error| format!("cannot run {IT} {program}: {error}; install it{}", hint.unwrap_or_default()))?;
    let limit = if occasion.is_attended { A_PERSONS_TIME } else { occasion.patience };
    let output = timeout(limit, child.wait_with_output()).await.map_err(|_| format!("{IT} did not finish"))?;
    let output = output.map_err(|error| format!("{IT} failed: {error}"))?;
    if !output.status.success() {
        let said = text::capped(String::from_utf8_lossy(&output.stderr).trim(), 200);
        return Err(format!("{IT} failed ({}) {said}", output.status).trim_end().to_owned());
    }
    // The parser's own message would quote the credential.
    let answer = serde_saphyr::from_slice(&output.stdout).ok().map(|answer: Answer| answer.status);
    let answer = answer.filter(|it| it.token.is_some() || it.client_certificate_data.is_some());
    answer.ok_or_else(|| format!("{IT} did not print an ExecCredential"))
}

//! What can go wrong with a request, in words that hold no Secret value and no credential.

use serde::Deserialize;

use crate::model::{limits, text};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The server named the object that it does not have.
    #[error("not found")]
    NotFound,
    /// Any other 404: a missing CRD or namespace, or something that is no API server.
    #[error("{0}")]
    NotServed(String),
    #[error("it already exists")]
    AlreadyExists,
    #[error("it was changed by someone else")]
    Conflict,
    /// 410: the version to continue from is too old.
    #[error("the server no longer has that version (410)")]
    Expired,
    #[error("the credential was rejected (401)")]
    Unauthorized,
    #[error("{0}")]
    Forbidden(String),
    /// The server understood the request and will not have it.
    #[error("{0}")]
    Rejected(String),
    /// 429 and 5xx.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Unreachable(String),
    /// The kubeconfig or its credential cannot be used.
    #[error("{0}")]
    Config(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    kind: String,
    pub code: u16,
    reason: String,
    message: String,
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    name: String,
    kind: String,
    causes: Vec<StatusCause>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StatusCause {
    field: String,
}

impl Error {
    /// `plural` is the resource that was asked for. `carried_secret` says that the request held a Secret's values.
    pub(super) fn from_response(code: u16, body: &[u8], plural: &str, carried_secret: bool) -> Self {
        let status: Status = serde_json::from_slice(body).unwrap_or_default();
        Self::from_status(&Status { code, ..status }, plural, carried_secret)
    }

    pub(super) fn from_status(status: &Status, plural: &str, carried_secret: bool) -> Self {
        let message = || {
            let code = http::StatusCode::from_u16(status.code).map(|code| code.to_string()).unwrap_or_default();
            let message = match status.kind == "Status" && !status.message.is_empty() {
                true if carried_secret => status.without_values(&code),
                true => status.gist().to_owned(),
                false => format!("the server answered {code}"),
            };
            text::capped(&message, limits::MESSAGE)
        };
        match status.code {
            401 => Self::Unauthorized,
            403 => Self::Forbidden(message()),
            404 if status.kind == "Status" && !status.details.name.is_empty() && status.details.kind == plural => {
                Self::NotFound
            }
            404 => Self::NotServed(message()),
            409 if status.reason == "AlreadyExists" => Self::AlreadyExists,
            409 => Self::Conflict,
            410 => Self::Expired,
            429 | 500.. => Self::Unavailable(message()),
            _ => Self::Rejected(message()),
        }
    }

    pub(super) fn from_transport(error: &kube::Error, server: &str) -> Self {
        if let kube::Error::Auth(auth) = error {
            return Self::Config(auth_fault(auth));
        }
        let mut cause: &dyn std::error::Error = error;
        while let Some(deeper) = cause.source() {
            if let Some(auth) = cause.downcast_ref::<kube::client::AuthError>() {
                return Self::Config(auth_fault(auth));
            }
            cause = deeper;
        }
        Self::Unreachable(text::capped(&format!("cannot reach {server}: {cause}"), limits::MESSAGE))
    }

    /// Serde quotes the text that it stumbled over, so only the place is kept.
    pub(super) fn undecodable(error: &serde_json::Error) -> Self {
        Self::Unavailable(format!("the server's answer is not the JSON that was expected (at byte {})", error.column()))
    }
}

/// kube quotes the output of a credential plugin, which is the credential.
pub(super) fn auth_fault(error: &kube::client::AuthError) -> String {
    use kube::client::AuthError;
    match error {
        AuthError::AuthExecRun { out, .. } => {
            let said = text::capped(String::from_utf8_lossy(&out.stderr).trim(), 200);
            format!("the kubeconfig's credential plugin failed ({}) {said}", out.status).trim_end().to_owned()
        }
        AuthError::AuthExecParse(_) => "the kubeconfig's credential plugin did not print an ExecCredential".into(),
        AuthError::AuthExecStart(error) => {
            format!("cannot run the kubeconfig's credential plugin: {error}; install it")
        }
        other => text::capped(&format!("the kubeconfig's credential cannot be used: {other}"), limits::MESSAGE),
    }
}

impl Status {
    /// A rejected patch is quoted whole before the cause.
    fn gist(&self) -> &str {
        self.message.rfind("strict decoding error: ").map_or(&self.message, |start| &self.message[start..])
    }

    /// Validation and admission may quote the object in any encoding, so no free text of theirs is kept: only who
    /// refused, and over which fields.
    fn without_values(&self, code: &str) -> String {
        let quoted_after = |lead: &str, quote: char| {
            let (_, rest) = self.message.split_once(&format!("{lead} {quote}"))?;
            rest.split(quote).next().filter(|name| crate::model::names::is_object_name(name))
        };
        let refuser =
            [("admission webhook", '"'), ("failed calling webhook", '"'), ("ValidatingAdmissionPolicy", '\'')];
        let refuser =
            refuser.into_iter().find_map(|(lead, quote)| Some(format!("{lead} \"{}\"", quoted_after(lead, quote)?)));
        let known = [
            ("exceeded quota", "a ResourceQuota is exceeded"),
            ("because it is being terminated", "the namespace is being deleted"),
            (" cannot create resource ", "RBAC does not allow create"),
            (" cannot patch resource ", "RBAC does not allow patch"),
            (" cannot update resource ", "RBAC does not allow update"),
        ];
        let known =
            || known.into_iter().find(|(sign, _)| self.message.contains(sign)).map(|(_, cause)| cause.to_owned());
        let fields = self.details.causes.iter().map(|cause| cause.field.split(['[', '.']).next().unwrap_or_default());
        let fields: Vec<_> = fields.filter(|field| ["type", "data", "immutable", "metadata"].contains(field)).collect();
        let fields = || (!fields.is_empty()).then(|| format!("invalid {}", fields.join(", ")));
        let cause = refuser.or_else(known).or_else(fields).map(|cause| format!(": {cause}")).unwrap_or_default();
        format!("the server answered {code}{cause} (its own words are withheld, as they may quote the Secret)")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn error(code: u16, body: serde_json::Value, carried_secret: bool) -> Error {
        Error::from_response(code, body.to_string().as_bytes(), "secrets", carried_secret)
    }

    #[test]
    fn only_a_404_that_names_the_object_means_absent() {
        let named = |kind| json!({"kind": "Status", "message": "no", "details": {"name": "db", "kind": kind}});
        assert_eq!(error(404, named("secrets"), false), Error::NotFound);
        assert!(matches!(error(404, named("namespaces"), false), Error::NotServed(_)));
        assert!(matches!(error(404, json!({"kind": "Status", "details": {}}), false), Error::NotServed(_)));
        assert!(matches!(Error::from_response(404, b"404 page not found", "secrets", false), Error::NotServed(_)));
    }

    #[test]
    fn a_refusal_of_a_secret_names_the_refuser_but_keeps_none_of_its_words() {
        let message = "admission webhook \"policy.example.com\" denied the request: hunter2 is weak";
        let shown = error(400, json!({"kind": "Status", "message": message}), true).to_string();
        assert!(shown.contains("policy.example.com") && !shown.contains("hunter2"), "{shown}");
    }
}

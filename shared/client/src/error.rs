//! What can go wrong with a request, in words that hold no Secret value and no credential.

use kube::core::Status;
use serde::Deserialize;

use crate::{object::is_object_name, text};

/// Bytes of one message.
pub(crate) const LONGEST: usize = 400;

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
    Rejected(Why),
    /// 429 and 5xx.
    #[error("{0}")]
    Unavailable(Why),
    #[error("{0}")]
    Unreachable(Why),
    /// The kubeconfig or its credential cannot be used.
    #[error("{0}")]
    Config(String),
}

/// What was said of an error, and its cause if that is one to act on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Why {
    message: String,
    cause: Option<Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The watch cache of a new CRD is not ready yet.
    WarmingUp,
    /// The server's schema lacks a field that was sent.
    UnknownField,
    /// The role of a RoleBinding cannot be changed.
    FixedRole,
    /// The server was reached, and one side would not have the other's certificate.
    Distrust,
    /// The server is well, and asks us to come back later.
    Busy,
}

impl<T: Into<String>> From<T> for Why {
    fn from(message: T) -> Self {
        Self { message: message.into(), cause: None }
    }
}

/// Any other body is not from an API server, and is ignored.
#[derive(Deserialize)]
#[serde(tag = "kind")]
enum Answer {
    Status(Status),
}

impl Error {
    pub fn cause(&self) -> Option<Cause> {
        if let Self::Rejected(why) | Self::Unavailable(why) | Self::Unreachable(why) = self { why.cause } else { None }
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.cause() == Some(Cause::Busy)
    }

    pub(crate) fn because(mut self, cause: Option<Cause>) -> Self {
        if let Self::Rejected(why) | Self::Unavailable(why) | Self::Unreachable(why) = &mut self {
            why.cause = cause;
        }
        self
    }

    /// `plural` is the resource that was asked for. `carried_secret` says that the request held a Secret's values.
    pub(crate) fn from_response(code: u16, body: &[u8], plural: &str, carried_secret: bool) -> Self {
        let status =
            serde_json::from_slice(body).map(|Answer::Status(status)| status).unwrap_or_default().with_code(code);
        let error = Error::from_status(&status, plural, carried_secret);
        // Kubernetes tells two of these by their wording alone, which is read nowhere else.
        let cause = match &error {
            Error::Unavailable(why) if why.message.contains("storage is (re)initializing") => Some(Cause::WarmingUp),
            Error::Unavailable(_) if code == 429 => Some(Cause::Busy),
            Error::Rejected(why) if why.message.contains("unknown field") => Some(Cause::UnknownField),
            Error::Rejected(_) if invalid_fields(&status).any(|field| field == "roleRef") => Some(Cause::FixedRole),
            _ => None,
        };
        error.because(cause)
    }

    pub(crate) fn from_status(status: &Status, plural: &str, carried_secret: bool) -> Self {
        let code = http::StatusCode::from_u16(status.code).map(|code| code.to_string()).unwrap_or_default();
        let message = match status.message.as_str() {
            "" => format!("the server answered {code}"),
            _ if carried_secret => without_values(status, &code),
            // A rejected patch is quoted whole before the cause.
            said => said[said.rfind("strict decoding error: ").unwrap_or(0)..].to_owned(),
        };
        let message = text::capped(&message, LONGEST);
        match status.code {
            401 => Self::Unauthorized,
            403 => Self::Forbidden(message),
            404 if status.details.as_ref().is_some_and(|of| !of.name.is_empty() && of.kind == plural) => Self::NotFound,
            404 => Self::NotServed(message),
            409 if status.is_already_exists() => Self::AlreadyExists,
            409 => Self::Conflict,
            410 => Self::Expired,
            429 | 500.. => Self::Unavailable(message.into()),
            _ => Self::Rejected(message.into()),
        }
    }
}

/// Whether this answer to a request without TLS means that it lacked a credential, or came to a port for TLS.
pub(crate) fn wants_tls(code: u16, body: &[u8]) -> bool {
    let says = |words| String::from_utf8_lossy(body).contains(words);
    code == 401 || code == 403 && says("system:anonymous") || code == 400 && says("to an HTTPS server")
}

/// Serde quotes the text that it stumbled over, so only the place is kept.
pub(crate) fn decode<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Error> {
    serde_json::from_slice(json).map_err(|error| {
        Error::Unavailable(
            format!("the server's answer is not the JSON that was expected (at byte {})", error.column()).into(),
        )
    })
}

fn invalid_fields(status: &Status) -> impl Iterator<Item = &str> {
    status.details.iter().flat_map(|details| &details.causes).map(|cause| cause.field.as_str())
}

/// Validation and admission may quote the object in any encoding, so no free text of theirs is kept: only who
/// refused, and over which fields.
fn without_values(status: &Status, code: &str) -> String {
    let quoted_after = |lead: &str, quote: char| {
        let (_, rest) = status.message.split_once(&format!("{lead} {quote}"))?;
        rest.split(quote).next().filter(|name| is_object_name(name))
    };
    let refuser = [("admission webhook", '"'), ("failed calling webhook", '"'), ("ValidatingAdmissionPolicy", '\'')];
    let refuser =
        refuser.into_iter().find_map(|(lead, quote)| Some(format!("{lead} \"{}\"", quoted_after(lead, quote)?)));
    let known = [
        ("exceeded quota", "a ResourceQuota is exceeded"),
        ("because it is being terminated", "the namespace is being deleted"),
        (" cannot create resource ", "RBAC does not allow create on secrets"),
        (" cannot patch resource ", "RBAC does not allow patch on secrets"),
        (" cannot update resource ", "RBAC does not allow update on secrets"),
    ];
    let known = || known.into_iter().find(|(sign, _)| status.message.contains(sign)).map(|(_, cause)| cause.to_owned());
    let fields = invalid_fields(status).map(|field| field.split(['[', '.']).next().unwrap_or_default());
    let fields: Vec<_> = fields.filter(|field| ["type", "data", "immutable", "metadata"].contains(field)).collect();
    let fields = || (!fields.is_empty()).then(|| format!("invalid {}", fields.join(", ")));
    let cause = refuser.or_else(known).or_else(fields).map(|cause| format!(": {cause}")).unwrap_or_default();
    format!("the server answered {code}{cause} (its own words are withheld, as they may quote the Secret)")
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
    fn a_cause_is_named_only_by_the_answer_that_means_it() {
        for (code, message, field, cause) in [
            (429, "storage is (re)initializing", "", Some(Cause::WarmingUp)),
            (429, "too many requests", "", Some(Cause::Busy)),
            (400, "strict decoding error: unknown field \"spec.x\"", "", Some(Cause::UnknownField)),
            (500, "unknown field", "", None),
            (422, "invalid", "roleRef", Some(Cause::FixedRole)),
            (422, "invalid", "roleRef.kind", None),
        ] {
            let body = json!({"kind": "Status", "message": message, "details": {"causes": [{"field": field}]}});
            assert_eq!(Error::from_response(code, body.to_string().as_bytes(), "", false).cause(), cause, "{body}");
        }
    }

    #[test]
    fn a_refusal_of_a_secret_names_the_refuser_but_keeps_none_of_its_words() {
        let message = "admission webhook \"policy.example.com\" denied the request: hunter2 is weak";
        let shown = error(400, json!({"kind": "Status", "message": message}), true).to_string();
        assert!(shown.contains("policy.example.com") && !shown.contains("hunter2"), "{shown}");
    }
}

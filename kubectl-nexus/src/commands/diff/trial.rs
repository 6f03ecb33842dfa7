//! What a rehearsal makes of the shard's answer to a dry run.

use nexus_shared::{cluster::Error, model::Object};

#[derive(Debug)]
pub enum Trial {
    /// With the shard's defaults.
    Accepted(Box<Object>),
    /// The agent would be refused too.
    Refused(String),
    /// It says nothing of what the agent would meet, for a reason worth a warning or none.
    Void(Option<String>),
}

impl Trial {
    /// `may` says whether the caller has the `right` that the dry run needs, if that is known.
    pub fn of(answer: Result<Object, Error>, right: &str, may: Option<bool>) -> Self {
        match (answer, may) {
            (Ok(defaulted), _) => Self::Accepted(Box::new(defaulted)),
            (Err(Error::Rejected(refusal)), _) => Self::Refused(refusal.to_string()),
            // Admission and RBAC both answer 403, and only the first would stop the agent.
            (Err(Error::Forbidden(refusal)), Some(true)) => Self::Refused(refusal),
            (Err(Error::Forbidden(_)), Some(false)) => {
                Self::Void(Some(format!("you may not {right} there, which a dry run needs")))
            }
            // It builds on an imagined write, or on the namespace that `join` would make.
            (Err(Error::NotFound | Error::NotServed(_) | Error::AlreadyExists | Error::Conflict), _) => {
                Self::Void(None)
            }
            (Err(error), _) => Self::Void(Some(error.to_string())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_that_would_meet_the_agent_too_counts_as_one() {
        let forbidden = || Err(Error::Forbidden("denied".into()));
        for (answer, may, expected) in [
            (Ok(Object::named("a")), None, "Accepted"),
            (Err(Error::Rejected("invalid".into())), None, "Refused(\"invalid"),
            (forbidden(), Some(true), "Refused(\"denied"),
            (forbidden(), Some(false), "Void(Some(\"you may not patch secrets"),
            (forbidden(), None, "Void(Some(\"denied"),
            (Err(Error::Unavailable("busy".into())), None, "Void(Some(\"busy"),
            (Err(Error::NotServed("no namespace".into())), None, "Void(None)"),
            (Err(Error::Conflict), None, "Void(None)"),
        ] {
            let found = format!("{:?}", Trial::of(answer, "patch secrets", may));
            assert!(found.starts_with(expected), "{expected}: {found}");
        }
    }
}

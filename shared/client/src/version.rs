//! The oldest Kubernetes that keeps our guarantees.

use serde::Deserialize;

use super::{Cluster, Error, request::Request};
use crate::text;

/// Before it, the server ignores `fieldValidation=Strict` and drops the fields that a CRD lacks.
const OLDEST_MINOR: u32 = 25;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Info {
    git_version: String,
}

impl Cluster {
    /// If the server is too old: its version and the fix, to follow the cluster's name. One that does not tell passes.
    pub async fn obsolescence(&self) -> Result<Option<String>, Error> {
        // It is asked first of all, which has the connection for lists open by the time that they are.
        match self.json::<Info>(Request::to("/version", None)?.in_bulk()).await {
            Err(Error::Forbidden(_) | Error::NotServed(_)) => Ok(None),
            info => Ok(complaint(&info?.git_version)),
        }
    }
}

fn complaint(version: &str) -> Option<String> {
    let minor: u32 = version.strip_prefix("v1.")?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
    (minor < OLDEST_MINOR).then(|| {
        format!(
            "runs Kubernetes {}, which drops unknown fields in silence; upgrade it to 1.{OLDEST_MINOR} or later",
            text::capped(version, 40)
        )
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_version_that_is_known_to_be_older_is_refused() {
        for (version, is_refused) in [
            ("v1.24.17-eks-1", true),
            ("v1.9.0", true),
            ("v1.25.0+k3s1", false),
            ("v1.100.0", false),
            ("v0.0.0-master", false),
        ] {
            assert_eq!(super::complaint(version).is_some(), is_refused, "{version}");
        }
    }
}

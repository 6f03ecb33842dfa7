//! Issues an agent's credential, and tries it before it is stored.

use std::{fmt::Display, path::PathBuf, time::Duration};

use kube::config::{AuthInfo, Cluster, Kubeconfig};
use nexus_shared::{
    cluster::{Cause, Error, credential::Claims, kubeconfig},
    model::names,
};
use tokio::time::sleep;

use super::{
    Manifest, Names, Plan,
    credential::{self, Stored},
};
use crate::{
    connection::Connection,
    failure::{Doing, Failure, Outcome},
    fleet::Fleet,
    output,
};

/// The default of the agent's `--renew-token-after`.
const RENEWAL: Duration = Duration::from_hours(24);

#[derive(clap::Args)]
pub struct IssueArgs {
    /// The controller cluster's address as the shard's pods reach it [default: as before, else your kubeconfig's]
    #[arg(long, value_name = "URL", value_parser = credential::parse_url)]
    pub controller_url: Option<String>,
    /// The CA of that address, in PEM [default: as before, else your kubeconfig's]
    #[arg(long, value_name = "FILE")]
    pub controller_ca: Option<PathBuf>,
    /// How long a token lasts, and so how long the agent may be down; the server may grant less [default: 30d]
    #[arg(long, value_parser = credential::parse_lifetime, value_name = "DURATION")]
    token_lifetime: Option<Duration>,
    /// Do not try the credential first, for an address that only the shard can reach
    #[arg(long)]
    untried: bool,
    /// Move a shard here from another controller cluster: replace its agent's address, CA and token
    #[arg(long)]
    pub take_over: bool,
}

enum Trial {
    Works,
    /// It works in another cluster.
    Astray,
    Fails(String),
    /// It cannot be told from this machine.
    Unknown(String),
}

impl IssueArgs {
    /// Where the agent is to find the controller cluster, and whom to trust there.
    pub async fn route(&self, controller: &Connection, stored: &Stored) -> Outcome<Cluster> {
        let own = credential::route(&controller.cluster.config().await?);
        let ca = self.controller_ca.as_ref().map(|path| std::fs::read(path).map_err(|error| self.unusable_ca(&error)));
        let mut plan = Plan::default();
        let route = self.choose_route(&own, stored, ca.transpose()?.as_deref(), &mut plan);
        plan.perform(controller, None).await.and(route)
    }

    fn unusable_ca(&self, why: &dyn Display) -> Failure {
        let path = self.controller_ca.clone().unwrap_or_default();
        Failure::Error(format!("cannot use --controller-ca {}: {why}", path.display()))
    }

    /// `own` is the caller's route, and `ca` the content of `--controller-ca`.
    fn choose_route(&self, own: &Cluster, stored: &Stored, ca: Option<&[u8]>, plan: &mut Plan) -> Outcome<Cluster> {
        let before = stored.cluster().filter(|_| !self.take_over);
        let url = self.controller_url.as_ref().or(before.and_then(|it| it.server.as_ref()));
        // Trust goes with the address: the caller's own may be a gateway's.
        let mut route = match before.filter(|it| it.server.as_ref() == url && url != own.server.as_ref()) {
            Some(kept) => kept.clone(),
            None => Cluster { server: url.cloned().or(own.server.clone()), ..own.clone() },
        };
        let url = route.server.as_deref().unwrap_or_default();
        if credential::parse_url(url).is_err() {
            return Err(Failure::Error(
                "the agent sends no token without TLS; give the API server's https address with --controller-url"
                    .into(),
            ));
        }
        if self.controller_url.is_none() && route.server != own.server {
            plan.note(format!("keeping the controller URL {url}; pass --controller-url to change it"));
        }
        if credential::is_local(url) {
            plan.warn(format!(
                "a pod on the shard could not reach the controller cluster at {url}; pass --controller-url"
            ));
        }
        if let Some(found) = ca.map(kubeconfig::certificates) {
            if found.is_empty() {
                return Err(self.unusable_ca(&"it holds no BEGIN CERTIFICATE; decode it if it is base64 or DER"));
            }
            let server = route.server;
            route = Cluster {
                server,
                certificate_authority_data: Some(credential::authority(&found)),
                ..Cluster::default()
            };
        } else if kubeconfig::refuse_contradictions(&route, &AuthInfo::default()).is_err() {
            let why = "the agent's kubeconfig would have both a CA and another way to trust the server";
            return Err(Failure::Error(format!("{why}; give the CA alone with --controller-ca")));
        } else if route.insecure_skip_tls_verify == Some(true) {
            plan.warn("the agent will not verify the controller cluster's certificate; pass --controller-ca");
        }
        Ok(route)
    }

    /// The Secret, with a new token of the shard's service account.
    pub async fn token(&self, fleet: &Fleet, shard: &str, route: &Cluster, stored: &Stored) -> Outcome<Manifest> {
        let names = Names { namespace: &stored.host, shard };
        let lifetime = self.token_lifetime.or(stored.lifetime).unwrap_or(credential::DEFAULT_LIFETIME);
        let (account, seconds) = (names::shard_account(names.namespace, shard), lifetime.as_secs() as i64);
        let token = match fleet.connection.cluster.request_token(names::SYSTEM_NAMESPACE, &account, seconds).await {
            Err(Error::NotFound | Error::NotServed(_)) => {
                let fix = "apply the shard's member manifests here first, or use `kubectl nexus join`";
                return Err(Failure::not_so(format!("there is no service account {account}; {fix}")));
            }
            issued => issued.doing("issue a token")?,
        };
        if let Some(granted) = Claims::read(&token).filter(|granted| granted.lifetime() < seconds - 60) {
            output::warn(&granted.shortened(RENEWAL));
        }
        let text = credential::kubeconfig(route, Some(&token));
        self.approve(fleet, shard, &text, stored).await?;
        Ok(credential::secret(&fleet.connection.in_namespace(&stored.host), &text, Some(lifetime)).await?)
    }

    /// Fails for a kubeconfig that does not work, or that cannot be tried and would move an agent that works.
    pub async fn approve(&self, fleet: &Fleet, shard: &str, text: &str, stored: &Stored) -> Outcome {
        if self.untried {
            return Ok(());
        }
        let (controller, file) = (&fleet.connection, kubeconfig::parse(text, "the credential")?);
        let moved = stored.kubeconfig.clone().filter(|_| self.moves(stored, &file));
        let new = trial(controller, file).await?;
        let moves_what_works = match (&new, moved) {
            (Trial::Unknown(_), Some(old)) => {
                fleet.view.offline(shard, fleet.now()).is_none()
                    || matches!(trial(controller, old).await?, Trial::Works | Trial::Astray)
            }
            _ => false,
        };
        new.verdict(moves_what_works)?.iter().for_each(|warning| output::warn(warning));
        Ok(())
    }

    /// Whether the agent would call another address, or trust another CA.
    fn moves(&self, stored: &Stored, new: &Kubeconfig) -> bool {
        let [old, new] = [stored.cluster(), new.clusters.first().and_then(|it| it.cluster.as_ref())];
        old.and_then(|it| it.server.as_ref()) != new.and_then(|it| it.server.as_ref()) || self.controller_ca.is_some()
    }
}

impl Trial {
    /// `expected` is the UID of the fleet's namespace. With the pod's own identity, the request was made with none.
    fn of(answer: Result<String, Error>, expected: Option<&str>, is_the_pods: bool) -> Self {
        match answer {
            Ok(uid) if Some(&*uid) == expected => Self::Works,
            Ok(_) => Self::Astray,
            Err(error) if error.cause() == Some(Cause::Distrust) => Self::Fails(error.to_string()),
            Err(Error::Unauthorized | Error::Forbidden(_)) if is_the_pods => Self::Works,
            Err(error @ (Error::Unreachable(_) | Error::Unavailable(_) | Error::Config(_))) => {
                Self::Unknown(error.to_string())
            }
            Err(error) => Self::Fails(error.to_string()),
        }
    }

    /// Fails if the credential must not be stored. Otherwise it gives what to warn of.
    fn verdict(self, moves_what_works: bool) -> Outcome<Option<String>> {
        match self {
            Self::Works => Ok(None),
            Self::Astray => Err(does_not_work("it leads to another cluster")),
            Self::Fails(why) => Err(does_not_work(&why)),
            Self::Unknown(why) if moves_what_works => Err(Failure::not_so(format!(
                "the shard's credential works, and was kept, since the new one cannot be tried: {why}; correct the \
                 address, or pass --untried if only the shard can reach it"
            ))),
            Self::Unknown(why) => Ok(Some(format!("the credential could not be tried from here: {why}"))),
        }
    }
}

fn does_not_work(why: &str) -> Failure {
    Failure::not_so(format!(
        "the credential does not work, so it was not stored: {why}. A gateway such as Rancher's takes no \
         service-account token: give the API server's own address with --controller-url, and its CA with --controller-ca"
    ))
}

/// Makes the agent's first request.
async fn trial(controller: &Connection, mut file: Kubeconfig) -> Outcome<Trial> {
    // These give the pod's identity only in the pod. Without them, the address and its CA can still be tried.
    let users = file.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut());
    let mut is_the_pods = false;
    for user in users.filter(|it| it.exec.is_some() || it.token_file.is_some() || it.auth_provider.is_some()) {
        (*user, is_the_pods) = (Default::default(), true);
    }
    let (cluster, expected) = (controller.cluster.through(file), controller.namespace_uid().await?);
    let mut answer = cluster.identify(&controller.namespace).await;
    // A new binding takes a moment to count, and so does a new service account.
    for _ in 0..15 {
        if is_the_pods || !matches!(answer, Err(Error::Forbidden(_) | Error::Unauthorized)) {
            break;
        }
        sleep(Duration::from_millis(200)).await;
        answer = cluster.identify(&controller.namespace).await;
    }
    Ok(Trial::of(answer, expected.as_deref(), is_the_pods))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{args, assert_lines, assert_refusal};

    fn cluster(host: &str) -> Cluster {
        Cluster {
            server: Some(format!("https://{host}")),
            certificate_authority_data: Some(format!("ca-of-{host}")),
            ..Cluster::default()
        }
    }

    #[test]
    fn the_address_stays_until_another_is_asked_for_and_trust_goes_with_it() {
        for (flags, before, expected, said) in [
            ("", None, ["own", "own"], "!keeping"),
            ("", Some("inner"), ["inner", "inner"], "keeping the controller URL https://inner"),
            ("--take-over", Some("inner"), ["own", "own"], "!keeping"),
            ("--controller-url https://inner", Some("inner"), ["inner", "inner"], "!keeping"),
            ("--controller-url https://other", Some("inner"), ["other", "own"], "!keeping"),
            ("--controller-url https://localhost", None, ["localhost", "own"], "could not reach"),
        ] {
            let file = before.map(|it| kubeconfig::parse(&credential::kubeconfig(&cluster(it), None), "").unwrap());
            let (stored, mut plan) = (Stored { kubeconfig: file, ..Stored::none("nexus") }, Plan::default());
            let route = args::<IssueArgs>(flags).choose_route(&cluster("own"), &stored, None, &mut plan).unwrap();
            let [address, trust] = expected.map(cluster);
            assert_eq!(
                (route.server, route.certificate_authority_data),
                (address.server, trust.certificate_authority_data),
                "{flags}"
            );
            assert_lines(&plan.outline(), &[said], flags);
        }
    }

    #[test]
    fn a_route_that_the_agent_could_not_trust_is_refused() {
        let plain = Cluster { server: Some("http://own".into()), ..Cluster::default() };
        for (own, ca, refusal) in [
            (plain, None, "no token without TLS"),
            (Cluster { insecure_skip_tls_verify: Some(true), ..cluster("own") }, None, "both a CA and another way"),
            (cluster("own"), Some(&b"LS0tLS1CRUdJTg=="[..]), "holds no BEGIN CERTIFICATE"),
        ] {
            let route = args::<IssueArgs>("").choose_route(&own, &Stored::none("nexus"), ca, &mut Plan::default());
            assert_refusal(route, Some(refusal), refusal);
        }
    }

    #[test]
    fn a_credential_is_stored_unless_it_fails_or_would_replace_one_that_works_untried() {
        let away = || Err(Error::Unreachable("no route".into()));
        for (case, answer, is_the_pods, moves_what_works, refusal) in [
            ("works", Ok("ours".into()), false, true, None),
            ("elsewhere", Ok("other".into()), false, false, Some("leads to another cluster")),
            ("a token that is refused", Err(Error::Unauthorized), false, false, Some("does not work")),
            ("the pod's identity", Err(Error::Unauthorized), true, true, None),
            ("out of reach", away(), false, false, None),
            ("out of reach, and a move", away(), false, true, Some("works, and was kept")),
        ] {
            assert_refusal(Trial::of(answer, Some("ours"), is_the_pods).verdict(moves_what_works), refusal, case);
        }
    }

    #[test]
    fn another_address_or_another_ca_is_a_move() {
        let file = |host| kubeconfig::parse(&credential::kubeconfig(&cluster(host), None), "").unwrap();
        let stored = Stored { kubeconfig: Some(file("old")), ..Stored::none("nexus") };
        for (flags, host, expected) in [("", "old", false), ("", "new", true), ("--controller-ca ca.pem", "old", true)]
        {
            assert_eq!(args::<IssueArgs>(flags).moves(&stored, &file(host)), expected, "{flags} {host}");
        }
    }
}

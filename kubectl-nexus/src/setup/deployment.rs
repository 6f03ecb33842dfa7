//! Our Deployments: what is deployed now, and what of it the next apply keeps.

use k8s_openapi::api::rbac::v1::Subject;
use nexus_shared::{
    cluster::{self, Detail, Error},
    model::{
        Object, names,
        names::{GROUP, SYSTEM_NAMESPACE},
    },
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Keeper, Manifest, Names, Plan, Side, apply::Address};
use crate::{
    connection::Connection,
    failure::{Doing, Failure, Outcome},
};

pub(super) const FLEETS: &str = "NEXUS_NAMESPACE";

/// The Deployment that serves a fleet, which may be named after another.
pub struct Deployed {
    /// `Null` if there is none.
    spec: Value,
    pub side: Side,
    /// The tool that keeps it.
    pub keeper: Option<Keeper>,
    /// The fleet that it is named after, as are its service account and its credential.
    pub host: String,
}

impl Connection {
    /// The fleet's RoleBinding for the agent or the coordinator says whose pods serve the fleet.
    pub async fn host(&self, side: Side) -> Outcome<String> {
        let component = side.component();
        let name = format!("nexus-{component}");
        let binding = match self.cluster.get(&self.collection("RoleBinding"), &name, Detail::Whole).await {
            Err(Error::Forbidden(_)) => None,
            found => found.doing(format_args!("read rolebinding/{name}"))?,
        };
        let subjects: Vec<Subject> = binding.and_then(|it| it.content.parse("subjects").ok()).unwrap_or_default();
        let ours = subjects.iter().filter(|it| it.namespace.as_deref() == Some(SYSTEM_NAMESPACE));
        let mut hosts =
            ours.filter_map(|it| names::parse_namespace(it.name.strip_suffix(component)?.strip_suffix('-')?).ok());
        Ok(hosts.next().unwrap_or_else(|| self.namespace.clone()))
    }
}

impl Deployed {
    pub fn new(side: Side, host: &str, found: Option<&Object>) -> Self {
        let spec = found.and_then(|found| found.spec().ok()).unwrap_or_default();
        Self { spec, side, keeper: found.and_then(|found| Keeper::of(&found.meta)), host: host.into() }
    }

    /// A failed read must not pass for "no settings".
    pub async fn read(connection: &Connection, side: Side) -> Outcome<Self> {
        Self::of_host(connection, side, &connection.host(side).await?).await
    }

    pub async fn of_host(connection: &Connection, side: Side, host: &str) -> Outcome<Self> {
        let (deployments, name) = Self::new(side, host, None).address();
        let found = match connection.cluster.get(&deployments, &name, Detail::Whole).await {
            // A viewer, who cannot change it either.
            Err(Error::Forbidden(_)) => None,
            found => found.doing(format_args!("read deployment/{name}"))?,
        };
        Ok(Self::new(side, host, found.as_ref()))
    }

    pub(super) fn address(&self) -> Address {
        (cluster::resource("Deployment").within(SYSTEM_NAMESPACE), self.name())
    }

    pub fn name(&self) -> String {
        self.names("").system_name(self.side.component())
    }

    /// Before it is changed. `also` adds to the advice.
    pub fn heed_keeper(&self, also: &str, plan: &mut Plan) -> Outcome {
        self.keeper.iter().try_for_each(|keeper| plan.heed(keeper, &format!("Deployment {}", self.name()), also))
    }

    /// Those that it serves.
    pub fn fleets(&self) -> Vec<String> {
        self.variable(FLEETS).and_then(|list| names::parse_fleets(&list).ok()).unwrap_or_default()
    }

    pub fn names<'a>(&'a self, shard: &'a str) -> Names<'a> {
        Names { namespace: &self.host, shard }
    }

    pub fn exists(&self) -> bool {
        !self.spec.is_null()
    }

    pub fn container(&self) -> &Value {
        &self.spec["template"]["spec"]["containers"][0]
    }

    /// The server leaves out an empty value.
    pub fn variable(&self, name: &str) -> Option<String> {
        let found = self.container()["env"].as_array()?.iter().find(|variable| variable["name"] == name)?;
        found["valueFrom"].is_null().then(|| found["value"].as_str().unwrap_or_default().into())
    }
}

impl Connection {
    /// For a namespace in which nothing of a fleet was listed. Only an installed coordinator shows that it is a new one.
    pub async fn refuse_if_not_installed(&self) -> Outcome {
        let (place, fix) = (&self.place, "choose the fleet with -n or --context");
        Err(Failure::not_so(match self.namespace_uid().await {
            Ok(None) => format!("there is no {place}; {fix}"),
            _ if Deployed::read(self, Side::Controller).await?.exists() => return Ok(()),
            _ => format!("found no fleet in {place}; {fix}, or run `{}`", self.aimed("kubectl nexus install")),
        }))
    }
}

impl Manifest {
    fn container(&mut self) -> Option<&mut Value> {
        self.0.pointer_mut("/spec/template/spec/containers/0")
    }

    /// Makes a Deployment the next version of the one that is there.
    pub fn carry_on(&mut self, deployed: &Deployed, image: &str, fleets: &[String]) {
        self.set_selector(deployed);
        self.set_image(image);
        self.set_resources(deployed);
        self.set_variable(FLEETS, &fleets.join(","));
    }

    fn set_image(&mut self, image: &str) {
        self.container().into_iter().for_each(|container| container["image"] = json!(image));
    }

    /// Requests and limits that someone has sized stay. Only our bare requests get our limit, which is above them.
    fn set_resources(&mut self, deployed: &Deployed) {
        let (Some(container), sized) = (self.container(), &deployed.container()["resources"]) else { return };
        if deployed.exists() && *sized != json!({"requests": container["resources"]["requests"]}) {
            container["resources"] = sized.clone();
        }
    }

    pub fn set_variable(&mut self, name: &str, value: &str) {
        let variables = self.container().and_then(|container| container["env"].as_array_mut()).into_iter().flatten();
        variables.filter(|variable| variable["name"] == name).for_each(|variable| variable["value"] = json!(value));
    }

    /// A selector cannot be changed, so a Deployment keeps its own. A new one does without `instance`, whose usual
    /// value is the name of Nexus' own release.
    fn set_selector(&mut self, deployed: &Deployed) {
        let Some(Value::Object(labels)) = self.0.pointer_mut("/spec/selector/matchLabels") else { return };
        let fleet = labels.remove("app.kubernetes.io/instance");
        labels.extend(fleet.map(|fleet| (format!("{GROUP}/fleet"), fleet)));
        if let Some(kept) = deployed.spec["selector"]["matchLabels"].as_object() {
            labels.clone_from(kept);
        }
        self.0["spec"]["template"]["metadata"]["labels"] = labels.clone().into();
    }
}

impl Deployed {
    /// The image that was asked for; else its own, if someone chose that; else this release's.
    pub fn next_image(&self, asked: Option<&str>, plan: &mut Plan) -> String {
        #[derive(Default, Deserialize)]
        struct Release {
            image: String,
        }
        if let Some(asked) = asked {
            return asked.into();
        }
        let release: Release =
            serde_saphyr::from_str(include_str!("../../../manifests/release.yaml")).unwrap_or_default();
        match self.container()["image"].as_str() {
            Some(image) if !image.starts_with(&format!("{}:", release.image)) => {
                plan.note(format!("keeping the image {image}; pass --image to change it"));
                image.into()
            }
            _ => {
                if release.image.starts_with("example.com/") {
                    plan.warn("no image is published yet; build one and pass --image, or the pod cannot start");
                }
                format!("{}:v{}", release.image, env!("CARGO_PKG_VERSION"))
            }
        }
    }

    /// One that serves `fleets`, of which the first is its host. `metadata` may mark it as some tool's.
    #[cfg(test)]
    pub fn serving(side: Side, fleets: &str, metadata: &Value) -> Self {
        let variables = [(FLEETS, fleets), ("NEXUS_SHARD", "eu"), ("NEXUS_OWNER", names::DEFAULT_OWNER)];
        let env = variables.map(|(name, value)| json!({"name": name, "value": value}));
        let spec = json!({"template": {"spec": {"containers": [{"image": "own:1", "env": env}]}}});
        let object = crate::fixtures::object(&json!({"metadata": metadata, "spec": spec}));
        Self::new(side, fleets.split(',').next().unwrap(), Some(&object))
    }
}

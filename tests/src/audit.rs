//! What clients asked an API server, read from its audit log.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::ops::Deref;
use std::path::PathBuf;

use serde::Deserialize;

/// Arrival is logged before a request is served, so whatever had an effect or an answer is already in the file.
pub(crate) const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - {level: None, users: ['system:apiserver']}
  - {level: Metadata}
";

pub struct AuditLog {
    path: PathBuf,
}

/// A moment in an [`AuditLog`]. The default is its beginning.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark(u64);

impl AuditLog {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path }
    }

    pub fn mark(&self) -> Mark {
        Mark(self.path.metadata().expect("find the audit log").len())
    }

    /// The requests that arrived after `mark`, once each, in order.
    pub fn since(&self, mark: Mark) -> Requests {
        let mut file = File::open(&self.path).expect("open the audit log");
        file.seek(SeekFrom::Start(mark.0)).expect("seek in the audit log");
        // The first and the last line may be partial.
        let lines = BufReader::new(file).split(b'\n').map(|line| line.expect("read the audit log"));
        let events = lines.filter_map(|line| serde_json::from_slice::<Event>(&line).ok());

        let (mut requests, mut positions) = (Vec::new(), HashMap::new());
        for event in events {
            if let Some(&position) = positions.get(&event.id) {
                requests[position] = event.into();
            } else if event.is_first() {
                positions.insert(event.id.clone(), requests.len());
                requests.push(event.into());
            }
        }
        Requests(requests)
    }
}

/// One request. A field that does not apply is empty.
#[derive(Clone)]
pub struct Request {
    pub user: String,
    pub user_agent: String,
    /// As RBAC names it: `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    pub namespace: String,
    /// The plural, as in `secrets`.
    pub resource: String,
    pub subresource: String,
    pub name: String,
    pub uri: String,
    pub dry_run: bool,
    /// Missing until the answer is logged, which may be just after the client has it.
    pub code: Option<u16>,
}

impl Request {
    /// Whether it tried to change something. A dry run does not.
    pub fn is_write(&self) -> bool {
        !self.dry_run && !self.resource.is_empty() && !matches!(&*self.verb, "get" | "list" | "watch")
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, user_agent, verb, uri, code, .. } = self;
        write!(f, "{verb} {uri} by {user} ({user_agent}): {code:?}")
    }
}

/// A list of requests that each method narrows.
#[derive(Clone, Debug)]
pub struct Requests(Vec<Request>);

impl Requests {
    pub fn filter(mut self, keep: impl FnMut(&Request) -> bool) -> Self {
        self.0.retain(keep);
        self
    }

    pub fn user(self, user: &str) -> Self {
        self.filter(|request| request.user == user)
    }

    pub fn user_agent(self, prefix: &str) -> Self {
        self.filter(|request| request.user_agent.starts_with(prefix))
    }

    pub fn namespace(self, namespace: &str) -> Self {
        self.filter(|request| request.namespace == namespace)
    }

    pub fn verb(self, verb: &str) -> Self {
        self.filter(|request| request.verb == verb)
    }

    pub fn resource(self, plural: &str) -> Self {
        self.filter(|request| request.resource == plural)
    }

    pub fn except_resource(self, plural: &str) -> Self {
        self.filter(|request| request.resource != plural)
    }

    pub fn name(self, name: &str) -> Self {
        self.filter(|request| request.name == name)
    }

    pub fn writes(self) -> Self {
        self.filter(Request::is_write)
    }
}

impl Deref for Requests {
    type Target = [Request];

    fn deref(&self) -> &[Request] {
        &self.0
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    #[serde(rename = "auditID")]
    id: String,
    stage: String,
    #[serde(rename = "requestURI")]
    uri: String,
    verb: String,
    user: User,
    #[serde(default)]
    user_agent: String,
    #[serde(default)]
    object_ref: ObjectRef,
    response_status: Option<ResponseStatus>,
}

#[derive(Deserialize)]
struct User {
    #[serde(default)]
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectRef {
    namespace: String,
    resource: String,
    subresource: String,
    name: String,
}

#[derive(Deserialize)]
struct ResponseStatus {
    code: Option<u16>,
}

impl Event {
    /// A request that fails authentication has no arrival logged.
    fn is_first(&self) -> bool {
        self.stage == "RequestReceived" || self.user.username.is_empty()
    }
}

impl From<Event> for Request {
    fn from(event: Event) -> Self {
        let ObjectRef { namespace, resource, subresource, name } = event.object_ref;
        Self {
            user: event.user.username,
            user_agent: event.user_agent,
            verb: event.verb,
            namespace,
            resource,
            subresource,
            name,
            dry_run: event.uri.split(['?', '&']).any(|parameter| parameter == "dryRun=All"),
            uri: event.uri,
            code: event.response_status.and_then(|status| status.code),
        }
    }
}

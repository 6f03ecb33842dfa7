//! A request that is ready to be sent. kube forms it: it keeps a name to one path segment, and encodes the query.

use http::{HeaderValue, Method, header};
use kube::core::request;

use super::{Collection, Error, transport::Lane};

type Message = http::Request<Vec<u8>>;
/// A method and a path. A list and a watch of one collection have the same.
pub(crate) type Subject = (Method, String);

#[derive(Clone)]
pub(crate) struct Request {
    pub message: Message,
    /// Of the resource that it is about, if any.
    pub plural: String,
    pub lane: Lane,
}

fn malformed(error: impl std::fmt::Display) -> Error {
    Error::Rejected(format!("cannot form the request: {error}").into())
}

impl Collection {
    pub(crate) fn request(
        &self,
        form: impl FnOnce(request::Request) -> Result<Message, request::Error>,
    ) -> Result<Request, Error> {
        let message = form(request::Request::new(self.path(None))).map_err(malformed)?;
        Request { message, plural: self.resource.plural.clone(), lane: Lane::Prompt }.with_query("")
    }
}

impl Request {
    /// For a path that has no place in a [`Collection`].
    pub fn to(path: &str, post: Option<&serde_json::Value>) -> Result<Self, Error> {
        let message = match post {
            Some(body) => {
                http::Request::post(path).header(header::CONTENT_TYPE, "application/json").body(body.to_string().into())
            }
            None => http::Request::get(path).body(Vec::new()),
        };
        Ok(Self { message: message.map_err(malformed)?, plural: String::new(), lane: Lane::Prompt })
    }

    pub fn in_bulk(self) -> Self {
        Self { lane: Lane::Bulk, ..self }
    }

    /// Adds parameters that kube has no field for, and drops the empty one that its queries start with.
    pub fn with_query(mut self, more: &str) -> Result<Self, Error> {
        let uri = format!("{}{more}", self.message.uri()).replacen("?&", "?", 1);
        *self.message.uri_mut() = uri.parse().map_err(malformed)?;
        Ok(self)
    }

    pub fn set_content_type(&mut self, name: &'static str) {
        self.message.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(name));
    }

    pub fn set_accept(&mut self, name: &'static str) {
        self.message.headers_mut().insert(header::ACCEPT, HeaderValue::from_static(name));
    }

    pub fn is_read(&self) -> bool {
        self.message.method() == Method::GET
    }

    pub fn subject(&self) -> Subject {
        (self.message.method().clone(), self.message.uri().path().into())
    }

    pub fn size(&self) -> usize {
        self.message.body().len()
    }
}

#[cfg(test)]
mod tests {
    use crate::{Filter, Resource};

    #[test]
    fn names_and_selectors_cannot_change_what_is_asked() {
        let secrets = Resource::regular("v1", "Secret").within("a/b");
        let get = |name| secrets.request(|api| api.get(name, &Default::default()));
        assert_eq!(get("c?watch=1#").unwrap().message.uri(), "/api/v1/namespaces/a%2Fb/secrets/c%3Fwatch=1%23");
        assert!(["", "..", "../c", "%2e%2e"].into_iter().all(|name| get(name).is_err()));
        let list = secrets.request(|api| api.list(&Filter::Labelled("a=b&watch=1".into()).params())).unwrap();
        assert_eq!(list.message.uri().query(), Some("labelSelector=a%3Db%26watch%3D1"));
    }
}

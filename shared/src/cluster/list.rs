//! Paged lists, decoded one item at a time as the bytes arrive.
//!
//! Even a metadata-only page can be tens of megabytes, since last-applied repeats each Secret.

use serde::Deserialize;

use super::{Cluster, Collection, Detail, Error, connection::Request, resource::encoded};
use crate::object::{Object, Version};

/// With an older etcd, the first page is decoded from storage, and later ones can come from the server's cache.
const FIRST_PAGE: usize = 100;
const PAGE: usize = 1000;

#[derive(Deserialize)]
struct Envelope {
    metadata: Position,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    resource_version: Version,
    #[serde(default)]
    r#continue: String,
}

/// Narrows a list or a watch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Filter {
    #[default]
    All,
    Named(String),
    Labelled(String),
}

impl Filter {
    pub(super) fn query(&self) -> String {
        match self {
            Self::All => String::new(),
            Self::Named(name) => format!("&fieldSelector=metadata.name%3D{}", encoded(name)),
            Self::Labelled(selector) => format!("&labelSelector={}", encoded(selector)),
        }
    }
}

impl Cluster {
    /// The whole collection, each object as `keep` cuts it down, and the version to watch from. Never a part of it.
    pub async fn list<T>(
        &self,
        collection: &Collection,
        filter: &Filter,
        detail: Detail,
        keep: impl Fn(Object) -> T,
    ) -> Result<(Vec<T>, Version), Error> {
        let (mut items, mut token) = (Vec::new(), String::new());
        loop {
            let page =
                if token.is_empty() { FIRST_PAGE.to_string() } else { format!("{PAGE}&continue={}", encoded(&token)) };
            let path = format!("{}?limit={page}{}", collection.path(None), filter.query());
            let mut body = self.send(Request::get(path).accept(detail.accept(true)).about(collection)).await?;
            let mut splitter = Splitter::default();
            while let Some(chunk) = self.within(self.timeout(), self.chunk(&mut body)).await? {
                splitter.feed(chunk.as_ref(), |item| {
                    items.push(keep(serde_json::from_slice(item).map_err(|error| Error::undecodable(&error))?));
                    Ok(())
                })?;
                tokio::task::yield_now().await;
            }
            let envelope: Envelope =
                serde_json::from_slice(&splitter.envelope).map_err(|error| Error::undecodable(&error))?;
            token = envelope.metadata.r#continue;
            if token.is_empty() {
                return Ok((items, envelope.metadata.resource_version));
            }
        }
    }
}

/// Cuts the objects out of the one array in a list, and keeps the rest. serde_json has no push parser.
#[derive(Default)]
struct Splitter {
    /// The list without its items.
    envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    in_items: bool,
    in_string: bool,
    escaped: bool,
}

impl Splitter {
    fn feed(&mut self, bytes: &[u8], mut emit: impl FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        let mut item_start = 0;
        for (index, &byte) in bytes.iter().enumerate() {
            let before = self.depth;
            if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
            } else {
                match byte {
                    b'"' => self.in_string = true,
                    b'{' | b'[' => self.depth += 1,
                    b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                    _ => {}
                }
            }
            match (self.in_items, before, self.depth) {
                (true, 2, 3) => item_start = index,
                (true, 3, 2) => {
                    self.item.extend_from_slice(&bytes[item_start..=index]);
                    emit(&self.item)?;
                    self.item.clear();
                }
                (true, 2.., 2..) => {}
                _ => {
                    self.in_items = (before, self.depth, byte) == (1, 2, b'[');
                    self.envelope.push(byte);
                }
            }
        }
        if self.in_items && self.depth > 2 {
            self.item.extend_from_slice(&bytes[item_start..]);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_out_whole_wherever_the_bytes_are_cut() {
        let items = [r#"{"a":"}\"]\\","b":[{},[1]]}"#, "{}", r#"{"c":{"d":"é"}}"#];
        let list = format!(r#"{{"kind":"[","items":[{}],"metadata":{{"resourceVersion":"7"}}}}"#, items.join(", "));
        for size in 1..list.len() {
            let (mut splitter, mut found) = (Splitter::default(), Vec::new());
            for chunk in list.as_bytes().chunks(size) {
                let emit = |item: &[u8]| {
                    found.push(String::from_utf8(item.into()).unwrap());
                    Ok(())
                };
                splitter.feed(chunk, emit).unwrap();
            }
            assert_eq!(found, items);
            assert_eq!(splitter.envelope, br#"{"kind":"[","items":[],"metadata":{"resourceVersion":"7"}}"#);
        }
    }
}

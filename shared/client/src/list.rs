//! Paged lists, decoded one item at a time as the bytes arrive.
//!
//! Even a metadata-only page can be tens of megabytes, since last-applied repeats each Secret.

use std::time::{Duration, Instant};

use kube::api::{ListParams, ObjectList, ObjectMeta, PartialObjectMeta};
use serde::Deserialize;

use super::{Cluster, Collection, Detail, Error, error::decode};
use crate::{Object, Version};

/// Small, since neither the size of the objects nor the speed of the link is known yet.
pub(crate) const FIRST_PAGE: usize = 10;
const PAGE: usize = 1000;
/// What a page should take. An API server cuts off an answer after a minute, however well it is flowing.
const PAGE_TIME: Duration = Duration::from_secs(15);

#[derive(Deserialize)]
struct Envelope {
    metadata: Position,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Position {
    pub resource_version: Version,
    #[serde(default)]
    pub r#continue: String,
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
    pub(crate) fn params(&self) -> ListParams {
        match self {
            Self::All => ListParams::default(),
            Self::Named(name) => ListParams::default().fields(&format!("metadata.name={name}")),
            Self::Labelled(selector) => ListParams::default().labels(selector),
        }
    }
}

impl Cluster {
    /// All the metadata of one object, for a caller that may list its kind but not get it.
    pub async fn find(&self, collection: &Collection, name: &str) -> Result<Option<ObjectMeta>, Error> {
        let request = collection.request(|api| api.list_metadata(&Filter::Named(name.into()).params()))?;
        Ok(self.json::<ObjectList<PartialObjectMeta>>(request).await?.items.pop().map(|item| item.metadata))
    }

    /// The whole collection, each object as `keep` cuts it down, and the version to watch from. Never a part of it.
    pub async fn list<T>(
        &self,
        collection: &Collection,
        filter: &Filter,
        detail: Detail,
        keep: impl Fn(Object) -> T,
    ) -> Result<(Vec<T>, Version), Error> {
        let (mut items, mut token) = (Vec::new(), String::new());
        let (mut limit, mut most) = (FIRST_PAGE, PAGE);
        loop {
            let (had, started) = (items.len(), Instant::now());
            match self.page(collection, filter, detail, (limit, &token), |object| items.push(keep(object))).await {
                Ok(end) if end.r#continue.is_empty() => return Ok((items, end.resource_version)),
                Ok(end) => {
                    token = end.r#continue;
                    most = (most + most.div_ceil(4)).min(PAGE);
                    limit = ((limit as f64 * PAGE_TIME.div_duration_f64(started.elapsed())) as usize).clamp(1, most);
                }
                // Cut off on its way: ask for it again, in pieces well below what got through.
                Err(_) if items.len() > had && limit > 1 => {
                    most = (items.len() - had).min(limit).div_ceil(4);
                    limit = most;
                    items.truncate(had);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Up to `limit` objects, from where `token` says. Without a token it is a quorum read.
    pub(crate) async fn page(
        &self,
        collection: &Collection,
        filter: &Filter,
        detail: Detail,
        (limit, token): (usize, &str),
        mut each: impl FnMut(Object),
    ) -> Result<Position, Error> {
        let params = filter.params().limit(limit.try_into().unwrap_or(u32::MAX)).continue_token(token);
        let request = collection.request(|api| match detail {
            Detail::Whole => api.list(&params),
            Detail::Metadata => api.list_metadata(&params),
        });
        let (mut body, mut splitter) = (self.send(request?.in_bulk()).await?, Splitter::default());
        while let Some(chunk) = self.chunk(&mut body, self.0.timeout).await? {
            splitter.feed(chunk.as_ref(), |item| decode(item).map(&mut each))?;
            tokio::task::yield_now().await;
        }
        Ok(decode::<Envelope>(&splitter.envelope)?.metadata)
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

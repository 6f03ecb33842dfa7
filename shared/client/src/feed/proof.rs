//! Never deletes on doubt: proves that a watch has delivered all that had happened.
//!
//! A quiet watch proves nothing, since the server's watch cache can lag etcd. A list that names no version is a quorum
//! read, so the watch has caught up once it has reached that list's version, or shows the same objects.

use std::time::Duration;

use tokio::{sync::watch, time::timeout};

use crate::{Collection, Detail, Error, Object, Target, Version};

/// Bookmarks only advance in a quiet collection if etcd sends progress notifications. After this long we do without.
const BOOKMARK_PATIENCE: Duration = Duration::from_secs(5);
/// A bookmark takes seconds, so a collection of up to this many objects is listed at once, if that is quick.
const FEW: usize = 500;
const QUICK: Duration = Duration::from_secs(2);
/// A watch that is behind and stands still for this long gives way to a list. A dead connection shows sooner.
const LAG_PATIENCE: Duration = Duration::from_secs(15);

/// What has been delivered: the collection as it was at `version`, when it had `count` objects.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct View {
    pub version: Version,
    pub count: usize,
}

/// The answer to a quorum read.
struct Truth {
    as_of: Version,
    /// The version of each object, if all were read.
    objects: Option<Vec<Version>>,
}

impl Truth {
    /// Objects that are no newer than the view are in it, unchanged. If it has no more than those, none was deleted.
    fn is_shown_by(&self, view: View) -> bool {
        let same = |all: &Vec<Version>| all.len() == view.count && all.iter().all(|object| *object <= view.version);
        view.version >= self.as_of || self.objects.as_ref().is_some_and(same)
    }

    /// Waits for as long as the view keeps moving.
    async fn is_reached(&self, view: &mut watch::Receiver<View>, patience: Duration) -> bool {
        while !self.is_shown_by(*view.borrow_and_update()) {
            if !matches!(timeout(patience, view.changed()).await, Ok(Ok(()))) {
                return false;
            }
        }
        true
    }
}

/// `false` if only a new list can bring the view up to date. `ask_for_bookmarks` is called before any wait.
pub(super) async fn catches_up(
    Target { cluster, filter, .. }: &Target<impl Sized>,
    collection: &Collection,
    mut view: watch::Receiver<View>,
    ask_for_bookmarks: impl FnOnce(),
) -> Result<bool, Error> {
    let (before, mut objects) = (*view.borrow(), Vec::new());
    let version_of = |object: Object| object.meta.resource_version;
    let list = async || {
        let (objects, as_of) = cluster.list(collection, filter, Detail::Metadata, version_of).await?;
        Ok::<_, Error>(Truth { as_of, objects: Some(objects) })
    };
    let first = async {
        let page =
            cluster.page(collection, filter, Detail::Metadata, (1, ""), |it| objects.push(version_of(it))).await?;
        Ok::<_, Error>(Truth { as_of: page.resource_version, objects: page.r#continue.is_empty().then_some(objects) })
    };
    // Even metadata can be large, and the link slow.
    let quick = if before.count <= FEW { timeout(QUICK, list()).await.ok() } else { None };
    let mut truth = match quick {
        Some(listed) => listed?,
        None => first.await?,
    };
    // The server was restored, so versions from before and after do not compare.
    if truth.as_of < before.version {
        return Ok(false);
    }
    if truth.is_shown_by(*view.borrow()) {
        return Ok(true);
    }
    ask_for_bookmarks();
    if truth.objects.is_none() {
        if truth.is_reached(&mut view, BOOKMARK_PATIENCE).await {
            return Ok(true);
        }
        truth = list().await?;
    }
    Ok(truth.is_reached(&mut view, LAG_PATIENCE).await)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_is_proved_by_its_version_or_by_having_the_same_objects() {
        let view = View { version: Version(10), count: 2 };
        for (case, as_of, objects, proved) in [
            ("a bookmark reached the read", 10, None, true),
            ("nothing is known but a later version", 11, None, false),
            ("unchanged", 20, Some(vec![3, 10]), true),
            ("edited, or one replaced by another", 20, Some(vec![3, 11]), false),
            ("deleted", 20, Some(vec![3]), false),
            ("created", 20, Some(vec![3, 10, 11]), false),
        ] {
            let objects = objects.map(|all| all.into_iter().map(Version).collect());
            assert_eq!(Truth { as_of: Version(as_of), objects }.is_shown_by(view), proved, "{case}");
        }
    }
}

//! Today's programs take over what earlier releases left in both clusters.

mod digests;
mod format_1;
mod format_2;
mod outdated;
mod release;
mod stored;

use serde_json::Value;

use self::stored::Stored;
use crate::sync::scene::{Moment, Scene, assert_none};

/// What an upgrade must leave as it is. The marks may gain `of` and `source`.
fn lasting(copy: &Value) -> Value {
    let (mut copy, mut marks) = (copy.clone(), stored::json_in(copy, "marks"));
    marks.as_object_mut().unwrap().retain(|field, _| field != "of" && field != "source");
    copy["metadata"]["annotations"][stored::ours("marks")] = marks;
    copy["metadata"].as_object_mut().unwrap().retain(|field, _| field != "resourceVersion" && field != "managedFields");
    if let Some(owners) = copy.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut) {
        owners.sort_by_key(Value::to_string);
    }
    copy
}

/// Each copy is the same object with the same content, and at most its marks were written, once.
#[track_caller]
fn assert_untouched(scene: &Scene, since: Moment, [before, after]: [&Stored; 2]) {
    assert_eq!(Vec::from_iter(after.copies().map(lasting)), Vec::from_iter(before.copies().map(lasting)));
    for name in before.copies().map(stored::name) {
        let writes = || scene.on_shard(since).writes().name(name).filter(|request| !request.dry_run);
        assert_none(&writes().filter(|request| request.verb != "patch"));
        assert!(writes().filter(|request| request.code == Some(200)).len() <= 1, "{name} was written twice");
    }
}

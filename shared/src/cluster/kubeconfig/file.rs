//! One kubeconfig file. kube's own reader refuses entries that kubectl accepts, and panics on cut-off UTF-16.

use std::path::{MAIN_SEPARATOR, Path};

use kube::config::{Kubeconfig, KubeconfigError};
use serde_json::{Map, Value};

use super::{Error, invalid};

pub fn read(path: &Path) -> Result<Kubeconfig, Error> {
    let shown = path.display();
    let bytes = std::fs::read(path)
        .map_err(|error| invalid(format!("cannot read kubeconfig {shown}: {error}; check the path")))?;
    let text = decode(&bytes)
        .ok_or_else(|| invalid(format!("kubeconfig {shown} is not valid UTF-8 or UTF-16; save it again as UTF-8")))?;
    let mut file = Kubeconfig::from_yaml(&text).or_else(|error| completed(&text).ok_or(error)).map_err(|error| {
        invalid(match error {
            // The parser's own message quotes the lines around the fault, tokens included.
            KubeconfigError::Parse(error) => {
                let line = error.location().map(|place| format!(" at line {}", place.line())).unwrap_or_default();
                format!("{shown} is not a valid kubeconfig{line}; correct or remove the entry there")
            }
            other => format!("cannot use kubeconfig {shown}: {other}"),
        })
    })?;
    file.kind = None;
    file.api_version = None;
    file.current_context.take_if(|name| name.is_empty());
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    anchor(&mut file, path.parent().unwrap_or(&path));
    Ok(file)
}

fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (pairs, []) => char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok(),
        _ => None,
    };
    match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => str::from_utf8(rest).ok().map(Into::into),
    }
}

/// Reads it as Go does, where `null` means absent and an absent name is empty.
fn completed(text: &str) -> Option<Kubeconfig> {
    let mut merged = Kubeconfig::default();
    for mut document in serde_saphyr::from_multiple::<Value>(text).ok()? {
        complete("", &mut document);
        merged = merged.merge(serde_json::from_value(document).ok()?).ok()?;
    }
    Some(merged)
}

/// `field` holds the value, or the list that it is in.
fn complete(field: &str, value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(|item| complete(field, item));
        }
        // An extension's content is passed to credential plugins as it is.
        Value::Object(fields) if field != "extension" => complete_fields(field, fields),
        _ => {}
    }
}

fn complete_fields(field: &str, fields: &mut Map<String, Value>) {
    fields.retain(|name, value| !(value.is_null() || name == "interactiveMode" && value == ""));
    fields.iter_mut().for_each(|(name, value)| complete(name, value));
    let required: &[&str] = match field {
        "clusters" | "users" | "contexts" | "auth-provider" => &["name"],
        "extensions" => &["name", "extension"],
        "context" => &["cluster"],
        _ => &[],
    };
    for name in required {
        fields.entry(*name).or_insert_with(|| "".into());
    }
}

/// Paths in the file are relative to its folder, and must stay right whatever the working directory.
fn anchor(file: &mut Kubeconfig, folder: &Path) {
    let clusters = file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut());
    let mut paths: Vec<_> = clusters.filter_map(|cluster| cluster.certificate_authority.as_mut()).collect();
    for user in file.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        paths.extend([&mut user.client_certificate, &mut user.client_key, &mut user.token_file].into_iter().flatten());
        // A bare name is looked up in `PATH`.
        let command = user.exec.as_mut().and_then(|exec| exec.command.as_mut());
        paths.extend(command.filter(|command| command.contains(MAIN_SEPARATOR)));
    }
    for path in paths.into_iter().filter(|path| !path.trim().is_empty()) {
        *path = folder.join(&path).to_string_lossy().into_owned();
    }
}

//! One kubeconfig file. kube's own reader refuses entries that kubectl accepts, and panics on cut-off UTF-16.

use std::path::{MAIN_SEPARATOR, Path};

use encoding_rs::UTF_8;
use kube::config::Kubeconfig;

use super::{Error, invalid, syntax::Document};

/// UTF-8, or what a byte order mark says. `None` if the bytes are not that.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into())
}

/// The text of the file, and what it says.
pub fn read(path: &Path) -> Result<(String, Kubeconfig), Error> {
    let shown = path.display();
    let bytes = std::fs::read(path)
        .map_err(|error| invalid(format!("cannot read kubeconfig {shown}: {error}; check the path")))?;
    let text = decode(&bytes)
        .ok_or_else(|| invalid(format!("kubeconfig {shown} is not valid UTF-8 or UTF-16; save it again as UTF-8")))?;
    let mut file = parse(&text, &shown.to_string())?;
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    anchor(&mut file, path.parent().unwrap_or(&path));
    Ok((text, file))
}

/// `name` stands for it in errors.
pub fn parse(text: &str, name: &str) -> Result<Kubeconfig, Error> {
    // The parser's own message quotes the lines around the fault, tokens included.
    let documents: Vec<Document> = serde_saphyr::from_multiple(text).map_err(|error| {
        let line = error.location().map(|place| format!(" at line {}", place.line())).unwrap_or_default();
        invalid(format!("{name} is not a valid kubeconfig{line}; correct or remove the entry there"))
    })?;
    let file = documents.into_iter().try_fold(Kubeconfig::default(), |merged, next| merged.merge(next.0));
    let mut file = file.map_err(|error| invalid(format!("cannot use kubeconfig {name}: {error}")))?;
    (file.kind, file.api_version) = (None, None);
    file.current_context.take_if(|name| name.is_empty());
    Ok(file)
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

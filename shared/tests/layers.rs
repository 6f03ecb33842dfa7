//! Imports run one way, so that any folder can be read knowing only those before it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

const CRATE: [&str; 9] = ["model", "desired", "api", "catalog", "resolve", "ownership", "sync", "fleet", "cluster"];
const SYNC: [&str; 9] = ["step", "decide", "consumers", "cache", "memory", "patch", "facts", "report", "planner"];

/// The files below `path`, each with the path of its module and its text without comments and tests.
fn modules(path: &Path, module: &[String]) -> Vec<(Vec<String>, String)> {
    let mut found = Vec::new();
    for path in fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let inner = [module, &[name.to_owned()]].concat();
        if path.is_dir() {
            found.extend(modules(&path, &inner));
        } else if name != "tests" {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("mod tests {").next().unwrap().lines().filter(|line| !line.trim().starts_with("//"));
            found.push((if name == "mod" { module.to_vec() } else { inner }, code.collect()));
        }
    }
    found
}

/// Spells out each path of a tree such as `a::{b, c::d}`, and returns what follows it.
fn expand<'a>(mut text: &'a str, mut path: Vec<String>, paths: &mut Vec<Vec<String>>) -> &'a str {
    loop {
        text = text.trim_start();
        if text.starts_with('{') {
            while !text.starts_with('}') {
                let member = text[1..].trim_start();
                text = if member.starts_with('}') { member } else { expand(member, path.clone(), paths) };
                text = &text[text.find([',', '}']).unwrap()..];
            }
            return &text[1..];
        }
        let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
        match word {
            "crate" => path.clear(),
            "super" => _ = path.pop(),
            _ => path.push(word.into()),
        }
        let Some(rest) = rest.strip_prefix("::") else {
            paths.push(path);
            return rest;
        };
        text = rest;
    }
}

/// What the module names by way of `crate` or `super`.
fn named(module: &[String], code: &str) -> Vec<Vec<String>> {
    let (mut paths, mut rest) = (Vec::new(), code);
    while let Some(start) = ["crate::", "super::"].iter().filter_map(|root| rest.find(root)).min() {
        rest = expand(&rest[start..], module.to_vec(), &mut paths);
    }
    paths
}

/// The modules of one program that reach themselves through the modules that define what they use.
fn in_a_ring(modules: &BTreeMap<Vec<String>, String>) -> Vec<String> {
    let defines = |module: &[String], name: &str| {
        let starts = ["struct", "enum", "fn", "type", "const", "trait"].map(|keyword| format!("{keyword} {name}"));
        let is_whole = |rest: &str| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_');
        starts.iter().any(|start| modules[module].split(start).skip(1).any(is_whole))
    };
    let children =
        |parent: Vec<String>| modules.keys().filter(move |it| it.split_last().is_some_and(|(_, up)| up == parent));
    let uses = |module: &Vec<String>| {
        let definers = named(module, &modules[module]).into_iter().filter_map(|path| {
            let depth = (0..=path.len()).rfind(|depth| modules.contains_key(&path[..*depth]))?;
            let (owner, _) = modules.get_key_value(&path[..depth])?;
            match path.get(depth).filter(|name| !defines(owner, name)) {
                Some(exported) => children(owner.clone()).find(|child| defines(child, exported)),
                None => Some(owner),
            }
        });
        let code = String::from_iter(modules[module].split(';').filter(|statement| !statement.contains("pub use ")));
        let called = children(module.clone()).filter(|child| code.contains(&format!("{}::", child[module.len()])));
        BTreeSet::from_iter(definers.chain(called).filter(|other| *other != module))
    };
    let edges = BTreeMap::from_iter(modules.keys().map(|module| (module, uses(module))));
    let reaches_itself = |module: &&Vec<String>| {
        let (mut reached, mut next) = (BTreeSet::new(), Vec::from_iter(&edges[module]));
        while let Some(other) = next.pop() {
            next.extend(edges[other].iter().filter(|_| !reached.contains(other)));
            reached.insert(other);
        }
        reached.contains(module)
    };
    modules.keys().filter(reaches_itself).map(|module| module.join("::")).collect()
}

/// What the module names that stands after it in `order` or is missing from it.
fn against_the_order(module: &[String], code: &str, parent: &[&str], order: &[&str]) -> Vec<String> {
    let rank = |path: &[String]| {
        let name = path.get(parent.len()).filter(|_| path[..parent.len()] == *parent)?;
        // Sources are read by that table, so it stands with them.
        let name = if path.starts_with(&["resolve", "narrowing"].map(String::from)) { "desired" } else { name };
        Some(order.iter().position(|layer| *layer == name).unwrap_or(usize::MAX))
    };
    let paths = named(module, code);
    let is_later = |path: &&Vec<String>| rank(module).zip(rank(path)).is_some_and(|(own, used)| used > own);
    paths.iter().filter(is_later).map(|path| format!("{} uses {}", module.join("::"), path.join("::"))).collect()
}

#[test]
fn each_folder_imports_only_from_those_before_it() {
    let (source, mut faults) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Vec::new());
    for (module, code) in modules(&source, &[]) {
        let is_known = CRATE.contains(&&*module[0]) || ["lib", "fixtures"].contains(&&*module[0]);
        assert!(is_known, "give {module:?} a place in the order");
        faults.extend(against_the_order(&module, &code, &[], &CRATE));
        faults.extend(against_the_order(&module, &code, &["sync"], &SYNC));
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn an_import_against_the_order_is_found_however_it_is_written() {
    let module = ["api".to_owned(), "report".to_owned()];
    for (code, faults) in [
        ("use crate::{model::{key::Key, text}, api::Entry,}; use super::Shard;", 0),
        ("use crate::{model::{key::Key, text}, sync::Planner};", 1),
        ("use crate::{desired::{a, b,}, fleet::{c, d as e}, cluster,};", 3),
        ("let view = super::super::fleet::View::default();", 1),
        ("use crate::planner::Planner;", 1),
        ("use crate::resolve::{narrowing::Narrowing, route};", 1),
    ] {
        assert_eq!(against_the_order(&module, code, &[], &CRATE).len(), faults, "{code}");
    }
}

#[test]
fn no_modules_of_the_agent_or_the_plugin_import_each_other_in_a_ring() {
    for program in ["agent", "kubectl-nexus"] {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(program).join("src");
        assert_eq!(in_a_ring(&modules(&source, &[]).into_iter().collect()), [""; 0], "{program}");
    }
}

#[test]
fn a_ring_is_found_through_a_parent_and_a_reexport_makes_none() {
    for (parent, expected) in
        [("struct Shared; fn run() { b::go() }", &["a", "a::b"][..]), ("pub use b::go; pub use c::Shared;", &[])]
    {
        let sibling = if expected.is_empty() { "pub struct Shared;" } else { "" };
        let modules = [("a", parent), ("a/b", "use super::Shared; fn go() {}"), ("a/c", sibling)];
        let modules = modules.map(|(path, code)| (path.split('/').map(String::from).collect(), code.into()));
        assert_eq!(in_a_ring(&modules.into()), expected);
    }
}

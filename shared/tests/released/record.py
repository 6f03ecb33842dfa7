#!/usr/bin/env python3
"""Prints Rust that compiles only while the shared crate offers all that a release did.

Usage: record.py nexus_shared.json. The input is the JSON that rustdoc 1.95 makes of the release.
"""

import itertools
import json
import re
import sys

CRATE = json.load(open(sys.argv[1]))
# Rustdoc names a foreign item by where it is defined, which is often private. These rewrite that, in order.
PUBLIC = [
    (r"^(core|alloc)::", "std::"),
    (r"^std::(collections|num|ops|iter|str|sync|future|panic|io|hash)::.*::", r"std::\1::"),
    (r"^serde_json::raw::", "serde_json::value::"),
    (r"^serde_core::", "serde::"),
    (r"^kube_(core|client)::(resource::|crd::v1::|client::(?=Client$)|config::(?=Config$)|error::(?=Error$))", "kube::"),
    (r"^kube_core::(object)::", r"kube::core::\1::"),
    (r"^kube_core::.*::", "kube::core::"),
    (r"^kube_client::(\w+)::.*::", r"kube::\1::"),
    (r"^kube_client::", "kube::"),
    (r"^(jiff|schemars|secrecy)::.*::", r"\1::"),
    (r"^k8s_openapi::_resource::", "k8s_openapi::"),
    (r"^k8s_openapi::v1_\d+::(.*)::\w+::", r"k8s_openapi::\1::"),
]
PRELUDE = set("Option Result String Vec Box Clone Copy Default PartialEq Eq PartialOrd Ord Send Sync Sized Unpin From "
              "Into Iterator IntoIterator Fn FnMut FnOnce AsRef Future".split())
# Stable Rust cannot name these, and Drop is no promise.
UNCHECKED = {"StructuralPartialEq", "Freeze", "UnsafeUnpin", "TrivialClone", "Drop"}

paths, imports, numbers = {}, {}, itertools.count()


def item(id):
    return CRATE["index"][str(id)]


def variant(tagged):
    return (tagged, None) if isinstance(tagged, str) else next(iter(tagged.items()))


def walk(module, prefix):
    """Yields each public path with the id of its item."""
    for child in map(item, module["inner"]["module"]["items"]):
        use = child["inner"].get("use")
        if use and use["is_glob"]:
            yield from walk(item(use["id"]), prefix)
            continue
        name, id = (use["name"], use["id"]) if use else (child["name"], child["id"])
        yield prefix + name, id
        if str(id) in CRATE["index"] and "module" in item(id)["inner"]:
            yield from walk(item(id), f"{prefix}{name}::")


def name_of(id):
    if id in paths:
        return paths[id]
    if str(id) in CRATE["index"]:
        print(f"{item(id)['name']} has no public path: check it in main.rs", file=sys.stderr)
        return "_"
    path = "::".join(CRATE["paths"][str(id)]["path"])
    for pattern, replacement in PUBLIC:
        path = re.sub(pattern, replacement, path)
    name = path.split("::")[-1]
    if name in PRELUDE:
        return name if path.count("::") == 2 and re.match("std::(?!fmt|io)", path) else path
    return name if imports.setdefault(name, path) == path else path


def angled(parts):
    return f"<{', '.join(parts)}>" if parts else ""


def path(used, more=()):
    kind, args = variant(used["args"] or {"angle_bracketed": {"args": [], "constraints": []}})
    if kind == "parenthesized":
        return f"{name_of(used['id'])}({', '.join(map(ty, args['inputs']))}){returns(args['output'])}"
    given = [ty(value) if kind == "type" else value for kind, value in map(variant, args["args"])]
    bound = [f"{it['name']} = {ty(it['binding']['equality']['type'])}" for it in args["constraints"]]
    return name_of(used["id"]) + angled(given + bound + list(more))


def bounds(all):
    def one(kind, bound):
        if kind == "trait_bound":
            binder = angled([param["name"] for param in bound["generic_params"]])
            return (binder and f"for{binder} ") + "?" * (bound["modifier"] == "maybe") + path(bound["trait"])
        return bound if kind == "outlives" else f"use<{', '.join(variant(it)[1] for it in bound)}>"

    return " + ".join(one(*variant(bound)) for bound in all)


def tupled(parts):
    return f"({', '.join(parts)}{',' * (len(parts) == 1)})"


def ty(type):
    match variant(type):
        case "resolved_path", used:
            return path(used)
        case "generic" | "primitive", name:
            return name
        case "tuple", types:
            return tupled([ty(type) for type in types])
        case "slice", type:
            return f"[{ty(type)}]"
        case "array", array:
            return f"[{ty(array['type'])}; {array['len']}]"
        case "impl_trait", all:
            return f"impl {bounds(all)}"
        case "dyn_trait", dyn:
            return f"(dyn {' + '.join(path(it['trait']) for it in dyn['traits'])})"
        case "borrowed_ref", ref:
            target = ty(ref["type"])
            target = f"({target})" if target.startswith("impl") and " + " in target else target
            return f"&{ref['lifetime'] + ' ' if ref['lifetime'] else ''}{'mut ' * ref['is_mutable']}{target}"
        case "function_pointer", {"sig": sig}:
            return f"fn({', '.join(ty(type) for _, type in sig['inputs'])}){returns(sig['output'])}"
        case "qualified_path", it:
            return f"<{ty(it['self_type'])}>::{it['name']}"
    raise NotImplementedError(type)


def returns(type):
    return f" -> {ty(type)}" if type else ""


def generics(*all):
    """The parameters, lifetimes first, and the where clause."""
    params, clauses = [], []
    for param in (param for it in all for param in it["params"]):
        kind, details = variant(param["kind"])
        if not details.get("is_synthetic"):
            limits = bounds(details["bounds"]) if kind == "type" else " + ".join(details["outlives"])
            params.append(param["name"] + (limits and f": {limits}"))
    # A clause where nothing is generic, such as serde's `Self: Default`, always holds.
    is_generic = any(param[0] != "'" for param in params)
    for clause in (clause["bound_predicate"] for it in all for clause in it["where_predicates"] if is_generic):
        clauses.append(f"{ty(clause['type'])}: {bounds(clause['bounds'])}")
    return sorted(params, key=lambda param: param[0] != "'"), f" where {', '.join(clauses)}" if clauses else ""


def check(params, inputs, rest):
    return f"fn _{next(numbers)}{angled(params)}({inputs}){rest}"


def function(callee, inner, *outer):
    """A pointer of its exact type, or else a caller with its signature."""
    sig, header = inner["sig"], inner["header"]
    params, where = generics(*outer, inner["generics"])
    inputs, output, own = [ty(type) for _, type in sig["inputs"]], returns(sig["output"]), []
    if inputs and sig["inputs"][0][0] == "self" and re.match("&(?!')", inputs[0]) and re.search("&(?!')|'_", output):
        own, inputs[0], output = ["'s"], "&'s " + inputs[0][1:], re.sub("&(?!')", "&'s ", output).replace("'_", "'s")
    if not (params or header["is_async"] or header["is_const"] or "impl " in "".join(inputs) + output):
        pointer = f"_: {'for' + angled(own) + ' ' if own else ''}fn({', '.join(inputs)}){output} = {callee};"
        return check([], "", f" {{ let {pointer} }}") if re.search(r"[ <]_\b", output) else f"const {pointer}"
    named = [it["name"] for it in inner["generics"]["params"] if not it["kind"].get("type", {"is_synthetic": 1})["is_synthetic"]]
    names = "abcdefghijkl"[: len(inputs)]
    call = f"{callee}{'::' * bool(named)}{angled(named)}({', '.join(names)}){'.await' * header['is_async']}"
    inputs = ", ".join(f"{name}: {type}" for name, type in zip(names, inputs))
    return "const " * header["is_const"] + "async " * header["is_async"] + check(own + params, inputs, f"{output}{where} {{ {call} }}")


def pattern(name, owner, shape):
    """A pattern that fails once a field is added, if it was closed, and a statement that checks the fields' types."""
    kind, details = variant(shape)
    ids = (details["fields"] if isinstance(details, dict) else details) or []
    fields = [item(id) for id in ids if id is not None]
    is_open = None in ids or isinstance(details, dict) and details["has_stripped_fields"] or "non_exhaustive" in owner["attrs"]
    names = [f"f{field['name']}" if kind == "tuple" else field["name"] for field in fields]
    if kind == "tuple" and not is_open:
        taken = f"{name}({', '.join(names)})"
    elif details is None and not is_open:
        taken = name
    else:
        taken = [f"{it['name']}: {name}" if kind == "tuple" else name for it, name in zip(fields, names)]
        taken = f"{name} {{ {', '.join(taken + ['..'] * is_open)} }}"
    return taken, f"let _: {tupled([ty(it['inner']['struct_field']) for it in fields])} = {tupled(names)};" * bool(fields)


def impls(ids):
    traits = {}
    for impl in (item(id)["inner"]["impl"] for id in ids):
        if impl["blanket_impl"] or impl["is_negative"] or impl["trait"] and impl["trait"]["path"].split("::")[-1] in UNCHECKED:
            continue
        own, members = ty(impl["for"]), [item(id) for id in impl["items"]]
        if impl["trait"]:
            types = [f"{it['name']} = {ty(it['inner']['assoc_type']['type'])}" for it in members if "assoc_type" in it["inner"]]
            params, where = generics(impl["generics"])
            lifetimes, all = traits.setdefault((own, tuple(it for it in params if it[0] != "'"), where), ({}, []))
            lifetimes.update(dict.fromkeys(it for it in params if it[0] == "'"))
            all.append(re.sub(r"\bSelf\b", own, re.sub("&(?!')", "&'static ", path(impl["trait"], types))))
            continue
        unnamed = [{"name": "'i", "kind": {"lifetime": {"outlives": []}}}] * ("'_" in own)
        outer = {**impl["generics"], "params": unnamed + impl["generics"]["params"]}
        for member in members:
            (kind, inner), callee = variant(member["inner"]), f"{paths[impl['for']['resolved_path']['id']]}::{member['name']}"
            line = function(callee, inner, outer) if kind == "function" else f"const _: {ty(inner['type'])} = {callee};"
            yield re.sub(r"\bSelf\b", own.replace("'_", "'i"), line)
    for (own, params, where), (lifetimes, all) in traits.items():
        yield check([*lifetimes, *params], f"it: {own}", f" -> impl {' + '.join(all)}{where} {{ it }}")


def checks(name, id):
    if str(id) not in CRATE["index"] or paths[id] != name:
        yield f"use {name} as _;"
        return
    found = item(id)
    kind, inner = variant(found["inner"])
    if kind in ("struct", "enum", "type_alias"):
        params, where = generics(inner["generics"])
        own = "it: " + name + angled([param["name"] for param in inner["generics"]["params"]])
    match kind:
        case "module":
            yield f"\nuse nexus_shared::{name}{' as _' * ('::' in name)};"
        case "function":
            yield function(name, inner)
        case "constant":
            yield f"const _: {ty(inner['type'])} = {name};"
        case "type_alias":
            yield check(params, own, f"{returns(inner['type'])}{where} {{ it }}")
        case "struct":
            taken, typed = pattern(name, found, inner["kind"])
            yield check(params, own, f"{where} {{ let {taken} = it; {typed} }}")
        case "enum":
            arms = (pattern(f"{name}::{it['name']}", it, it["inner"]["variant"]["kind"]) for it in map(item, inner["variants"]))
            rest = ["_ => {}"] * (inner["has_stripped_variants"] or "non_exhaustive" in found["attrs"])
            yield check(params, own, f"{where} {{ match it {{ {' '.join([f'{a} => {{{b}}}' for a, b in arms] + rest)} }} }}")
        case _:
            raise NotImplementedError(f"{name} is a {kind}")
    if kind in ("struct", "enum"):
        yield from impls(inner["impls"])


public = list(walk(item(CRATE["root"]), ""))
paths.update((id, name) for name, id in reversed(public) if str(id) in CRATE["index"])
lines = [line for name, id in public for line in checks(name, id)]
print(f"// Generated by record.py from release {CRATE['crate_version']}.\n")
print("\n".join([f"use {path};" for path in sorted(imports.values())] + lines))

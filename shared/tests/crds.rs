//! `manifests/crds/` is generated from the API types, and the chart's version from `Cargo.toml`.
//! `UPDATE_CRDS=1 cargo test --test crds` writes them again.

use std::{fs, path::Path};

use serde_json::Value;

#[test]
fn the_generated_and_the_copied_manifests_are_up_to_date() {
    crds_are_what_the_types_generate();
    copies_equal_their_originals();
    the_chart_has_the_version_of_the_crates();
}

fn crds_are_what_the_types_generate() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../manifests/crds");
    let mut expected = vec!["Kustomization".to_owned()];
    for crd in nexus_shared::api::crds() {
        let name = format!("{}.yaml", crd.spec.names.plural);
        // Helm and kustomize write whole bounds without a fraction.
        let json = serde_json::to_string(&crd).unwrap().replace(".0,", ",").replace(".0}", "}");
        let generated: Value = serde_json::from_str(&json).unwrap();
        if std::env::var_os("UPDATE_CRDS").is_some() {
            let yaml = serde_saphyr::to_string(&generated).unwrap();
            fs::write(folder.join(&name), format!("# Generated from shared/src/api. Do not edit.\n{yaml}")).unwrap();
        }
        let stored: Value = serde_saphyr::from_str(&fs::read_to_string(folder.join(&name)).unwrap()).unwrap();
        assert!(stored == generated, "{name} is stale; run `UPDATE_CRDS=1 cargo test --test crds`");
        assert!(fs::read_to_string(folder.join("Kustomization")).unwrap().contains(&format!("- {name}")), "{name}");
        expected.push(name);
    }
    let mut found: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

/// Flux drops symbolic links, and Kustomize reads no file outside a base, so these stand twice.
fn copies_equal_their_originals() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../manifests");
    let crds = nexus_shared::api::crds().into_iter().map(|crd| format!("crds/{}.yaml", crd.spec.names.plural));
    let for_chart = crds.chain([
        "mla/machinelearningalgorithms.yaml".into(),
        "release.yaml".into(),
        "alerts.yaml".into(),
        "dashboard.json".into(),
    ]);
    let for_component = ("member/namespace-access.yaml".into(), "member/whole-namespace/namespace-access.yaml".into());
    for (original, copy) in for_chart.map(|file| (file.clone(), format!("chart/files/{file}"))).chain([for_component]) {
        let (text, path) = (fs::read(root.join(&original)).unwrap(), root.join(&copy));
        if std::env::var_os("UPDATE_CRDS").is_some() {
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, &text)).unwrap();
        }
        assert!(fs::read(&path).unwrap() == text, "{copy} is stale; run `UPDATE_CRDS=1 cargo test --test crds`");
        assert!(!path.is_symlink() && !path.parent().unwrap().is_symlink(), "{copy}");
    }
}

fn the_chart_has_the_version_of_the_crates() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../manifests/chart/Chart.yaml");
    let (stored, version) = (fs::read_to_string(&path).unwrap(), env!("CARGO_PKG_VERSION"));
    let expected =
        format!("{}\nversion: {version}\nappVersion: v{version}\n", stored.split("\nversion: ").next().unwrap());
    if std::env::var_os("UPDATE_CRDS").is_some() {
        fs::write(&path, &expected).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == expected,
        "Chart.yaml is stale; run `UPDATE_CRDS=1 cargo test --test crds`"
    );
}

//! `manifests/crds/` is generated from the API types. `UPDATE_CRDS=1 cargo test --test crds` writes it again.

use std::{fs, path::Path};

use serde_json::Value;

#[test]
fn the_crd_manifests_are_what_the_types_generate() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../manifests/crds");
    let mut expected = vec!["Kustomization".to_owned()];
    for crd in nexus_shared::api::crds() {
        let name = format!("{}.yaml", crd.spec.names.plural);
        // As Helm and kustomize write it.
        let json = serde_json::to_string(&crd).unwrap().replace(r#""minimum":0.0"#, r#""minimum":0"#);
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

apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: shard-name
replacements:
  - source:
      kind: Shard
      fieldPath: metadata.labels.[nexus.sneaksanddata.com/shard]
    targets:
      - select: {kind: Shard}
        fieldPaths: [metadata.name]
      - select: {kind: Role, labelSelector: nexus.sneaksanddata.com/grant=member}
        fieldPaths: [rules.2.resourceNames.0, rules.3.resourceNames.*]
        options: {delimiter: ., index: 0}
      - select: {kind: Role, labelSelector: nexus.sneaksanddata.com/grant=member}
        fieldPaths: [rules.4.resourceNames.0]
        options: {delimiter: nexus-shard-, index: 1}
      - select: {kind: Role, namespace: nexus-system}
        fieldPaths: [rules.0.resourceNames.0]
        options: {delimiter: nexus-shard-, index: 1}
      - select: {kind: RoleBinding}
        fieldPaths: [subjects.0.name]
        options: {delimiter: nexus-shard-, index: 1}
      - select: {kind: ServiceAccount}
        fieldPaths: [metadata.name]
        options: {delimiter: nexus-shard-, index: 1}
  # Each Role and binding is named after the account, up to any colon.
  - source:
      kind: ServiceAccount
    targets:
      - select: {kind: Role}
        fieldPaths: [metadata.name]
        options: {delimiter: ":", index: 0}
      - select: {kind: RoleBinding}
        fieldPaths: [metadata.name, roleRef.name]
        options: {delimiter: ":", index: 0}

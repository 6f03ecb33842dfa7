apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: shard-name
replacements:
  - source:
      kind: Deployment
      name: nexus-agent
      fieldPath: metadata.labels.[nexus.sneaksanddata.com/shard]
    targets:
      - select: {kind: Deployment, name: nexus-agent}
        fieldPaths:
          - spec.template.spec.containers.[name=agent].env.[name=NEXUS_SHARD].value

# A component for `access: Namespace`: the shard can read every Secret in the namespace.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - namespace-access.yaml
patches:
  - target: {kind: Shard}
    patch: |
      - {op: replace, path: /spec/access, value: Namespace}

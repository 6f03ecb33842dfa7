# For the controller cluster, once. Set the image `nexus-agent` in an overlay.
# It lists no Namespace. Before you move a tool that prunes from a version that did, see "Upgrading" in docs/gitops.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crds
  - definitions.yaml
  - people.yaml
  - rbac.yaml
  - coordinator.yaml

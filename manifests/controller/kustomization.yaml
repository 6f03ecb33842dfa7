# For the controller cluster, once. Set the image `nexus-agent` in an overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crds
  - ../namespaces
  - definitions.yaml
  - rbac.yaml
  - coordinator.yaml

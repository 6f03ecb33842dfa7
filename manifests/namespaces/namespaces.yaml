apiVersion: v1
kind: Namespace
metadata:
  name: nexus
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
# Apart from the fleet's namespace, so that no Job can mount a credential of ours.
apiVersion: v1
kind: Namespace
metadata:
  name: nexus-system
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    pod-security.kubernetes.io/enforce: restricted

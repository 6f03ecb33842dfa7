# The same in every cluster. No other base includes it, since deleting a namespace takes all that is in it.
# Flux and Argo CD never prune these two. `kubectl delete -k` would delete them: do not run it on this folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml

# A transformer: puts the overlay's label nexus.sneaksanddata.com/shard wherever the base says `my-shard`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - replacements.yaml

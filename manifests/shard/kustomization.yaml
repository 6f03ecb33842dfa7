# For a shard. In an overlay, set the image `nexus-agent`, and name the shard with the transformer in named/.
# It lists no Namespace. Before you move a tool that prunes from a version that did, see "Upgrading" in docs/gitops.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - agent.yaml

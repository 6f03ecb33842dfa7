# For a shard. In an overlay, set the image `nexus-agent` and NEXUS_SHARD. The Secret nexus-agent-credential,
# with the controller cluster's kubeconfig under the key `kubeconfig`, is yours to provide.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../namespaces
  - rbac.yaml
  - agent.yaml

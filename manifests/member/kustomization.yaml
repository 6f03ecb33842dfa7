# For the controller cluster, once for each shard. In an overlay, name the shard with the transformer in named/.
# For `access: Namespace`, add the component whole-namespace/.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - shard.yaml
  - access.yaml
  - account.yaml

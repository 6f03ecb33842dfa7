# For the controller cluster, once for each shard. `my-shard` stands for the shard's name.
# For `access: Namespace`, add namespace-access.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - shard.yaml
  - access.yaml
  - account.yaml

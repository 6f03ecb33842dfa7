# One batch on each shard, which pulls its image with a Secret of its own.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: features
  namespace: nexus
  annotations:
    nexus.sneaksanddata.com/provided: secret/registry
spec:
  type: Python
  mode: cluster
  sparkVersion: 3.5.5
  image: example.com/algorithms/features:0.9
  imagePullSecrets: [registry]
  mainApplicationFile: local:///app/features.py
  sparkConfigMap: spark-defaults
  timeToLiveSeconds: 3600
  driver:
    serviceAccount: spark
    secrets:
      - {name: lake-key, path: /mnt/lake, secretType: Generic}
  executor:
    instances: 2

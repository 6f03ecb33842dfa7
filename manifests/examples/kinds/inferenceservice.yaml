# A model that each shard scales for itself. `storage.key` is a key of the Secret storage-config.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: ranker
  namespace: nexus
  annotations:
    nexus.sneaksanddata.com/shard-owned: spec.predictor.minReplicas
    nexus.sneaksanddata.com/readiness: auto
spec:
  predictor:
    minReplicas: 1
    model:
      modelFormat: {name: sklearn}
      storage: {key: models, path: ranker/7}

# An algorithm that stays in Europe. It shares the Secret of forecast.yaml.
apiVersion: science.sneaksanddata.com/v1
kind: MachineLearningAlgorithm
metadata:
  name: churn
  namespace: nexus
  labels:
    team: marketing
  annotations:
    nexus.sneaksanddata.com/shard-selector: region=eu
spec:
  imageRegistry: example.com
  imageRepository: algorithms/churn
  imageTag: "0.9.2"
  command: python
  envFrom:
    - secretRef:
        name: db
    - configMapRef:
        name: churn-overrides
        optional: true

# An algorithm for every shard, with a Secret and a ConfigMap.
apiVersion: v1
kind: Secret
metadata:
  name: db
  namespace: nexus
stringData:
  password: only-an-example
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: forecast-settings
  namespace: nexus
data:
  HORIZON_DAYS: "14"
---
apiVersion: science.sneaksanddata.com/v1
kind: MachineLearningAlgorithm
metadata:
  name: forecast
  namespace: nexus
  labels:
    team: planning
spec:
  imageRegistry: example.com
  imageRepository: algorithms/forecast
  imageTag: "1.4.0"
  command: python
  args: [main.py]
  env:
    - name: DB_PASSWORD
      valueFrom:
        secretKeyRef:
          name: db
          key: password
  envFrom:
    - configMapRef:
        name: forecast-settings

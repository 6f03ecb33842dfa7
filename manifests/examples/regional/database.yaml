# One algorithm with another database in each region. A shard with the label region=eu gets warehouse.eu as warehouse.
apiVersion: v1
kind: Secret
metadata:
  name: warehouse
  namespace: nexus
  annotations:
    nexus.sneaksanddata.com/variant-by: region
stringData:
  host: for-shards-without-a-region.example.com
---
apiVersion: v1
kind: Secret
metadata:
  name: warehouse.eu
  namespace: nexus
stringData:
  host: frankfurt.example.com
---
apiVersion: v1
kind: Secret
metadata:
  name: warehouse.us
  namespace: nexus
stringData:
  host: ohio.example.com
---
apiVersion: science.sneaksanddata.com/v1
kind: MachineLearningAlgorithm
metadata:
  name: pricing
  namespace: nexus
spec:
  imageRegistry: example.com
  imageRepository: algorithms/pricing
  imageTag: "2.0.1"
  envFrom:
    - secretRef:
        name: warehouse

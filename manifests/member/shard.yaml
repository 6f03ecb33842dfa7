apiVersion: nexus.sneaksanddata.com/v1
kind: Shard
metadata:
  name: my-shard
  namespace: nexus
spec:
  access: Referenced

# Makes the Partitions regions.eu, regions.us and so on, from the labels of the Shards.
apiVersion: nexus.sneaksanddata.com/v1
kind: PartitionSet
metadata:
  name: regions
  namespace: nexus
spec:
  dimensions: [region]

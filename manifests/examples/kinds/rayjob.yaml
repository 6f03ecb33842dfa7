# One training run on each shard. Kueue decides when it starts, and it is Synced once it has succeeded.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: train
  namespace: nexus
  labels:
    kueue.x-k8s.io/queue-name: training
  annotations:
    nexus.sneaksanddata.com/readiness: auto
spec:
  suspend: true
  entrypoint: python train.py
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: head
              image: example.com/algorithms/train:3.1
              envFrom:
                - configMapRef: {name: train-settings}
          volumes:
            - name: samples
              azureFile: {secretName: samples-share, shareName: samples}

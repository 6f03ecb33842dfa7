# A change of a Secret that names this policy goes to Europe first, and to the other shards on approval.
apiVersion: nexus.sneaksanddata.com/v1
kind: RolloutPolicy
metadata:
  name: careful
  namespace: nexus
spec:
  stages:
    - name: canary
      shardSelector:
        matchLabels: {region: eu}
      soak: 2s
      jobs: {maxFailed: 0}
    - name: rest
      approval: true
  deadline: 2h

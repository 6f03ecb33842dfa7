# The shard's identity, which may renew its own token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nexus-shard-my-shard
  namespace: nexus-system
  labels:
    nexus.sneaksanddata.com/shard: my-shard
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nexus-shard-my-shard
  namespace: nexus-system
  labels:
    nexus.sneaksanddata.com/shard: my-shard
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [nexus-shard-my-shard]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nexus-shard-my-shard
  namespace: nexus-system
  labels:
    nexus.sneaksanddata.com/shard: my-shard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nexus-shard-my-shard
subjects:
  - kind: ServiceAccount
    name: nexus-shard-my-shard
    namespace: nexus-system

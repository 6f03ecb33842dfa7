# Only for `access: Namespace`: the shard can read every Secret in the namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nexus-shard-my-shard:namespace
  namespace: nexus
  labels:
    nexus.sneaksanddata.com/shard: my-shard
    nexus.sneaksanddata.com/grant: namespace
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nexus-shard-my-shard:namespace
  namespace: nexus
  labels:
    nexus.sneaksanddata.com/shard: my-shard
    nexus.sneaksanddata.com/grant: namespace
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nexus-shard-my-shard:namespace
subjects:
  - kind: ServiceAccount
    name: nexus-shard-my-shard
    namespace: nexus-system

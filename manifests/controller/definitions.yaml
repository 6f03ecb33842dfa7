# Agents read a CRD's UID, to tell one that was created again from algorithms that were deleted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nexus-definitions
  labels:
    app.kubernetes.io/name: nexus-sync
    app.kubernetes.io/component: coordinator
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nexus-definitions
  labels:
    app.kubernetes.io/name: nexus-sync
    app.kubernetes.io/component: coordinator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nexus-definitions
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:serviceaccounts:nexus-system

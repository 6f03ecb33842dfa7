apiVersion: v1
kind: Namespace
metadata:
  name: nexus
---
# Apart from the fleet's namespace, so that no Job can mount a credential of ours.
apiVersion: v1
kind: Namespace
metadata:
  name: nexus-system
  labels:
    pod-security.kubernetes.io/enforce: restricted

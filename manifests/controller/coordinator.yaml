apiVersion: apps/v1
kind: Deployment
metadata:
  name: nexus-coordinator
  namespace: nexus-system
  labels:
    app.kubernetes.io/name: nexus-sync
    app.kubernetes.io/component: coordinator
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: nexus-sync
      app.kubernetes.io/component: coordinator
      app.kubernetes.io/instance: nexus
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nexus-sync
        app.kubernetes.io/component: coordinator
        app.kubernetes.io/instance: nexus
    spec:
      serviceAccountName: nexus-coordinator
      # A Service could otherwise set variables that are named like ours.
      enableServiceLinks: false
      securityContext:
        # The image names its user, so that a platform which assigns one is free to.
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: coordinator
          image: nexus-agent
          args: [coordinate]
          env:
            - name: NEXUS_NAMESPACE
              value: nexus
            - name: NEXUS_LISTEN
              value: ":8080"
          # Further settings, as NEXUS_* and DD_* variables. They outlast an upgrade.
          envFrom:
            - secretRef:
                name: nexus-coordinator
                optional: true
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 20m
              memory: 64Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]

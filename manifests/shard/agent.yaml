apiVersion: apps/v1
kind: Deployment
metadata:
  name: nexus-agent
  namespace: nexus-system
  labels:
    app.kubernetes.io/name: nexus-sync
    app.kubernetes.io/component: agent
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: nexus-sync
      app.kubernetes.io/component: agent
      app.kubernetes.io/instance: nexus
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nexus-sync
        app.kubernetes.io/component: agent
        app.kubernetes.io/instance: nexus
    spec:
      serviceAccountName: nexus-agent
      # A Service could otherwise set variables that are named like ours.
      enableServiceLinks: false
      securityContext:
        # The image names its user, so that a platform which assigns one is free to.
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: nexus-agent
          args: [sync]
          env:
            - name: NEXUS_NAMESPACE
              value: nexus
            - name: NEXUS_LISTEN
              value: ":8080"
            - name: NEXUS_SHARD
              value: my-shard
            - name: NEXUS_OWNER
              value: controller-cluster
            - name: NEXUS_CONTROLLER_KUBECONFIG
              value: /var/run/nexus/credential/kubeconfig
            - name: NEXUS_CREDENTIAL_SECRET
              value: nexus-system/nexus-agent-credential
          # Further settings, as NEXUS_* and DD_* variables. They outlast an upgrade.
          envFrom:
            - configMapRef:
                name: nexus-agent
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
              memory: 32Mi
            limits:
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: credential
              mountPath: /var/run/nexus/credential
              readOnly: true
            - name: identity
              mountPath: /var/run/nexus/identity
              readOnly: true
      volumes:
        - name: credential
          secret:
            secretName: nexus-agent-credential
        # For a controller cluster that trusts this cluster as an OIDC issuer. This cluster does not accept it.
        - name: identity
          projected:
            sources:
              - serviceAccountToken:
                  audience: nexus-controller
                  path: token

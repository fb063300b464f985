# It needs the TLS Secret `protocall-tls`. MLLP has no login, so list the senders in `allow`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: protocall-gateway
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: protocall, app.kubernetes.io/component: gateway }
  template:
    metadata:
      labels: { app.kubernetes.io/name: protocall, app.kubernetes.io/component: gateway }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      # Otherwise the Services' names would come in as unknown PROTOCALL_ settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: gateway
          image: protocall
          args: [gateway]
          envFrom:
            - configMapRef: { name: protocall }
            - secretRef: { name: protocall }
          env:
            - name: PROTOCALL_GATEWAY
              value: >-
                {"host": "0.0.0.0", "certificate": "/tls/tls.crt", "key": "/tls/tls.key",
                "allow": ["192.0.2.0/24"]}
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { cpu: "2", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          ports:
            - { name: monitor, containerPort: 9464 }
            - { name: https, containerPort: 8080 }
            - { name: mllp, containerPort: 2575 }
          startupProbe:
            httpGet: { path: /live, port: monitor }
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /live, port: monitor }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /ready, port: monitor }
            timeoutSeconds: 5
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
            - { name: tls, mountPath: /tls, readOnly: true }
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: data, emptyDir: {} }
        - name: tls
          secret: { secretName: protocall-tls, defaultMode: 0440 }
---
apiVersion: v1
kind: Service
metadata:
  name: protocall-gateway
spec:
  selector: { app.kubernetes.io/name: protocall, app.kubernetes.io/component: gateway }
  ports:
    - { name: https, port: 443, targetPort: https }
    - { name: mllp, port: 2575, targetPort: mllp }

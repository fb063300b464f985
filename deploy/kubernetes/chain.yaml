apiVersion: apps/v1
kind: Deployment
metadata:
  name: protocall-chain
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: protocall, app.kubernetes.io/component: chain }
  template:
    metadata:
      labels: { app.kubernetes.io/name: protocall, app.kubernetes.io/component: chain }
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
        - name: chain
          image: protocall-llm
          args: [chain]
          envFrom:
            - configMapRef: { name: protocall }
            - secretRef: { name: protocall }
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { cpu: "4", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          ports:
            - { name: monitor, containerPort: 9464 }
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
            - { name: chains, mountPath: /chains }
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: data, emptyDir: {} }
        - name: chains
          persistentVolumeClaim: { claimName: protocall-chains }

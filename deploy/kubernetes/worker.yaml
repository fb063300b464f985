# Each worker keeps its vectors on a volume of its own, so a restart embeds only what is new.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: protocall-worker
spec:
  serviceName: protocall-worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: protocall, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: protocall, app.kubernetes.io/component: worker }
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
        - name: worker
          image: protocall
          args: [worker]
          envFrom:
            - configMapRef: { name: protocall }
            - secretRef: { name: protocall }
          env:
            # As the limit below. BLAS would start a thread for each of the node's cores.
            - { name: OMP_NUM_THREADS, value: "2" }
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { cpu: "2", memory: 6Gi }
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
      volumes:
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 4Gi }
  # A volume that no worker runs on would keep the vectors of forgotten orders.
  persistentVolumeClaimRetentionPolicy: { whenDeleted: Delete, whenScaled: Delete }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: protocall-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: protocall, app.kubernetes.io/component: worker }

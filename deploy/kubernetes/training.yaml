# kubectl create -f this file. A pod that is restarted resumes after its last finished learner.
apiVersion: batch/v1
kind: Job
metadata:
  name: protocall-training
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: { app.kubernetes.io/name: protocall, app.kubernetes.io/component: training }
    spec:
      # Otherwise the Services' names would come in as unknown PROTOCALL_ settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      restartPolicy: OnFailure
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: training
          image: protocall-llm:0.1.0
          args: [train, --out, /chains/first]
          envFrom:
            - configMapRef: { name: protocall }
            - secretRef: { name: protocall }
          resources:
            requests: { cpu: "4", memory: 16Gi }
            limits: { cpu: "8", memory: 32Gi, nvidia.com/gpu: 1 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
            - { name: chains, mountPath: /chains }
      volumes:
        - { name: tmp, emptyDir: {} }
        - { name: data, emptyDir: {} }
        - name: chains
          persistentVolumeClaim: { claimName: protocall-chains }

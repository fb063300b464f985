# Every pod also reads the Secret `protocall`, which you create. It holds PROTOCALL_REDIS,
# PROTOCALL_TOKEN and PROTOCALL_KAFKA_SECURITY__PASSWORD, and any PROTOCALL_OIDC__ settings.
apiVersion: v1
kind: ConfigMap
metadata:
  name: protocall
data:
  PROTOCALL_KAFKA: kafka:9093
  PROTOCALL_KAFKA_SECURITY__TLS: "true"
  PROTOCALL_KAFKA_SECURITY__USERNAME: protocall
  PROTOCALL_MONITOR_HOST: 0.0.0.0
  PROTOCALL_MONITOR_PORT: "9464"
  PROTOCALL_DATA: /data
  NUMBA_CACHE_DIR: /data/compiled
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: protocall-chains
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 20Gi }

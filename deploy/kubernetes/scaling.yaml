# These need a metrics adapter that serves protocall_lag_messages, summed for each pod.
# More pods than partitions would stand idle.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: protocall-worker
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: StatefulSet, name: protocall-worker }
  minReplicas: 2
  maxReplicas: 6
  metrics:
    - type: Pods
      pods:
        metric: { name: protocall_lag_messages }
        target: { type: AverageValue, averageValue: "500" }
  behavior:
    scaleDown: { stabilizationWindowSeconds: 900 }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: protocall-chain
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: protocall-chain }
  minReplicas: 1
  maxReplicas: 6
  metrics:
    - type: Pods
      pods:
        metric: { name: protocall_lag_messages }
        target: { type: AverageValue, averageValue: "200" }
  behavior:
    scaleDown: { stabilizationWindowSeconds: 900 }

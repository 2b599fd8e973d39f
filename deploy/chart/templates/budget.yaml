apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "windlass.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # While the database is down no replica is ready, and that should not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "windlass.selector" . | nindent 6 }}

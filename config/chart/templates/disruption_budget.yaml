apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fleetauth
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: fleetauth
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetauth

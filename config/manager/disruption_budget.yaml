apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fleetauth
  namespace: fleetauth-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetauth

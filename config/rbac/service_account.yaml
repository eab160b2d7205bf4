apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetauth
  namespace: fleetauth-system

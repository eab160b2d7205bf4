apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetauth-manager
  namespace: fleetauth-members
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetauth-impersonator
  namespace: fleetauth-members
automountServiceAccountToken: false

# Lets a component in every member check who scrapes its metrics.
apiVersion: fleetauth.io/v1alpha1
kind: FleetBinding
metadata: {name: cloud-controller-manager}
spec:
  allClusters: true
  subjectsFrom: Member
  subjects: [{kind: ServiceAccount, namespace: kube-system, name: cloud-controller-manager}]
  roles: [{preset: auth-delegator}]
---
# Lets each member's own Prometheus scrape it.
apiVersion: fleetauth.io/v1alpha1
kind: FleetBinding
metadata: {name: prometheus}
spec:
  allClusters: true
  subjectsFrom: Member
  subjects: [{kind: ServiceAccount, namespace: monitoring, name: prometheus}]
  roles: [{preset: metrics-reader}]

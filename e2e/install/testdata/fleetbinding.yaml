apiVersion: fleetauth.io/v1alpha1
kind: FleetBinding
metadata:
  name: viewers
spec:
  allClusters: true
  subjects: [{kind: User, name: alice}]
  roles: [{clusterRole: view, clusterWide: true}]

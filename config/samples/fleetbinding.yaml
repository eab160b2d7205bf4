apiVersion: fleetauth.io/v1alpha1
kind: FleetBinding
metadata: {name: dev-staging}
spec:
  clusterSelector: {matchLabels: {env: staging}}
  subjects: [{kind: Group, name: dev}]
  roles:
  - {clusterRole: view, clusterWide: true}
  - {clusterRole: edit, namespaces: [team-a]}
  expiresAt: "2030-01-31T18:00:00Z"

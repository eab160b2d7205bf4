apiVersion: fleetauth.io/v1alpha1
kind: Cluster
metadata:
  name: example
  labels: {env: staging}
spec:
  apiEndpoint: https://member.example.com:6443
  secretRef: {namespace: fleetauth-members, name: example}
  impersonatorSecretRef: {namespace: fleetauth-members, name: example-impersonator}

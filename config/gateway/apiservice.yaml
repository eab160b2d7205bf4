# The operator sets caBundle. Leaving it out here is what keeps it through the next apply.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.proxy.fleetauth.io
spec:
  group: proxy.fleetauth.io
  version: v1
  # Below the priority of CRDs, so that `kubectl get clusters` means fleetauth.io.
  groupPriorityMinimum: 100
  versionPriority: 15
  service:
    name: fleetauth-gateway
    namespace: fleetauth-system
    port: 443

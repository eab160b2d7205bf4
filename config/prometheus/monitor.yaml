apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetauth-scraper
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: fleetauth-scraper
  annotations:
    kubernetes.io/service-account.name: fleetauth-scraper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetauth-scraper
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleetauth-metrics-reader
subjects:
- kind: ServiceAccount
  name: fleetauth-scraper
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: fleetauth
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetauth
  endpoints:
  - port: metrics
    scheme: https
    authorization:
      credentials: {name: fleetauth-scraper, key: token}
    tlsConfig:
      serverName: fleetauth-gateway.fleetauth-system.svc
      ca:
        secret: {name: fleetauth-gateway-tls, key: ca.crt}

{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  labels:
    app.kubernetes.io/name: fleetauth
  name: v1.proxy.fleetauth.io
spec:
  group: proxy.fleetauth.io
  groupPriorityMinimum: 100
  service:
    name: fleetauth-gateway
    namespace: {{ .Release.Namespace | quote }}
    port: 443
  version: v1
  versionPriority: 15

{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: fleetauth
  name: fleetauth
  namespace: {{ .Release.Namespace | quote }}

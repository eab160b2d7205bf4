{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: fleetauth
  name: fleetauth-gateway
  namespace: {{ .Release.Namespace | quote }}
spec:
  ports:
  - name: gateway
    port: 443
    targetPort: gateway
  - name: metrics
    port: 8444
    targetPort: metrics
  selector:
    app.kubernetes.io/name: fleetauth

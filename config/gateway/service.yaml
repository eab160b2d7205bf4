apiVersion: v1
kind: Service
metadata:
  name: fleetauth-gateway
  namespace: fleetauth-system
spec:
  selector:
    app.kubernetes.io/name: fleetauth
  ports:
  - name: gateway
    port: 443
    targetPort: gateway
  - name: metrics
    port: 8444
    targetPort: metrics

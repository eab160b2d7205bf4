apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
spec:
  selector:
    matchLabels: {app: greeter}
  template:
    metadata:
      labels: {app: greeter}
    spec:
      containers:
      - name: greeter
        image: {{ required "set image" .Values.image }}
        imagePullPolicy: Never
        readinessProbe:
          periodSeconds: 1
          tcpSocket: {port: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: greeter
spec:
  selector: {app: greeter}
  ports: [{port: 80, targetPort: 8080}]

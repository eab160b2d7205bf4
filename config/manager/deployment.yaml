apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleetauth
  namespace: fleetauth-system
spec:
  # While no replica serves, namespaces on the hub cannot finish deleting.
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetauth
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fleetauth
    spec:
      serviceAccountName: fleetauth
      nodeSelector:
        kubernetes.io/os: linux
      terminationGracePeriodSeconds: 55
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: fleetauth
      containers:
      - name: fleetauth
        image: fleetauth:dev
        args:
        # The kubelet's port, and 443, are the only ones that a private GKE control plane reaches.
        - --gateway-bind-address=:10250
        - --leader-elect
        - --namespace=$(POD_NAMESPACE)
        - --replica=$(POD_NAME)
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef:
              resource: limits.memory
              divisor: "1"
        ports:
        - name: gateway
          containerPort: 10250
        - name: metrics
          containerPort: 8444
        - name: health
          containerPort: 8081
        readinessProbe:
          periodSeconds: 2
          timeoutSeconds: 2
          httpGet:
            path: /readyz
            port: health
        livenessProbe:
          periodSeconds: 20
          timeoutSeconds: 5
          httpGet:
            path: /healthz
            port: health
        lifecycle:
          # Keeps serving until kube-proxy, and any load balancer, has seen this pod leave the Service.
          preStop:
            sleep:
              seconds: 15
        resources:
          requests:
            cpu: 100m
            memory: 192Mi
          limits:
            memory: 3Gi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]

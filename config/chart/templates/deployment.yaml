{{- /* With the default values this must equal config/manager; e2e/install compares them. */ -}}
{{- $port := .Values.containerPort | default (ternary 8443 10250 .Values.hostNetwork) | int }}
{{- if and .Values.hostNetwork (eq $port 10250) }}
{{- fail "with hostNetwork, containerPort cannot be 10250, which is the kubelet's" }}
{{- else if or (lt $port 1024) (has $port (list 8444 8081)) }}
{{- fail "containerPort must be 1024 or more, and not 8444 or 8081, which serve the metrics and the probes" }}
{{- end }}
{{- range .Values.extraArgs }}
{{- if regexMatch "^--(namespace|replica|leader-elect|kubeconfig|[a-z-]+-bind-address)(=|$)" . }}
{{- fail (printf "extraArgs cannot have %s: the chart sets that flag, and its Service, probes and RBAC depend on it" .) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleetauth
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: fleetauth
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}
      maxSurge: {{ ternary 0 1 .Values.hostNetwork }}
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetauth
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fleetauth
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: fleetauth
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ toJson . }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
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
        image: {{ .Values.image | quote }}
        args:
        - --gateway-bind-address=:{{ $port }}
        - --leader-elect
        - --namespace=$(POD_NAMESPACE)
        - --replica=$(POD_NAME)
        {{- with .Values.gateway.domain }}
        - --gateway-domain={{ . }}
        {{- end }}
        {{- with .Values.gateway.tlsSecret }}
        - --gateway-tls-secret={{ . }}
        {{- end }}
        {{- with .Values.gateway.inClusterDomain }}
        - --in-cluster-domain={{ . }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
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
          containerPort: {{ $port }}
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
        {{- with .Values.resources }}
        resources: {{ toJson . }}
        {{- end }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]

# No image is published: build one with `make image`, push it, and name it here.
image: fleetauth:dev
# Entries such as {name: registry-login}.
imagePullSecrets: []

# While no replica serves, namespaces on the hub cannot finish deleting.
replicas: 2
# More flags for the operator, such as --max-stream-age=1h.
extraArgs: []
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  # GOMEMLIMIT follows it.
  limits:
    memory: 3Gi

podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# kind fails unless this file creates something. containerd configures the pod
# network itself, so a marker is enough, and one cluster.yaml serves both this
# image and kindest/node.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pod-network
  namespace: kube-system
data:
  plugin: ptp

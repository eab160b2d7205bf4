# To take this out again, delete accounts/ alone: the namespace may hold more than these.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- accounts

apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- bases/fleetauth.io_clusters.yaml
- bases/fleetauth.io_fleetbindings.yaml
- bases/fleetauth.io_locks.yaml
- bases/fleetauth.io_accesspolicies.yaml
- bases/fleetauth.io_accessrequests.yaml

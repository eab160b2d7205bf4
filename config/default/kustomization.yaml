apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fleetauth-system
labels:
- pairs:
    app.kubernetes.io/name: fleetauth
resources:
- ../crd
- ../rbac
- ../policy
- ../gateway
- ../manager
transformers:
- ../auth-reader

# Kustomize's namespace setting moves every RoleBinding, but this one must sit beside its Role in
# kube-system. List this directory under `transformers` in any kustomization that sets a namespace.
apiVersion: builtin
kind: PatchTransformer
metadata:
  name: auth-reader-in-kube-system
target:
  kind: RoleBinding
  name: fleetauth-auth-reader
patch: |-
  - {op: replace, path: /metadata/namespace, value: kube-system}

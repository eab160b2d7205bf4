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
---
# Kustomize does not follow a subject from a RoleBinding in another namespace.
apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: auth-reader-names-the-operator
replacements:
- source:
    kind: ServiceAccount
    name: fleetauth
    fieldPath: metadata.namespace
  targets:
  - select:
      kind: RoleBinding
      name: fleetauth-auth-reader
    fieldPaths: [subjects.0.namespace]

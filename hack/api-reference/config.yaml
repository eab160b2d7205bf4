processor:
  ignoreTypes: ["List$"]
  ignoreFields: ["TypeMeta$"]
render:
  # The version of the pages that built-in types link to.
  kubernetesVersion: "1.34"

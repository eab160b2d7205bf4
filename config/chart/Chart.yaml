apiVersion: v2
name: fleetauth
description: One login on a hub cluster reaches every member cluster, governed by plain RBAC.
type: application
# `make dist` sets both versions.
version: 0.0.0-dev
appVersion: v0.0.0-dev
# The first with ValidatingAdmissionPolicy v1 and the preStop sleep action.
kubeVersion: ">=1.30.0-0"

package main

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/internal/testfleet"
)

const accountAndGrant = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: robot, namespace: default}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: robot
  namespace: default
  annotations: {kubernetes.io/service-account.name: robot}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: enter-cz01}
rules:
- apiGroups: [proxy.fleetauth.io]
  resources: [clusters/proxy]
  resourceNames: [cz01, not-joined]
  verbs: ["*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: enter-cz01}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: enter-cz01}
subjects:
- {kind: ServiceAccount, name: robot, namespace: default}
- {kind: Group, name: "system:serviceaccounts"}
- {kind: Group, name: "system:serviceaccounts:default"}
`

const fleetBinding = `
apiVersion: fleetauth.io/v1alpha1
kind: FleetBinding
metadata: {name: dev-staging}
spec:
  clusterSelector: {matchLabels: {env: staging}}
  subjects: [{kind: Group, name: dev}]
  roles: [{clusterRole: view, clusterWide: true}]
`

func walkThrough(ctx context.Context, t *terminal) {
	t.say("Join both members.")
	t.run(ctx, "kubectl fleetauth join cz01 --cluster-kubeconfig=cz01-admin.kubeconfig --cluster-namespace=cz01")
	t.run(ctx, "kubectl fleetauth join de01 --cluster-kubeconfig=de01-admin.kubeconfig >/dev/null")
	t.run(ctx, "kubectl get clusters")

	t.say("On the hub, make an account and grant it cz01 with plain RBAC.")
	t.apply(ctx, accountAndGrant)
	t.save("robot", t.fleet.Hub.WithToken(robotToken(ctx, t)))

	t.say("In cz01, the binding names the impersonator in the namespace cz01.")
	t.expect(ctx, "kubectl --kubeconfig=cz01-admin.kubeconfig get clusterrolebinding fleetauth-impersonator -o wide", "cz01/fleetauth-impersonator")

	t.say("robot-cz01.kubeconfig has the account's hub token, and the hub's URL for cz01. The grant opens the door.")
	t.expect(ctx, "kubectl --kubeconfig=robot-cz01.kubeconfig get --raw /api", "APIVersions")
	t.expect(ctx, "kubectl --kubeconfig=robot-cz01.kubeconfig auth whoami", "system:serviceaccount:default:robot")

	t.say("What it may do inside is the member's RBAC.")
	t.expect(ctx, "kubectl --kubeconfig=robot-cz01.kubeconfig get nodes", `(Forbidden): nodes is forbidden: User "system:serviceaccount:default:robot"`)
	t.run(ctx, "kubectl --kubeconfig=cz01-admin.kubeconfig create clusterrole node-reader --verb=list --resource=nodes")
	t.run(ctx, "kubectl --kubeconfig=cz01-admin.kubeconfig create clusterrolebinding robot --clusterrole=node-reader --serviceaccount=default:robot")
	t.expect(ctx, "kubectl --kubeconfig=robot-cz01.kubeconfig get nodes", "No resources found")

	t.say("The other member stays closed.")
	t.expect(ctx, "kubectl --kubeconfig=robot-de01.kubeconfig get --raw /api", "(Forbidden)")

	t.say("One FleetBinding gives the group dev the role view on the staging members only. The user dana is in dev.")
	t.save("dana", t.fleet.Hub.Login("dana", "dev"))
	t.run(ctx, "kubectl label cluster cz01 env=staging && kubectl label cluster de01 env=production")
	t.apply(ctx, fleetBinding)
	t.expect(ctx, "kubectl get fleetbindings", "True")
	t.expect(ctx, "kubectl --kubeconfig=dana-cz01.kubeconfig get namespaces", "kube-system")
	t.expect(ctx, "kubectl --kubeconfig=dana-cz01.kubeconfig auth whoami", "fleetauth:user:dana")
	t.expect(ctx, "kubectl --kubeconfig=dana-cz01.kubeconfig create configmap trial", `cannot create resource "configmaps"`)
	t.expect(ctx, "kubectl --kubeconfig=dana-de01.kubeconfig get --raw /api", "(Forbidden)")
}

func robotToken(ctx context.Context, t *terminal) string {
	var secret corev1.Secret
	if t.err == nil {
		t.err = testfleet.Until(ctx, "the account's token", func(ctx context.Context) error {
			if err := t.fleet.Hub.Get(ctx, client.ObjectKey{Namespace: "default", Name: "robot"}, &secret); err != nil || len(secret.Data["token"]) > 0 {
				return err
			}
			return errors.New("the Secret is still blank")
		})
	}
	return string(secret.Data["token"])
}

package cli

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// dry returns the server with a client whose writes are checked, but not stored.
func (s *server) dry() *server {
	return &server{Client: client.NewDryRunClient(s.Client), clientset: s.clientset, config: s.config}
}

// rehearse makes the writes of applyAccounts and issue as dry runs, so that no token is revoked by
// someone who cannot replace it. NotFound passes: it comes after authorization, and stands for a
// namespace, a role or an account that an earlier write would have made.
func (c credentials) rehearse(ctx context.Context, hub, admin *server, hubIdentity string) error {
	if err := hub.dry().ensureNamespace(ctx, c.namespace); err != nil {
		return onHub("checking that namespace "+c.namespace+" can be created", err)
	}
	for _, ref := range []v1alpha1.SecretReference{c.managerRef(), c.impersonatorRef()} {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
		_, err := controllerutil.CreateOrUpdate(ctx, hub.dry(), secret, func() error { return c.fill(secret, "dry-run") })
		if client.IgnoreNotFound(err) != nil {
			return onHub("checking that Secret "+ref.Key().String()+" can be written", err)
		}
	}
	return rehearseAccounts(ctx, admin, claim{hubIdentity, c.cluster, c.namespace})
}

func rehearseAccounts(ctx context.Context, member *server, c claim) error {
	objects, err := accountObjects(c.namespace)
	if err != nil {
		return err
	}
	if err := member.dry().ensureNamespace(ctx, c.namespace); err != nil {
		return inMember("checking that namespace "+c.namespace+" can be created", err)
	}
	for _, object := range objects {
		doing, name, account := "checking that "+describe(object)+" can be written", object.GetName(), isAccount(object)
		if err := c.apply(ctx, member.dry(), object); client.IgnoreNotFound(err) != nil {
			return inMember(doing, err)
		}
		if !account {
			continue
		}
		_, err := member.clientset.CoreV1().ServiceAccounts(c.namespace).
			CreateToken(ctx, name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if client.IgnoreNotFound(err) != nil {
			return inMember("checking that "+name+" can get a token", err)
		}
	}
	return nil
}

// rehearseRevoking checks that the objects that pick accepts can be deleted, and then created
// again: while they exist, applying them takes only patch.
func rehearseRevoking(ctx context.Context, member *server, namespace string, pick func(client.Object) bool) error {
	if err := deleteAccounts(ctx, member.dry(), namespace, pick); err != nil {
		return err
	}
	objects, err := accountObjects(namespace)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if !pick(object) {
			continue
		}
		if err := member.dry().Create(ctx, object); client.IgnoreNotFound(client.IgnoreAlreadyExists(err)) != nil {
			return inMember("checking that "+describe(object)+" can be created", err)
		}
	}
	return nil
}

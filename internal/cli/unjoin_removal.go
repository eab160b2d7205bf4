package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

// deleteSecrets searches by label, which finds them after the Cluster has gone.
func (p *plugin) deleteSecrets(ctx context.Context, d *departure) error {
	own := client.MatchingLabels{v1alpha1.ManagedBy: v1alpha1.ByJoin, v1alpha1.LabelCluster: d.name}
	var secrets corev1.SecretList
	err := d.hub.List(ctx, &secrets, own)
	if apierrors.IsForbidden(err) {
		err = d.hub.List(ctx, &secrets, own, client.InNamespace(d.namespace()))
	}
	for _, secret := range secrets.Items {
		if !d.stored(&secret) {
			continue
		}
		if i := slices.IndexFunc(d.others, func(other v1alpha1.Cluster) bool { return refersTo(&other, &secret) }); i >= 0 {
			p.progress("Keeping Secret %s/%s, to which the Cluster %s refers", secret.Namespace, secret.Name, d.others[i].Name)
			continue
		}
		err = errors.Join(err, client.IgnoreNotFound(d.hub.Delete(ctx, &secret, client.Preconditions{UID: &secret.UID})))
	}
	return onHub("deleting the Secrets", err)
}

// stored tells a Secret that join wrote from a copy, which bears the labels too. Join stores a token
// in the namespace of its account, which still shows when neither a Cluster nor a claim is left.
func (d *departure) stored(secret *corev1.Secret) bool {
	if c := (credentials{cluster: d.name}); secret.Name != c.managerRef().Name && secret.Name != c.impersonatorRef().Name {
		return false
	}
	namespace, _, _ := serviceaccount.SplitUsername(claimsOf(secret).Subject)
	return secret.Namespace == namespace || (d.cluster != nil || d.clears()) && secret.Namespace == d.namespace()
}

func refersTo(cluster *v1alpha1.Cluster, secret *corev1.Secret) bool {
	key := client.ObjectKeyFromObject(secret)
	return cluster.Spec.SecretRef.Key() == key || cluster.Spec.ImpersonatorSecretRef.Key() == key
}

// reconciled lists what a reconciler has written in a member.
func reconciled(ctx context.Context, member *server) (objects []client.Object, _ error) {
	for _, kind := range grant.Kinds {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(rbacv1.SchemeGroupVersion.WithKind(kind.String() + "List"))
		if err := member.List(ctx, list); err != nil {
			return nil, inMember("listing "+kind.Resource(), err)
		}
		for _, object := range list.Items {
			if grant.Owned(&object) {
				objects = append(objects, &object)
			}
		}
	}
	return objects, nil
}

// clearMember also removes what the reconciler wrote, which a suspended Cluster leaves behind.
func (d *departure) clearMember(ctx context.Context) error {
	objects, err := reconciled(ctx, d.admin)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := deleteNow(ctx, d.admin, object); err != nil {
			return inMember("deleting "+describe(object), err)
		}
	}
	return deleteAccounts(ctx, d.admin, cmp.Or(d.claim.namespace, d.namespace()), madeByJoin)
}

// clearUnclaimed comes before each step that lets a Cluster go without the operator's clearing.
// With no claim, the Cluster is the only proof that the member is this hub's, which a rerun needs.
func (d *departure) clearUnclaimed(ctx context.Context) error {
	if !d.clears() || d.claim.hub != "" {
		return nil
	}
	return d.clearMember(ctx)
}

package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/member"
)

const renewalRetry = time.Minute

func tokenExpiry(connection *member.Connection) *metav1.Time {
	if first := grant.Earliest(connection.Manager.ExpiresAt, connection.Impersonator.ExpiresAt); !first.IsZero() {
		return &metav1.Time{Time: first}
	}
	return nil
}

// renew replaces each token that is due. The old one stays valid, so no request or stream notices.
func (r *ClusterReconciler) renew(ctx context.Context, p *pass) {
	manager, impersonator := p.connection.Manager, p.connection.Impersonator
	due, now := grant.Earliest(manager.RenewAt, impersonator.RenewAt), r.Clock.Now()
	switch {
	case due.IsZero():
		meta.RemoveStatusCondition(&p.cluster.Status.Conditions, v1alpha1.ConditionTokensRenewed)
	case now.Before(due):
		p.set(v1alpha1.ConditionTokensRenewed, metav1.ConditionTrue, v1alpha1.ReasonSucceeded, "the next renewal is at "+due.UTC().Format(time.RFC3339))
		p.wakeBy(due)
	case now.Before(p.state.nextRenewal):
		p.wakeBy(p.state.nextRenewal)
	default:
		err := errors.Join(
			r.renewToken(ctx, p, manager, p.roster.Cluster.Manager.Name, now),
			r.renewToken(ctx, p, impersonator, p.roster.Cluster.Impersonator.Name, now))
		if err != nil {
			p.renewalFailed(err.Error())
			p.state.nextRenewal = now.Add(renewalRetry)
			p.wakeBy(p.state.nextRenewal)
		}
	}
}

func (r *ClusterReconciler) renewToken(ctx context.Context, p *pass, credential *member.Credential, user string, now time.Time) error {
	if credential.RenewAt.IsZero() || now.Before(credential.RenewAt) {
		return nil
	}
	token, err := p.connection.Renew(ctx, credential, user)
	if err != nil {
		return err
	}
	// The version guards against overwriting a token that someone has just rotated.
	before := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: credential.Secret.Namespace, Name: credential.Secret.Name, ResourceVersion: credential.ResourceVersion,
	}}
	secret := before.DeepCopy()
	secret.Annotations = map[string]string{v1alpha1.AnnotationRenewedAt: now.UTC().Format(time.RFC3339)}
	secret.Data = map[string][]byte{v1alpha1.SecretKeyToken: []byte(token)}
	err = r.Hub.Patch(ctx, secret, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	if err != nil && !apierrors.IsConflict(err) {
		// Only the reason is passed on: an admission error can quote the object, and so the token.
		return fmt.Errorf("the hub did not accept the write to Secret %s (%s)", credential.Secret, apierrors.ReasonForError(err))
	}
	r.Registry.SecretChanged(credential.Secret)
	if err == nil {
		r.event(p.cluster, corev1.EventTypeNormal, "TokenRenewed", fmt.Sprintf("renewed the token in Secret %s", credential.Secret))
	}
	return nil
}

// noteOverdueRenewal reports a renewal that cannot even be tried, because the member is not usable.
func (r *ClusterReconciler) noteOverdueRenewal(p *pass) {
	if p.connection == nil {
		return
	}
	if due := grant.Earliest(p.connection.Manager.RenewAt, p.connection.Impersonator.RenewAt); due.IsZero() || r.Clock.Now().Before(due) {
		p.wakeBy(due)
	} else {
		p.renewalFailed("the Cluster is not Ready")
	}
}

func (p *pass) renewalFailed(cause string) {
	p.set(v1alpha1.ConditionTokensRenewed, metav1.ConditionFalse, v1alpha1.ReasonRenewalFailed, fmt.Sprintf(
		"%s; mend that before the token expires at %s, or run `kubectl fleetauth join` again", cause, tokenExpiry(p.connection).UTC().Format(time.RFC3339)))
}

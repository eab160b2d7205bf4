// Package access gives access to members and answers questions about it, with the caller's own login on the hub.
package access

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/internal/kube"
)

// Explanation is the answer of explain.
type Explanation struct {
	Cluster string `json:"cluster"`
	// User and Groups are the caller as the hub knows them.
	User      string           `json:"user"`
	Groups    []string         `json:"groups"`
	Allowed   bool             `json:"allowed"`
	Available bool             `json:"available"`
	Access    []proxyv1.Access `json:"access,omitempty"`
	// Lock shuts out someone whom a grant names.
	Lock *proxyv1.Lock `json:"lock,omitempty"`
	// SeenAs is the user that the member really saw, if that is not the one in Access.
	SeenAs string `json:"seenAs,omitempty"`
	// Refusal is the answer of the hub or the gateway to someone whom a grant names, and who still may not enter.
	Refusal string `json:"refusal,omitempty"`
	// Rules are what the member allows in Namespace to the identity that it sees for create.
	Namespace string                                    `json:"namespace"`
	Rules     *authorizationv1.SubjectRulesReviewStatus `json:"rules,omitempty"`
	// RulesUnknown says why the member could not be asked.
	RulesUnknown string `json:"rulesUnknown,omitempty"`
}

// Fill answers for the Cluster and the Namespace that are set.
func (e *Explanation) Fill(ctx context.Context, hub *kube.Server) error {
	caller, err := hub.WhoAmI(ctx)
	if err != nil {
		return kube.OnHub("asking the hub who you are", err)
	}
	e.User, e.Groups = caller.User, caller.Groups
	clusters, err := hub.Accessible(ctx, e.Cluster)
	if err != nil || len(clusters) == 0 {
		return err
	}
	if e.Lock = clusters[0].Lock; e.Lock != nil {
		return nil
	}
	e.Allowed, e.Available, e.Access = true, clusters[0].Available, clusters[0].Access
	member, err := hub.Through(e.Cluster)
	if err != nil {
		return err
	}
	if e.tryRequest(ctx, member); !e.Allowed {
		return nil
	}
	if !slices.ContainsFunc(e.Access, MayAsk) {
		e.RulesUnknown = "asking the member is a POST, and no grant gives create on " + proxyv1.ProxyResource
		return nil
	}
	if seen, err := member.WhoAmI(ctx); err == nil && seen.User != e.Access[slices.IndexFunc(e.Access, MayAsk)].User {
		e.SeenAs = seen.User
	}
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: e.Namespace}}
	if review, err = member.Clientset.AuthorizationV1().SelfSubjectRulesReviews().Create(ctx, review, metav1.CreateOptions{}); err != nil {
		e.RulesUnknown = err.Error()
	} else {
		e.Rules = &review.Status
	}
	return nil
}

// tryRequest makes a real request, since the gateway lists a grant before the hub's authorizer and the
// member have learnt of it. No method changes anything at /version.
func (e *Explanation) tryRequest(ctx context.Context, member *kube.Server) {
	var verbs []string
	for _, access := range e.Access {
		verbs = append(verbs, access.Verbs...)
	}
	method := http.MethodGet
	if len(verbs) > 0 && !slices.Contains(verbs, "get") {
		method = map[string]string{"create": http.MethodPost, "update": http.MethodPut, "patch": http.MethodPatch, "delete": http.MethodDelete}[verbs[0]]
	}
	err := member.Clientset.RESTClient().Verb(method).AbsPath("/version").MaxRetries(0).Do(ctx).Error()
	var status *apierrors.StatusError
	switch {
	case err == nil || apierrors.IsMethodNotSupported(err):
	case !apierrors.IsForbidden(err):
		e.Available = false
	// The member's own 403 names no such group, and means that the caller is in.
	case errors.As(err, &status) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Group == proxyv1.Group:
		e.Allowed, e.Refusal = false, err.Error()
	}
}

// MayAsk reports whether an identity may ask the member for its rights, which is a POST.
func MayAsk(access proxyv1.Access) bool { return slices.Contains(access.Verbs, "create") }

// ResourceName spells a resource as `kubectl auth can-i` takes it.
func ResourceName(group, resource string) string {
	resource, subresource, _ := strings.Cut(resource, "/")
	return strings.TrimSuffix(strings.TrimSuffix(resource+"."+group, ".")+"/"+subresource, "/")
}

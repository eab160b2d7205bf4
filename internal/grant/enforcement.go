package grant

import (
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// UngrantedRight returns a right that no role spells out, for asking whether a server enforces RBAC.
func UngrantedRight() *authorizationv1.ResourceAttributes {
	return &authorizationv1.ResourceAttributes{Verb: "delete", Group: v1alpha1.GroupVersion.Group, Resource: "rbac-enforcement-checks"}
}

// BypassesRBAC reads the answer to that question. A wildcard role gives the right too, but RBAC then
// names itself in the reason, where AlwaysAllow gives none.
func BypassesRBAC(answer authorizationv1.SubjectAccessReviewStatus) bool {
	return answer.Allowed && !strings.HasPrefix(answer.Reason, "RBAC:")
}

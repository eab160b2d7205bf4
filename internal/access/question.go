package access

import (
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/kube"
)

// Question is what who-can asks of each member.
type Question struct {
	Verb string
	// Resource is TYPE[.GROUP], with /SUBRESOURCE or /NAME after it if need be; or a path such as /metrics.
	Resource string
	// Namespace is empty for any.
	Namespace string
}

// action is a Question in one member's own names.
type action struct {
	rbacv1.PolicyRule
	namespace string
	// inNamespaces says that a RoleBinding can allow it.
	inNamespaces bool
	// doubt is for the person who asked, if they may have meant something else. RBAC can name anything.
	doubt string
}

// resolve reads the resource as kubectl would, with its short and singular names.
func (q *Question) resolve(member *kube.Server) (*action, error) {
	a := &action{PolicyRule: rbacv1.PolicyRule{Verbs: []string{q.Verb}}, namespace: q.Namespace}
	if _, known := gatewayVerbs[q.Verb]; !known && !slices.Contains([]string{rbacv1.VerbAll, "impersonate", "bind", "escalate", "approve", "sign", "use", "post", "put"}, q.Verb) {
		a.doubt = fmt.Sprintf("%q is no verb of Kubernetes' own, such as get, list or create", q.Verb)
	}
	if strings.HasPrefix(q.Resource, "/") {
		a.NonResourceURLs = []string{q.Resource}
		return a, nil
	}
	text, rest, _ := strings.Cut(q.Resource, "/")
	wanted := schema.ParseGroupResource(strings.ToLower(text))
	_, lists, err := member.Clientset.Discovery().ServerGroupsAndResources()
	a.APIGroups, a.Resources, a.inNamespaces = []string{wanted.Group}, []string{wanted.Resource}, true
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		at := slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool {
			return !strings.Contains(r.Name, "/") && (r.Name == wanted.Resource || r.SingularName == wanted.Resource || slices.Contains(r.ShortNames, wanted.Resource))
		})
		if at >= 0 && (wanted.Group == "" || wanted.Group == version.Group) {
			a.take(version.Group, list.APIResources[at], list.APIResources, rest)
			return a, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("finding the resource %s: %w", text, err)
	}
	// These are RBAC's own, and in no discovery.
	if !slices.Contains([]string{rbacv1.ResourceAll, "users", "groups"}, wanted.Resource) {
		a.doubt = fmt.Sprintf("it serves no resource %q", text)
	}
	if rest != "" {
		a.ResourceNames = []string{rest}
	}
	if wanted.Resource == rbacv1.ResourceAll && wanted.Group == "" {
		a.APIGroups = []string{rbacv1.APIGroupAll}
	}
	return a, nil
}

func (a *action) take(group string, resource metav1.APIResource, siblings []metav1.APIResource, rest string) {
	a.APIGroups, a.Resources = []string{group}, []string{resource.Name}
	// A request for one namespace counts as being in it.
	a.inNamespaces = resource.Namespaced || group == "" && resource.Name == "namespaces" && slices.Contains([]string{"get", "update", "patch", "delete"}, a.Verbs[0])
	if slices.ContainsFunc(siblings, func(r metav1.APIResource) bool { return r.Name == resource.Name+"/"+rest }) {
		a.Resources[0] += "/" + rest
	} else if rest != "" {
		a.ResourceNames = []string{rest}
		if slices.ContainsFunc(siblings, func(r metav1.APIResource) bool { return strings.HasPrefix(r.Name, resource.Name+"/") }) {
			a.doubt = fmt.Sprintf("%s has no subresource %q, so that is taken for a name", resource.Name, rest)
		}
	}
}

// gatewayVerbs says which verb on clusters/proxy a request takes. Any other, such as bind, can come with any request.
var gatewayVerbs = map[string]grant.Verbs{
	"get": grant.Get, "list": grant.Get, "watch": grant.Get, "create": grant.Create,
	"update": grant.Update, "patch": grant.Patch, "delete": grant.Delete, "deletecollection": grant.Delete,
}

// allowedBy reports whether a holding allows the action. If it does so only on some objects, it names them.
func (a *action) allowedBy(h grant.Holding) (names []string, allowed bool) {
	if in := h.Via.Namespace; in != "" && (!a.inNamespaces || a.namespace != "" && a.namespace != in) {
		return nil, false
	}
	if need, known := gatewayVerbs[a.Verbs[0]]; known && h.Origin == grant.FromHub && h.Verbs&need == 0 {
		return nil, false
	}
	if allowed = covers(h.Rules, a.PolicyRule); allowed || len(a.ResourceNames) > 0 {
		return nil, allowed
	}
	for _, rule := range h.Rules {
		only := rule.ResourceNames
		if rule.ResourceNames = nil; covers([]rbacv1.PolicyRule{rule}, a.PolicyRule) {
			names = append(names, only...)
		}
	}
	return names, len(names) > 0
}

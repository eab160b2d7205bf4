package grant

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
)

// Verbs is a set of verbs on clusters/proxy.
type Verbs uint8

// The verbs that a proxied request can have. A list or a watch in the member is a get here.
const (
	Get Verbs = 1 << iota
	Create
	Update
	Patch
	Delete
	AllVerbs = Get | Create | Update | Patch | Delete
)

var verbNames = []string{"get", "create", "update", "patch", "delete"}

// Each returns the verbs of the set one by one.
func (v Verbs) Each() []Verbs {
	var each []Verbs
	for verb := Get; verb <= Delete; verb <<= 1 {
		if v&verb != 0 {
			each = append(each, verb)
		}
	}
	return each
}

// Names returns the verbs as RBAC spells them.
func (v Verbs) Names() []string {
	var names []string
	for i, name := range verbNames {
		if v&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// RuleVerbs returns the verbs that a rule grants on clusters/proxy: none unless Kubernetes would
// match it and it spells out the group or the resource.
func RuleVerbs(rule rbacv1.PolicyRule) Verbs {
	group := slices.Contains(rule.APIGroups, proxyv1.Group)
	resource := slices.Contains(rule.Resources, proxyv1.ProxyResource)
	anyGroup := slices.Contains(rule.APIGroups, rbacv1.APIGroupAll)
	anyResource := slices.Contains(rule.Resources, rbacv1.ResourceAll) || slices.Contains(rule.Resources, "*/proxy")
	if granted := group && (resource || anyResource) || resource && anyGroup; !granted {
		return 0
	}
	if slices.Contains(rule.Verbs, rbacv1.VerbAll) {
		return AllVerbs
	}
	var verbs Verbs
	for i, name := range verbNames {
		if slices.Contains(rule.Verbs, name) {
			verbs |= 1 << i
		}
	}
	return verbs
}

// scope is one cluster or all of them. It is no plain string, because a resourceName can be any string.
type scope struct {
	cluster string
	all     bool
}

// clusterVerbs is what a ClusterRole allows on clusters/proxy.
type clusterVerbs map[scope]Verbs

func clusterVerbsOf(role *rbacv1.ClusterRole) clusterVerbs {
	opened := clusterVerbs{}
	for _, rule := range role.Rules {
		verbs := RuleVerbs(rule)
		if verbs == 0 {
			continue
		}
		if len(rule.ResourceNames) == 0 {
			opened[scope{all: true}] |= verbs
		}
		for _, name := range rule.ResourceNames {
			opened[scope{cluster: name}] |= verbs
		}
	}
	return opened
}

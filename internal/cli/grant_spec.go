package cli

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

var presets = []string{string(v1alpha1.PresetAuthDelegator), string(v1alpha1.PresetExtensionAPIServer), string(v1alpha1.PresetMetricsReader), string(v1alpha1.PresetAuditor)}

// bindingFlags describe a FleetBinding.
type bindingFlags struct {
	subjectFlags
	termFlags
	clusterFlags
	namespaces                   []string
	clusterRoles, roles, presets []string
	namespaceSelector            string
	includeHub                   bool
	subjectsFrom                 string
}

func (f *bindingFlags) addTo(command *cobra.Command) {
	f.subjectFlags.addTo(command)
	f.termFlags.addTo(command, "access")
	flags := command.Flags()
	flags.StringVar(&f.subjectsFrom, "subjects-from", string(v1alpha1.SubjectsFromHub), "Whose identities the subjects are: Hub or Member")
	flags.StringSliceVar(&f.clusters, "cluster", nil, "Where: Clusters by name")
	flags.StringVarP(&f.selector, "cluster-selector", "l", "", "Where: Clusters by label, such as env=staging")
	flags.BoolVar(&f.all, "all-clusters", false, "Where: every Cluster, those that join later too")
	flags.BoolVar(&f.includeHub, "include-hub", false, "Where: let --all-clusters or --cluster-selector pick the hub, which holds every member's tokens")
	flags.StringSliceVar(&f.clusterRoles, "clusterrole", nil, "What: ClusterRoles of the member")
	flags.StringSliceVar(&f.roles, "role", nil, "What: Roles in each of the namespaces")
	flags.StringSliceVar(&f.presets, "preset", nil, "What: "+strings.Join(presets, ", "))
	flags.StringSliceVarP(&f.namespaces, "namespace", "n", nil, "Bind the roles only in these namespaces of the member")
	flags.StringVar(&f.namespaceSelector, "namespace-selector", "", "Bind the roles only in the member's namespaces with these labels")
	_ = command.RegisterFlagCompletionFunc("preset", cobra.FixedCompletions(presets, cobra.ShellCompDirectiveNoFileComp))
}

func (f *bindingFlags) spec(now time.Time) (spec v1alpha1.FleetBindingSpec, err error) {
	spec.ExpiresAt, err = f.end(now)
	if err = errors.Join(f.who(&spec), f.where(&spec), f.what(&spec), err); err != nil {
		return spec, exitError{err, ExitUsage}
	}
	return spec, nil
}

func (f *bindingFlags) who(spec *v1alpha1.FleetBindingSpec) (err error) {
	if spec.Subjects, err = f.subjects(); err != nil {
		return err
	}
	switch strings.ToLower(f.subjectsFrom) {
	case "member":
		spec.SubjectsFrom = v1alpha1.SubjectsFromMember
		return nil
	case "hub":
		spec.SubjectsFrom = v1alpha1.SubjectsFromHub
	default:
		return usagef("--subjects-from is Hub or Member, not %q", f.subjectsFrom)
	}
	for _, subject := range spec.Subjects {
		if why := grant.Reserved(subject); why != "" {
			return usagef("%s %q cannot enter through the gateway: %s; for a member's own identity add --subjects-from=Member", subject.Kind, subject.Name, why)
		}
	}
	return nil
}

// parseAccount also takes NAMESPACE:NAME, as kubectl writes it.
func parseAccount(flag, text string) (v1alpha1.Subject, error) {
	namespace, name, _ := strings.Cut(strings.Replace(text, ":", "/", 1), "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return v1alpha1.Subject{}, usagef("%s=%q is not a ServiceAccount; write NAMESPACE/NAME", flag, text)
	}
	return v1alpha1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}, nil
}

func (f *bindingFlags) where(spec *v1alpha1.FleetBindingSpec) (err error) {
	if err := f.checkOneWay(); err != nil {
		return err
	}
	spec.ClusterNames, spec.AllClusters, spec.IncludeHub = f.clusters, f.all, f.includeHub
	spec.ClusterSelector, err = parseSelector("--cluster-selector", f.selector)
	for _, name := range f.clusters {
		err = cmp.Or(err, checkName(name))
	}
	return err
}

// notEquals matches the one operator of kubectl's -l that a LabelSelector spells another way.
var notEquals = regexp.MustCompile(`!=\s*([\w.-]+)`)

func parseSelector(flag, text string) (*metav1.LabelSelector, error) {
	if text == "" {
		return nil, nil
	}
	text = notEquals.ReplaceAllString(text, " notin ($1)")
	selector, err := metav1.ParseToLabelSelector(text)
	if err != nil {
		return nil, usagef("%s: %w; write terms such as env=prod or 'env notin (dev,test)'", flag, err)
	}
	// It has just been parsed.
	terms, _ := labels.ParseToRequirements(text)
	equated := map[string]bool{}
	for _, term := range terms {
		if slices.Contains(term.ValuesUnsorted(), "") {
			return nil, usagef("%s has an empty value for %s; give it one, or leave the term out", flag, term.Key())
		}
		if term.Operator() == selection.Equals || term.Operator() == selection.DoubleEquals {
			// A LabelSelector would keep only the last.
			if equated[term.Key()] {
				return nil, usagef("%s has %s= twice; for either value, write '%s in (a,b)'", flag, term.Key(), term.Key())
			}
			equated[term.Key()] = true
		}
	}
	return selector, nil
}

func (f *bindingFlags) what(spec *v1alpha1.FleetBindingSpec) error {
	selector, err := parseSelector("--namespace-selector", f.namespaceSelector)
	scoped := len(f.namespaces) > 0 || selector != nil
	switch {
	case err != nil:
		return err
	case len(f.clusterRoles)+len(f.roles)+len(f.presets) == 0:
		return usagef("say what, with --clusterrole, --role or --preset")
	case len(f.roles) > 0 && !scoped:
		return usagef("a --role lives in a namespace; add --namespace or --namespace-selector")
	case len(f.presets) > 0 && scoped:
		return usagef("a --preset takes no namespace; give it a FleetBinding of its own")
	}
	for _, namespace := range f.namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return usagef("--namespace=%q cannot name a namespace", namespace)
		}
	}
	for _, name := range f.clusterRoles {
		spec.Roles = append(spec.Roles, v1alpha1.RoleGrant{ClusterRole: name, ClusterWide: !scoped, Namespaces: f.namespaces, NamespaceSelector: selector})
	}
	for _, name := range f.roles {
		spec.Roles = append(spec.Roles, v1alpha1.RoleGrant{Role: name, Namespaces: f.namespaces, NamespaceSelector: selector})
	}
	for _, name := range f.presets {
		if !slices.Contains(presets, name) {
			return usagef("there is no preset %q; write one of %s", name, strings.Join(presets, ", "))
		}
		spec.Roles = append(spec.Roles, v1alpha1.RoleGrant{Preset: v1alpha1.Preset(name)})
	}
	return nil
}

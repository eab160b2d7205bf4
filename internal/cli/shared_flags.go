package cli

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// checkFilled refuses a flag of the command's own that is given but empty. That is most often an
// unset shell variable, and leaving the flag out would mean more.
func checkFilled(command *cobra.Command) (err error) {
	command.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, is := flag.Value.(pflag.SliceValue); is {
			values = list.GetSlice()
		}
		blank := func(value string) bool { return strings.TrimSpace(value) == "" }
		if flag.Changed && flag.Name != "dry-run" && (len(values) == 0 || slices.ContainsFunc(values, blank)) {
			err = usagef("--%s is empty; give it a value, or leave it out", flag.Name)
		}
	})
	return err
}

// subjectFlags say who.
type subjectFlags struct{ users, groups, accounts []string }

func (f *subjectFlags) addTo(command *cobra.Command) {
	// A user's or a group's name may have commas, as LDAP's do.
	command.Flags().StringArrayVar(&f.users, "user", nil, "Who: a user; may be repeated")
	command.Flags().StringArrayVar(&f.groups, "group", nil, "Who: a group; may be repeated")
	command.Flags().StringSliceVar(&f.accounts, "serviceaccount", nil, "Who: ServiceAccounts, each as NAMESPACE/NAME")
}

func (f *subjectFlags) subjects() (subjects []v1alpha1.Subject, _ error) {
	for _, user := range f.users {
		subjects = append(subjects, v1alpha1.Subject{Kind: rbacv1.UserKind, Name: strings.TrimSpace(user)})
	}
	for _, group := range f.groups {
		subjects = append(subjects, v1alpha1.Subject{Kind: rbacv1.GroupKind, Name: strings.TrimSpace(group)})
	}
	for _, account := range f.accounts {
		subject, err := parseAccount("--serviceaccount", strings.TrimSpace(account))
		if err != nil {
			return nil, err
		}
		subjects = append(subjects, subject)
	}
	if len(subjects) == 0 {
		return nil, usagef("say who, with --user, --group or --serviceaccount")
	}
	return subjects, nil
}

// clusterFlags say where.
type clusterFlags struct {
	clusters []string
	selector string
	all      bool
}

// ways counts the flags that are given.
func (f *clusterFlags) ways() int {
	return len(slices.DeleteFunc([]bool{len(f.clusters) > 0, f.selector != "", f.all}, func(given bool) bool { return !given }))
}

func (f *clusterFlags) checkOneWay() error {
	if f.ways() != 1 {
		return usagef("say where, with exactly one of --cluster, --cluster-selector and --all-clusters")
	}
	return nil
}

// term is the value of --for: a Go duration, with days before it if need be.
type term time.Duration

var leadingDays = regexp.MustCompile(`^(\d{1,4})d(\d.*)?$`)

func (t *term) String() string { return time.Duration(*t).String() }
func (t *term) Type() string   { return "duration" }

func (t *term) Set(value string) error {
	if parts := leadingDays.FindStringSubmatch(value); parts != nil {
		// The pattern admits only digits.
		days, _ := strconv.Atoi(parts[1])
		value = strconv.Itoa(24*days) + "h" + parts[2]
	}
	parsed, err := time.ParseDuration(value)
	if err != nil {
		return errors.New("write a time such as 30m, 2h or 14d")
	}
	*t = term(parsed)
	return nil
}

// duration returns the term for an AccessRequest, or "" if the flag was not given.
func (t *term) duration(command *cobra.Command) (v1alpha1.Duration, error) {
	if !command.Flags().Changed("for") {
		return "", nil
	}
	if time.Duration(*t) < time.Second {
		return "", usagef("--for must be at least 1s")
	}
	return v1alpha1.DurationOf(time.Duration(*t)), nil
}

// termFlags say until when.
type termFlags struct {
	term    term
	until   string
	changed func(flag string) bool
}

func (f *termFlags) addTo(command *cobra.Command, what string) {
	f.changed = command.Flags().Changed
	command.Flags().Var(&f.term, "for", "End the "+what+" after this time, such as 2h or 14d")
	command.Flags().StringVar(&f.until, "until", "", "End the "+what+" at this RFC 3339 time, such as 2030-01-31T18:00:00Z")
}

// end returns nil for no end.
func (f *termFlags) end(now time.Time) (_ *metav1.Time, err error) {
	end := now.Add(time.Duration(f.term))
	switch {
	case f.changed("for") && f.changed("until"):
		return nil, usagef("give --for or --until, not both")
	case f.changed("until"):
		if end, err = time.Parse(time.RFC3339, f.until); err != nil {
			return nil, usagef("--until=%q is not an RFC 3339 time with a zone, such as 2030-01-31T18:00:00Z", f.until)
		}
	case !f.changed("for"):
		return nil, nil
	}
	if end = end.Truncate(time.Second); !end.After(now) {
		return nil, usagef("it would end at %s, which is not in the future; correct --for or --until", end.UTC().Format(time.RFC3339))
	}
	return &metav1.Time{Time: end}, nil
}

// parseReason puts a reason on one line.
func parseReason(text string) (v1alpha1.Reason, error) {
	if text = strings.Join(strings.Fields(text), " "); text == "" {
		return "", usagef("say why, with --reason")
	}
	return v1alpha1.Reason(text), nil
}

package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/internal/access"
	"github.com/fleetauth/fleetauth/internal/grant"
)

const groupsUnknown = "The hub does not know a user's groups: only their login says which they are in. This leaves out what other groups give; name each with "

func (p *plugin) accessCommand() *cobra.Command {
	var output format
	var who grant.UserInfo
	var account string
	command := &cobra.Command{
		Use:   "access",
		Short: "Show your clusters, roles and namespaces, until when, and why",
		Long: `Show each cluster on which a grant names you, with its roles and namespaces, when it ends, and the grant
that says so. Any hub login may ask about itself. Asking about someone else takes the ClusterRole fleetauth-auditor.`,
		Example: `  kubectl fleetauth access
  kubectl fleetauth access --user=ada --group=dev`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			if account != "" {
				subject, err := parseAccount("--serviceaccount", account)
				if err != nil || who.User != "" {
					return cmp.Or(err, usagef("give --user or --serviceaccount, not both"))
				}
				who.User = serviceaccount.MakeUsername(subject.Namespace, subject.Name)
			}
			return p.access(command, who, output)
		},
	}
	output.addTo(command)
	command.Flags().StringVar(&who.User, "user", "", "Answer for this user")
	command.Flags().StringArrayVar(&who.Groups, "group", nil, "Answer for someone in this group; may be repeated")
	command.Flags().StringVar(&account, "serviceaccount", "", "Answer for this ServiceAccount, as NAMESPACE/NAME")
	return command
}

func (p *plugin) access(command *cobra.Command, who grant.UserInfo, output format) error {
	if err := checkFilled(command); err != nil {
		return err
	}
	hub, err := p.hub()
	if err != nil {
		return err
	}
	var overview *access.Overview
	if who.User == "" && len(who.Groups) == 0 {
		p.warnOfGroups()
		overview, err = access.Mine(command.Context(), hub)
	} else {
		p.progress(groupsUnknown + "--group.")
		overview, err = access.Of(command.Context(), hub, grant.Caller(who.User, who.Groups))
	}
	if err != nil {
		return err
	}
	if output != "" {
		return output.print(p.Out, overview)
	}
	rows := [][]string{{"CLUSTER", "ROLE", "NAMESPACES", "EXPIRES", "GRANTED BY", "TO"}}
	for _, cluster := range overview.Clusters {
		if lock := cluster.Lock; lock != nil {
			rows = append(rows, []string{cluster.Cluster, "locked out: " + lock.Reason, "-", access.Expiry(lock.ExpiresAt), "Lock/" + lock.Name, "-"})
			continue
		}
		for _, given := range cluster.Grants {
			for _, role := range roleCells(given) {
				rows = append(rows, []string{cluster.Cluster, role[0], role[1], access.Expiry(given.ExpiresAt), grantName(given.Binding, given.Request), given.Kind + "/" + given.Name})
			}
		}
	}
	return printRows(p.Out, rows, p.suggest("No grant gives access to any cluster. `kubectl fleetauth request` lists what you may ask for."))
}

// warnOfGroups speaks up when --as names a user, and nothing names their groups.
func (p *plugin) warnOfGroups() {
	if *p.hubFlags.Impersonate != "" && len(*p.hubFlags.ImpersonateGroup) == 0 {
		p.progress(groupsUnknown + "--as-group.")
	}
}

func grantName(binding, request string) string {
	if request != "" {
		return "AccessRequest/" + request
	}
	return binding
}

// roleCells returns a role and its namespaces for each of a grant's roles.
func roleCells(given proxyv1.Grant) (cells [][2]string) {
	for _, role := range given.Roles {
		cells = append(cells, [2]string{grant.RoleName(role), cmp.Or(strings.Join(grant.RoleScope(role), ","), "*")})
	}
	if len(cells) > 0 {
		return cells
	}
	role := "as the member's RBAC says"
	if len(given.Verbs) < len(grant.AllVerbs.Each()) {
		role = fmt.Sprintf("%s, for %s only", role, listed(given.Verbs))
	}
	return [][2]string{{role, "-"}}
}

package access

import (
	"crypto/sha256"
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/shell"
)

// GrantCommand returns a command that lets a user look at a cluster. For a user who cannot be
// granted, such as system:admin, it leaves a group to be filled in.
func GrantCommand(user, cluster string) string {
	subject := "--user=" + shell.Word(user)
	if grant.Reserved(v1alpha1.Subject{Kind: rbacv1.UserKind, Name: user}) != "" {
		subject = "--group=GROUP"
	}
	return "kubectl fleetauth grant " + nameFor("view", cluster, user) + " " + subject + " --cluster=" + cluster + " --clusterrole=view"
}

// nameFor makes a name for a FleetBinding that is offered to the user.
func nameFor(words ...string) string {
	name := strings.Join(strings.FieldsFunc(strings.ToLower(strings.Join(words, "-")), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	}), "-")
	return strings.TrimRight(name[:min(len(name), validation.LabelValueMaxLength)], "-")
}

// UniqueName is nameFor with a hash, for a FleetBinding that is applied and could replace another.
func UniqueName(words ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(words, "/")))
	name, suffix := nameFor(words...), fmt.Sprintf("-%x", sum[:4])
	return strings.TrimRight(name[:min(len(name), validation.LabelValueMaxLength-len(suffix))], "-") + suffix
}

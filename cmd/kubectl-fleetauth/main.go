// Command kubectl-fleetauth is the kubectl plugin of fleetauth.
package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The logins that kubectl knows.
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/fleetauth/fleetauth/internal/cli"
)

func main() {
	log.SetLogger(logr.Discard())
	args := os.Args[1:]
	// kubectl completes a plugin by running kubectl_complete-fleetauth, which can be a link to this program.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	os.Exit(cli.Run(context.Background(), args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}

// Command kubectl-fleetauth is the kubectl plugin of fleetauth.
package main

import (
	"context"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The logins that kubectl knows.
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/fleetauth/fleetauth/internal/cli"
)

func main() {
	log.SetLogger(logr.Discard())
	os.Exit(cli.Run(context.Background(), os.Args[1:], genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}

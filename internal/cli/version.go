package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/fleetauth/fleetauth/internal/version"
)

// Build is the answer of version.
type Build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (p *plugin) versionCommand() *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:               "version",
		Short:             "Print the plugin's version",
		Example:           "  kubectl fleetauth version -o json",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			build := Build{version.String(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			if output != "" {
				return output.print(p.Out, build)
			}
			_, err := fmt.Fprintf(p.Out, "kubectl-fleetauth %s (%s, %s)\n", build.Version, build.Go, build.Platform)
			return err
		},
	}
	output.addTo(command)
	return command
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/access"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/report"
)

func (p *plugin) addReviewFlags(command *cobra.Command, f *clusterFlags) {
	command.Flags().StringSliceVar(&f.clusters, "cluster", nil, "Ask these Clusters")
	command.Flags().StringVarP(&f.selector, "cluster-selector", "l", "", "Ask the Clusters with these labels, such as env=prod")
	command.Flags().BoolVar(&f.all, "all-clusters", false, "Ask every Cluster")
	_ = command.RegisterFlagCompletionFunc("cluster", p.completeCluster)
}

func (p *plugin) review(ctx context.Context, f *clusterFlags, question *access.Question) (*access.Review, error) {
	selector, err := labels.Parse(f.selector)
	if err != nil {
		return nil, usagef("--cluster-selector: %w", err)
	}
	if err := f.checkOneWay(); err != nil {
		return nil, err
	}
	hub, err := p.hub()
	if err != nil {
		return nil, err
	}
	clusters, err := access.Clusters(ctx, hub)
	if err != nil {
		return nil, err
	}
	for _, name := range f.clusters {
		if !slices.ContainsFunc(clusters, func(cluster v1alpha1.Cluster) bool { return cluster.Name == name }) {
			return nil, fmt.Errorf("the hub has no Cluster %q; see `kubectl get fcl`", name)
		}
	}
	clusters = slices.DeleteFunc(clusters, func(cluster v1alpha1.Cluster) bool {
		return len(f.clusters) > 0 && !slices.Contains(f.clusters, cluster.Name) || !selector.Matches(labels.Set(cluster.Labels))
	})
	if len(clusters) == 0 {
		return nil, errors.New("no Cluster matches; see `kubectl get fcl --show-labels`")
	}
	return access.Reviewer{Hub: hub, Question: question, Progress: p.progress}.Review(ctx, clusters)
}

// incomplete fails a review that has unknown members, after it has been printed.
func incomplete(review *access.Review) error {
	unknown := review.Unknown()
	if len(unknown) == 0 {
		return nil
	}
	return fmt.Errorf("the answer is unknown for %d of %d clusters: %s\nEach must be Ready, and give you the preset auditor. "+forAnAdmin+":\n"+
		"  kubectl fleetauth grant NEW-NAME --group=GROUP --all-clusters --include-hub --preset=auditor", len(unknown), len(review.Clusters), grant.Abridge(unknown, ", "))
}

func (p *plugin) reportCommand() *cobra.Command {
	var where clusterFlags
	var output string
	command := &cobra.Command{
		Use:   "report",
		Short: "Write the fleet's access as a page, a spreadsheet or JSON",
		Long: `Read each member's RBAC, and write who has which role through fleetauth. The page is one file that loads nothing.
A member that cannot be asked is listed as unknown, and the exit code is then 1.`,
		Example: `  kubectl fleetauth report -o html > access.html
  kubectl fleetauth report -o csv --cluster-selector=env=prod > access.csv`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(command *cobra.Command, _ []string) error { return p.report(command, &where, output) },
	}
	p.addReviewFlags(command, &where)
	command.Flags().StringVarP(&output, "output", "o", "", "The format: html, csv or json")
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"html", "csv", "json"}, cobra.ShellCompDirectiveNoFileComp))
	return command
}

func (p *plugin) report(command *cobra.Command, where *clusterFlags, output string) error {
	write := map[string]func(*access.Review) error{
		"html": func(review *access.Review) error { return report.HTML(p.Out, review) },
		"csv":  func(review *access.Review) error { return report.CSV(p.Out, review) },
		"json": func(review *access.Review) error { return format("json").print(p.Out, review) },
	}[output]
	if write == nil {
		return usagef("say how, with -o html, -o csv or -o json")
	}
	if err := checkFilled(command); err != nil {
		return err
	}
	where.all = where.all || where.ways() == 0
	review, err := p.review(command.Context(), where, nil)
	if err != nil {
		return err
	}
	return cmp.Or(write(review), incomplete(review))
}

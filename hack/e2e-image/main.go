// Command e2e-image runs the e2e specs against local clusters, with the operator's image in a plain
// Docker container. It is for Linux hosts on which kind cannot run.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/fleetauth/fleetauth/internal/testfleet"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "e2e-image:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) != 2 {
		return errors.New("usage: e2e-image IMAGE")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Println("Starting a hub and two members.")
	fleet, err := testfleet.Start(ctx, testfleet.ServerOptions{Name: "hub"}, testfleet.ServerOptions{Name: "cz01"}, testfleet.ServerOptions{Name: "cz02"})
	if err != nil {
		return err
	}
	defer fleet.Stop()

	operator := container{name: filepath.Base(fleet.Dir), image: os.Args[1]}
	defer operator.remove()
	if err = operator.start(ctx, fleet); err == nil {
		err = errors.Join(test(ctx, fleet, "./e2e"), test(ctx, fleet, "./e2e/kind", "-ginkgo.label-filter=!node"))
	}
	if err == nil {
		err = operator.stop(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w\nThe end of the operator's log:\n%s", err, operator.log())
	}
	fmt.Println("The image passed, and exited cleanly on SIGTERM.")
	return nil
}

func test(ctx context.Context, fleet *testfleet.Fleet, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", append([]string{"test", "-count=1", "-timeout=30m", "-v"}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = testfleet.Root(), os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(),
		"E2E_HUB_KUBECONFIG="+fleet.Hub.Kubeconfig,
		"E2E_MEMBER_KUBECONFIG="+fleet.Members[0].Kubeconfig, "E2E_MEMBER_ENDPOINT="+fleet.Members[0].Config.Host,
		"E2E_OTHER_KUBECONFIG="+fleet.Members[1].Kubeconfig, "E2E_OTHER_ENDPOINT="+fleet.Members[1].Config.Host,
		// With no node, the image is only ever named.
		"E2E_WORKLOAD_IMAGE=never-run")
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("testing %s: %w", args[0], err)
	}
	return nil
}

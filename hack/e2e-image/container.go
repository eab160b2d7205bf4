package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
)

// container is the operator, confined as its pod would be.
type container struct{ name, image string }

// start runs the image as its own user, and lets it find the hub as a pod does. It shares the
// host's network because the clusters listen only on loopback.
func (c container) start(ctx context.Context, fleet *testfleet.Fleet) error {
	account := filepath.Join(fleet.Dir, "serviceaccount")
	if err := writeAccount(ctx, account, fleet.Hub); err != nil {
		return err
	}
	ports := testfleet.NewPorts(fleet.GatewayPort)
	_, err := docker(ctx, append([]string{
		"run", "--detach", "--name=" + c.name, "--pull=never", "--network=host",
		"--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges",
		"--volume=" + account + ":/var/run/secrets/kubernetes.io/serviceaccount:ro",
		"--env=KUBERNETES_SERVICE_HOST=127.0.0.1", "--env=KUBERNETES_SERVICE_PORT=" + strconv.Itoa(fleet.Hub.Port),
		c.image, "--leader-elect",
	}, ports.Flags()...)...)
	if err != nil {
		return err
	}
	user, err := c.inspect(ctx, "{{.Config.User}}")
	if err != nil {
		return err
	}
	number, _, _ := strings.Cut(user, ":")
	if id, _ := strconv.Atoi(number); id == 0 {
		return fmt.Errorf("the image's user is %q, but runAsNonRoot needs a number above 0", user)
	}
	if err := testfleet.Until(ctx, "the container", ports.Ready); err != nil {
		return err
	}
	return fleet.Hub.AwaitGateway(ctx)
}

// writeAccount writes what the kubelet would mount.
//
//nolint:gosec // The container's user must read these; the fleet's directory keeps others out.
func writeAccount(ctx context.Context, dir string, hub *testfleet.Server) error {
	login, err := hub.OperatorConfig(ctx)
	if err != nil {
		return err
	}
	errs := []error{os.Mkdir(dir, 0o700), os.Chmod(dir, 0o755)}
	for name, content := range map[string]string{"token": login.BearerToken, "ca.crt": string(login.CAData), "namespace": v1alpha1.DefaultNamespace} {
		file := filepath.Join(dir, name)
		errs = append(errs, os.WriteFile(file, []byte(content), 0o600), os.Chmod(file, 0o644))
	}
	return errors.Join(errs...)
}

// stop allows the pod's grace period, and fails unless the operator ends well within it.
func (c container) stop(ctx context.Context) error {
	if _, err := docker(ctx, "stop", "-t", "45", c.name); err != nil {
		return err
	}
	code, err := c.inspect(ctx, "{{.State.ExitCode}}")
	if err == nil && code != "0" {
		err = fmt.Errorf("the operator exited with %s", code)
	}
	return err
}

func (c container) inspect(ctx context.Context, format string) (string, error) {
	output, err := docker(ctx, "inspect", "--format="+format, c.name)
	return strings.TrimSpace(output), err
}

func (c container) log() string {
	output, _ := docker(context.Background(), "logs", "--tail=40", c.name)
	return output
}

func (c container) remove() { _, _ = docker(context.Background(), "rm", "--force", c.name) }

func docker(ctx context.Context, args ...string) (string, error) {
	return testfleet.Output(exec.CommandContext(ctx, "docker", args...), "")
}

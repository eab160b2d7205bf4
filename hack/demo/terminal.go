package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fleetauth/fleetauth/internal/testfleet"
)

// terminal shows commands and their answers. After the first failure it does nothing more.
type terminal struct {
	fleet *testfleet.Fleet
	path  string
	err   error
}

func (t *terminal) say(text string) {
	if t.err == nil {
		say(text)
	}
}

// output runs a line of shell in the fleet's directory, as the hub's admin.
func (t *terminal) output(ctx context.Context, line string) (string, error) {
	cmd := exec.CommandContext(ctx, "sh", "-c", line)
	cmd.Dir = t.fleet.Dir
	cmd.Env = append(os.Environ(), "PATH="+t.path, "KUBECONFIG="+t.fleet.Hub.Kubeconfig, "KUBECACHEDIR="+filepath.Join(t.fleet.Dir, "kubectl-cache"))
	return testfleet.Output(cmd, "")
}

// run shows a command that must succeed.
func (t *terminal) run(ctx context.Context, line string) {
	if t.err == nil {
		fmt.Println("$", line)
		var answer string
		answer, t.err = t.output(ctx, line)
		fmt.Print(answer)
	}
}

// expect shows a command whose answer must hold a text, which may take a moment to become true.
func (t *terminal) expect(ctx context.Context, line, text string) {
	if t.err != nil {
		return
	}
	fmt.Println("$", line)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	t.err = testfleet.Until(ctx, fmt.Sprintf("the answer %q", text), func(ctx context.Context) error {
		answer, _ := t.output(ctx, line)
		if !strings.Contains(answer, text) {
			return fmt.Errorf("the answer is: %s", answer)
		}
		fmt.Println(strings.TrimRight(answer, "\n"))
		return nil
	})
}

func (t *terminal) apply(ctx context.Context, manifest string) {
	t.run(ctx, "kubectl apply -f - <<EOF"+manifest+"EOF")
}

// save writes a login for the hub as name.kubeconfig, and for each member as name-member.kubeconfig.
func (t *terminal) save(name string, login *rest.Config) {
	files := map[string]*rest.Config{name: login}
	for _, member := range t.fleet.Members {
		files[name+"-"+member.Name] = testfleet.Via(login, member.Name)
	}
	for file, config := range files {
		if t.err == nil {
			t.err = testfleet.WriteKubeconfig(filepath.Join(t.fleet.Dir, file+".kubeconfig"), config)
		}
	}
}

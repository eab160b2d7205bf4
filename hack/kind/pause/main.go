// Command pause is the sandbox process of every pod on the offline kind node.
// It holds the pod's namespaces open until the container runtime stops it.
package main

import (
	"os"
	"os/signal"
	"syscall"
)

func main() {
	// In a pod that shares its PID namespace this process inherits orphans.
	// With SIGCHLD ignored, the kernel reaps them.
	signal.Ignore(syscall.SIGCHLD)

	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	<-stop
}

package testfleet

import "syscall"

// childAttributes keep Ctrl-C for the parent, and end the child even if the parent is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

//go:build !linux

package testfleet

import "syscall"

// childAttributes leave the child in the terminal's process group, where Ctrl-C reaches it.
func childAttributes() *syscall.SysProcAttr { return nil }

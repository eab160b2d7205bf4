//go:build unix

package kubeconfig

import (
	"os"
	"syscall"
)

// keepOwner gives a new file the owner of the one that it replaces, which differs under sudo.
func keepOwner(next *os.File, old os.FileInfo) error {
	stat, known := old.Sys().(*syscall.Stat_t)
	if !known {
		return nil
	}
	// One's own file may have a group that one cannot give.
	if err := next.Chown(int(stat.Uid), int(stat.Gid)); int(stat.Uid) != os.Geteuid() {
		return err
	}
	return nil
}

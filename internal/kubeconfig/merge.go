package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Result says what Merge did with one context.
type Result string

// The results.
const (
	Added        Result = "added"
	AlreadyThere Result = "already there"
	NameInUse    Result = "skipped: the name is in use"
)

// Merge adds the fleet's contexts to one file, except where a name is in use in that or in any other
// of the user's files, which own holds.
func Merge(path string, fleet, own *clientcmdapi.Config) (map[string]Result, error) {
	results := map[string]Result{}
	return results, edit(path, func(file *clientcmdapi.Config) bool { return addContexts(file, fleet, own, results) })
}

func addContexts(file, fleet, own *clientcmdapi.Config, results map[string]Result) (changed bool) {
	for name, wanted := range fleet.Contexts {
		entry := fleet.Clusters[wanted.Cluster]
		theirContext := cmp.Or(own.Contexts[name], file.Contexts[name])
		theirEntry := cmp.Or(own.Clusters[wanted.Cluster], file.Clusters[wanted.Cluster])
		switch {
		case theirContext != nil && (theirContext.Cluster != wanted.Cluster || theirContext.AuthInfo != wanted.AuthInfo),
			theirEntry != nil && theirEntry.Server != entry.Server:
			results[name] = NameInUse
		case theirContext != nil && theirEntry != nil:
			results[name] = AlreadyThere
		default:
			results[name], changed = Added, true
			if theirContext == nil {
				file.Contexts[name] = wanted
			}
			if theirEntry == nil {
				file.Clusters[wanted.Cluster] = entry
			}
		}
	}
	return changed
}

// edit replaces a file in one step, if change reports one. It holds the lock that
// `kubectl config` takes, and keeps a symbolic link a link.
func edit(path string, change func(*clientcmdapi.Config) bool) error {
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_EXCL, 0o600) //nolint:gosec // The user names the file.
	if errors.Is(err, os.ErrExist) {
		return fmt.Errorf("another program is changing it; if none is, remove %s.lock", path)
	} else if err != nil {
		return err
	}
	lock.Close()
	defer func() { _ = os.Remove(lock.Name()) }()
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return err
	}
	file, err := clientcmd.LoadFromFile(path)
	if err != nil || !change(file) {
		return err
	}
	text, err := clientcmd.Write(*file)
	if err != nil {
		return err
	}
	return replaceFile(path, text)
}

func replaceFile(path string, content []byte) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	// A rename would get around this.
	if info.Mode().Perm()&0o200 == 0 {
		return errors.New("it is read-only; make it writable, or leave --merge out")
	}
	next, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(next.Name()) }()
	_, err = next.Write(content)
	if err := errors.Join(err, keepOwner(next, info), next.Chmod(info.Mode().Perm()), next.Sync(), next.Close()); err != nil {
		return err
	}
	return os.Rename(next.Name(), path)
}

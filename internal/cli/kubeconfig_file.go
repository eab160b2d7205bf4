package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const resultAdded = "added"

// addContexts adds the fleet's contexts to one file, except where a name is in use in that or in
// any other of the user's files, which own holds. It returns a row for each context.
func addContexts(file, fleet, own *clientcmdapi.Config) (rows [][]string, clashes []string) {
	for _, name := range slices.Sorted(maps.Keys(fleet.Contexts)) {
		wanted := fleet.Contexts[name]
		entry := fleet.Clusters[wanted.Cluster]
		theirContext := cmp.Or(own.Contexts[name], file.Contexts[name])
		theirEntry := cmp.Or(own.Clusters[wanted.Cluster], file.Clusters[wanted.Cluster])
		result := resultAdded
		switch {
		case theirContext != nil && (theirContext.Cluster != wanted.Cluster || theirContext.AuthInfo != wanted.AuthInfo),
			theirEntry != nil && theirEntry.Server != entry.Server:
			result, clashes = "skipped: the name is in use", append(clashes, name)
		case theirContext != nil && theirEntry != nil:
			result = "already there"
		default:
			if theirContext == nil {
				file.Contexts[name] = wanted
			}
			if theirEntry == nil {
				file.Clusters[wanted.Cluster] = entry
			}
		}
		rows = append(rows, []string{name, result})
	}
	return rows, clashes
}

func countAdded(rows [][]string) (count int) {
	for _, row := range rows {
		if row[1] == resultAdded {
			count++
		}
	}
	return count
}

// editKubeconfig replaces a file in one step, if edit reports a change. It holds the lock that
// `kubectl config` takes, and keeps a symbolic link a link.
func editKubeconfig(path string, edit func(*clientcmdapi.Config) bool) error {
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
	if err != nil || !edit(file) {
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

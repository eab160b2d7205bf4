//go:build !unix

package kubeconfig

import "os"

// keepOwner has nothing to do where a new file inherits its directory's access list.
func keepOwner(*os.File, os.FileInfo) error { return nil }

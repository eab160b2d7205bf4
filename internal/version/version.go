// Package version says which build of fleetauth this is.
package version

import "runtime/debug"

// release is set by the linker in `make dist` and `make image`.
var release string

// String returns the release, or else the module version that the Go toolchain recorded.
func String() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok {
		return info.Main.Version
	}
	return release
}

// Package version says which build of the program this is.
package version

import "runtime/debug"

// Version is the release's name, such as v1.2.0. A release sets it with
// -ldflags "-X MODULE/internal/version.Version=v1.2.0". Otherwise it is the
// module's version as Go recorded it, or "devel".
var Version string

func init() {
	if Version != "" {
		return
	}
	Version = "devel"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		Version = info.Main.Version
	}
}

//go:build !linux

package controlplane

import "os/exec"

// dieWithParent has no equivalent outside Linux. The child stays in the
// parent's process group, so Ctrl-C still reaches it.
func dieWithParent(*exec.Cmd) {}

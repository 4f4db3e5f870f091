// Package policies holds the shipped rules, embedded in the binary.
package policies

import "embed"

// Files holds the shipped policies and their libraries, in one flat folder.
//
//go:embed *.rego *.cel.yaml
var Files embed.FS

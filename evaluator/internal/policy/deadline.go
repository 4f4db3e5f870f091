package policy

import "time"

// CompileTimeout bounds the CPU time for compiling one CEL file, and a source's Rego files together.
const CompileTimeout = 30 * time.Second

package policy

import "time"

// CompileTimeout bounds the compilation of one CEL file, and of a source's Rego files together.
const CompileTimeout = 30 * time.Second

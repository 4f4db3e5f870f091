package manifest

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// A folder may hold other things than manifests, such as Helm values or a tool's settings. Those are
// skipped. What looks like a manifest is not, however broken, since pods or nodes would be missing.

// skipOther passes over a value that is no Kubernetes object. Each file gets one warning.
func (r *reader) skipOther(from origin) error {
	r.skipFile(from.at.File, from.at.String()+": skipped: not a Kubernetes object")
	return nil
}

func (r *reader) skipFile(path, warning string) {
	if r.skippedIn[path] {
		return
	}
	r.skippedIn[path] = true
	r.warnings.LeaveOut(inventory.NotAManifest, path, warning)
}

// looksLikeObject tells an object, perhaps one that lacks a field, from a mapping that only shares a key with objects.
// A chart has an apiVersion and nothing else of an object, and its values often have a kind.
func (m *mapping) looksLikeObject() bool {
	signs := 0
	for _, key := range []string{"apiVersion", "kind", "metadata", "spec"} {
		if m.keys[key] {
			signs++
		}
	}
	return signs >= 2 || m.hasTypedItem || m.keys["apiVersion"] && m.keys["items"]
}

var manifestKey = regexp.MustCompile(`\b(apiVersion|kind|metadata)["']?\s*:`)

// forgiveOther takes the error of a file that was found in a folder, and skips the file if it shows no sign of being a manifest.
func (r *reader) forgiveOther(path string, fault error) error {
	const headBytes = 1 << 20
	file, err := os.Open(path)
	if err != nil {
		return fault
	}
	defer func() { _ = file.Close() }()
	head, err := io.ReadAll(io.LimitReader(file, headBytes))
	// The text may not decode, so its bytes are searched. Without the zeros, ASCII in UTF-16 is found too.
	if err != nil || manifestKey.Match(bytes.ReplaceAll(head, []byte{0}, nil)) {
		return fault
	}
	r.skipFile(path, fmt.Sprintf("%v; skipped: not a manifest", fault))
	return nil
}

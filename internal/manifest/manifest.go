// Package manifest turns YAML and JSON files into the objects that a cluster
// would hold after they were applied.
//
// Text is parsed into values that remember their lines, values are decoded
// into API types, and then the package stands in for the control plane: it
// applies the API server's defaults and admission, and creates the pods and
// claims, binds the volumes and counts the budgets as controllers would. Objects
// exported from a server have been through all that and keep their meaning.
package manifest

import (
	"errors"
	"io"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// Limits on the input. Past any of them Load returns an error.
const (
	// MaxInputBytes bounds all files together.
	MaxInputBytes = 512 << 20
	// MaxYAMLBytes bounds one YAML document, which takes far more memory to
	// parse than JSON does.
	MaxYAMLBytes = 64 << 20
	// MaxDepth bounds the nesting of lists and mappings.
	MaxDepth = 100
	// MaxValues bounds the scalars, lists and mappings in all files together.
	MaxValues = 20_000_000
	// MaxAliasValues bounds the values that YAML aliases repeat.
	MaxAliasValues = 2_000_000
	// MaxExpandedPods bounds the pods made from workloads. It is the most that
	// Kubernetes supports in one cluster.
	MaxExpandedPods = 150_000
	// MaxExpandedBytes bounds the encoded size of the objects made from templates.
	MaxExpandedBytes = 512 << 20
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Result is a cluster read from files.
type Result struct {
	// Objects are pointers to k8s.io/api types in input order, each with a
	// kind, a name and a UID of its own. Generated objects follow the object
	// that caused them.
	Objects []runtime.Object
	// Warnings say what was skipped, replaced or assumed. They quote the input,
	// so escape them before printing.
	Warnings []string
}

// Load reads files, folders (every *.yaml, *.yml and *.json below them) and,
// for the path Stdin, stdin. The same input always gives the same result. An
// error is one printable line; if it is about content, it names
// the file, the document and the line.
func Load(paths []string, stdin io.Reader) (*Result, error) {
	return LoadOnto(nil, paths, stdin)
}

// LoadOnto is like Load, but applies the files to a running cluster's objects,
// which it takes over and which come first in the result. The cluster has
// controllers of its own, so its workloads are not expanded.
func LoadOnto(live []runtime.Object, paths []string, stdin io.Reader) (*Result, error) {
	result, err := readAll(live, paths, stdin)
	if err != nil {
		// Names and keys may hold line breaks, which would pass for further errors.
		return nil, errors.New(textfile.Printable(err.Error()))
	}
	return result, nil
}

func readAll(live []runtime.Object, paths []string, stdin io.Reader) (*Result, error) {
	r := newReader(stdin)
	for _, obj := range live {
		r.inventory.putLive(obj.(object))
	}
	for _, path := range paths {
		if err := r.readPath(path); err != nil {
			return nil, err
		}
	}
	return r.result()
}

func (r *reader) result() (*Result, error) {
	entries, err := complete(r.inventory, r.warnings)
	if err != nil {
		return nil, err
	}
	result := &Result{Warnings: r.warnings.lines()}
	for _, e := range entries {
		result.Objects = append(result.Objects, e.object)
	}
	return result, nil
}

// complete does the control plane's work on the objects that were read.
func complete(inv *inventory, warn *warnings) ([]*entry, error) {
	inv.assignIdentities(warn)
	for _, e := range inv.entries {
		if e.live {
			continue
		}
		if err := validate(e, warn); err != nil {
			return nil, err
		}
		if claim, ok := e.object.(*corev1.PersistentVolumeClaim); ok {
			e.unbound = claim.Status.Phase != "" && claim.Status.Phase != corev1.ClaimBound
		}
		setDefaults(e.object)
	}
	// Controllers go first because admission applies to their pods too.
	if err := runControllers(inv, warn); err != nil {
		return nil, err
	}
	inv.addMissingNamespaces()
	entries := inv.all()
	admission := newAdmission(inv, warn)
	for _, e := range entries {
		admission.admit(e)
	}
	bindClaims(inv, entries, warn)
	fillBudgets(entries)
	return inv.all(), nil
}

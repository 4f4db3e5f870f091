// Package manifest turns YAML and JSON files into the objects that a cluster
// would hold after they were applied.
//
// This package reads the files. Its sub-packages then stand in for the control
// plane: apiserver applies defaults and admission, and controllers creates pods
// and claims, binds volumes and counts budgets. Objects exported from a server
// have been through all that and keep their meaning.
package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/internal/kubeversion"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/controllers"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// Limits on the input. Past any of them Load returns an error.
const (
	// MaxInputBytes bounds all files together.
	MaxInputBytes = 4 << 30
	// MaxYAMLBytes bounds one YAML document, which is parsed whole and takes
	// many times its size in memory.
	MaxYAMLBytes = 64 << 20
	// MaxObjectBytes bounds one JSON object. A list is read an item at a time,
	// so only its items count.
	MaxObjectBytes = 64 << 20
	// MaxObjects bounds the objects in all files together.
	MaxObjects = 1_000_000
	// MaxExpandedPods bounds the pods made from workloads.
	MaxExpandedPods = controllers.MaxExpandedPods
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Result is a cluster read from files.
type Result struct {
	// Objects are pointers to k8s.io/api types in input order, each with a
	// kind, a name and a UID of its own. Generated objects follow the object
	// that caused them. Exported pods share their equal labels and resource
	// lists, so copy a pod before changing those.
	Objects []runtime.Object
	// Warnings say what was skipped, replaced or assumed. They quote the input,
	// so escape them before printing.
	Warnings []string
	// LeftOut is what was skipped although it may matter. Each is among the warnings too.
	LeftOut []inventory.Omission
	// Rollouts follow from changes to running workloads, if Options ask for them. Their new pods are not in Objects.
	Rollouts []*controllers.Rollout
	// After has, for each pod that a controller creates only once another has started, that other pod.
	After map[types.UID]*corev1.Pod
	// Uncreated has the UIDs of those of Objects that no server has stored, also in an earlier form.
	Uncreated map[types.UID]bool
	// Demands has those of Uncreated that do not simply add to the use of a quota.
	Demands map[types.UID]inventory.Demand
	// AssumedNamespaces names those of Objects that the input lacks. They have no labels but their name.
	AssumedNamespaces map[string]bool

	unused unused
}

// Load reads files, folders (every *.yaml, *.yml and *.json below them) and,
// for the path Stdin, stdin. The same input always gives the same result. An
// error is one printable line; if it is about content, it names
// the file, the object with its line, and the field.
func Load(paths []string, stdin io.Reader) (*Result, error) {
	return Options{Stdin: stdin}.Load(paths)
}

// Options are what Load takes besides paths.
type Options struct {
	Stdin io.Reader
	// Live are a running cluster's objects, to which the files are applied. They are taken over, and
	// come first in the result. The cluster has controllers of its own, so its workloads are not expanded.
	Live []runtime.Object
	// WholeCluster tells that Live has every Namespace, PriorityClass and RuntimeClass of the cluster.
	WholeCluster bool
	// Namespace is that of the objects that name none. The default is default.
	Namespace string
	// Slim, if set, may clear fields of each exported pod that has a node, as soon as it is read.
	Slim func(*corev1.Pod)
	// KubernetesVersion is the release of the API server to stand in for. The default is that of the newest kubelet.
	KubernetesVersion kubeversion.Version
	// Now, unless it is zero, is the creation time of the pods that have none.
	Now time.Time
	// Rollouts asks for those of Result. Otherwise a workload that has pods is left as it is.
	Rollouts bool
}

// Load is the function Load, with these options.
func (o Options) Load(paths []string) (*Result, error) {
	r := newReader(o.Stdin)
	r.slim = o.Slim
	r.namespace = o.Namespace
	r.version = o.KubernetesVersion
	r.now, r.rollouts, r.wholeCluster = o.Now, o.Rollouts, o.WholeCluster
	for _, obj := range o.Live {
		r.inventory.PutLive(obj.(inventory.Object))
	}
	return r.load(paths, nil)
}

// Inline is a manifest that was written within another file.
type Inline struct {
	File   string
	Line   int
	Object map[string]any
}

// LoadWith is like Load, with more objects after those of the files, and no standard input.
// Pods are created at now.
func LoadWith(paths []string, objects []Inline, now time.Time) (*Result, error) {
	r := newReader(nil)
	r.now = now
	return r.load(paths, objects)
}

func (r *reader) load(paths []string, objects []Inline) (*Result, error) {
	var rollouts []*controllers.Rollout
	err := r.readAll(paths, objects)
	if err == nil {
		r.warnOfTemplates()
		rollouts, err = r.complete()
	}
	if err != nil {
		// Names and keys may hold line breaks, which would pass for further errors.
		return nil, errors.New(textfile.Printable(err.Error()))
	}
	r.unused.namespace = r.namespace
	r.unused.warnings = r.warnings
	result := &Result{Warnings: r.warnings.Lines(), LeftOut: r.warnings.Omissions(), unused: r.unused}
	result.Rollouts = slices.DeleteFunc(rollouts, (*controllers.Rollout).Refused)
	result.AssumedNamespaces, result.After = map[string]bool{}, map[types.UID]*corev1.Pod{}
	result.Uncreated, result.Demands = map[types.UID]bool{}, map[types.UID]inventory.Demand{}
	for _, e := range r.inventory.All() {
		if !e.Held && !inventory.IsCustom(e.Object) {
			result.Objects = append(result.Objects, e.Object)
			if !e.Exported && (e.Replaces == nil || !e.Replaces.Exported) {
				result.Uncreated[e.Object.GetUID()] = true
			}
		}
		if e.Makes != inventory.Additional {
			for _, made := range e.Created() {
				result.Demands[made.Object.GetUID()] = e.Makes
			}
		}
		if e.After != nil {
			result.After[e.Object.GetUID()] = e.After
		}
		if e.Assumed {
			result.AssumedNamespaces[e.Object.GetName()] = true
		}
	}
	return result, nil
}

func (r *reader) readAll(paths []string, objects []Inline) error {
	for _, path := range paths {
		if err := r.readPath(path); err != nil {
			return err
		}
	}
	for _, object := range objects {
		at := inventory.Place{File: object.File, Document: 1, Line: object.Line}
		text, err := json.Marshal(object.Object)
		if err != nil {
			return at.Errorf("%w", err)
		}
		if err := r.readObject(origin{at: at}, text); err != nil {
			return err
		}
	}
	return nil
}

// release returns the version that was given, or else that of the newest kubelet that was read.
func (r *reader) release() kubeversion.Version {
	kubelets := kubeversion.Kubelets{}
	for _, node := range inventory.ObjectsOf[*corev1.Node](r.inventory) {
		kubelets.Add(node)
	}
	return cmp.Or(r.version, kubelets.Newest())
}

// complete does the control plane's work on the objects that were read.
func (r *reader) complete() ([]*controllers.Rollout, error) {
	inv, warn := r.inventory, r.warnings
	inv.AssignIdentities(warn)
	for _, e := range inv.Entries {
		if e.Live {
			continue
		}
		if err := apiserver.Validate(e, warn); err != nil {
			return nil, err
		}
		if claim, ok := e.Object.(*corev1.PersistentVolumeClaim); ok {
			e.Unbound = claim.Status.Phase != "" && claim.Status.Phase != corev1.ClaimBound
		}
		apiserver.KeepStored(e)
		apiserver.SetDefaults(e.Object)
		apiserver.ValidateWorkload(e, warn)
	}
	// Workloads are expanded first because admission applies to their pods too.
	rollouts, err := controllers.Expand(inv, warn, r.rollouts)
	if err != nil {
		return nil, err
	}
	inv.AddMissingNamespaces()
	apiserver.Admit(inv, apiserver.Server{Version: r.release(), Now: r.now, WholeCluster: r.wholeCluster}, warn)
	controllers.BindClaims(inv, warn)
	controllers.FillBudgets(inv)
	return rollouts, nil
}

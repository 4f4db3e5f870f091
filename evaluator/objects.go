package evaluator

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// PodID identifies a pod in a Cluster: by UID, or by name if the pod was never stored.
func PodID(pod *corev1.Pod) types.UID { return cluster.PodID(pod) }

// Finished reports whether a pod has run to its end, and so holds no room.
func Finished(pod *corev1.Pod) bool { return cluster.Finished(pod) }

// SameSubject reports whether two versions of a pending pod look the same to policies.
func SameSubject(a, b *corev1.Pod) bool { return cluster.SameSubject(a, b) }

// Slim clears, in place, the parts of an object that no fact comes from, so that a
// large cluster takes little memory. A pod that is yet to be placed stays whole.
func Slim(object runtime.Object, toPlace bool) { cluster.Slim(object, toPlace) }

// Minute is the time as policies see it: Unix seconds, rounded down to the minute.
func Minute(now time.Time) int64 { return cluster.Minute(now) }

// InputSchema returns a JSON Schema of the document that policies read, for OPA's type checker and for editors.
func InputSchema() []byte { return facts.JSONSchema() }

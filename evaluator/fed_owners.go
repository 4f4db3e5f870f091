package evaluator

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
)

// FedOwner is an object of a kind that a feed reads, as far as a pod's chain of owners needs it.
// Decode it from the object's JSON, and give it to Cluster.UpdateFedOwners.
type FedOwner = cluster.FedOwner

// WatchedOwner reports whether a reference names one of the built-in workloads, which resolve without a feed.
func WatchedOwner(ref metav1.OwnerReference) bool { return cluster.WatchedOwner(ref) }

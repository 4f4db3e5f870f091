// Package rig sets up a cluster and policies for the tests of the evaluator's parts.
package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// Now is the time in every rig.
var Now = time.Date(2026, time.January, 15, 12, 0, 0, 0, time.UTC)

var shipped = sync.OnceValues(func() (*link.Bundle, error) { return link.Load(context.Background(), link.Builtin(), nil) })

// Set returns the shipped policies, and one more for each text in Rego.
func Set(t testing.TB, rego ...string) *link.Set {
	t.Helper()
	own := link.Source{Name: "own"}
	for i, text := range rego {
		own.Files = append(own.Files, link.File{Name: fmt.Sprint("p", i, ".rego"), Data: []byte(text)})
	}
	builtin, builtinErr := shipped()
	bundle, err := link.Load(t.Context(), own, nil)
	if err := errors.Join(builtinErr, err); err != nil {
		t.Fatal(err)
	}
	set, err := link.Link([]*link.Bundle{builtin, bundle}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// State returns a cluster of these objects.
func State(objects ...runtime.Object) *cluster.State {
	state := cluster.New()
	for _, object := range objects {
		state.Set(object)
	}
	return state
}

// Decider decides for a cluster under a set.
func Decider(state *cluster.State, set *link.Set) *attempt.Decider {
	cache := verdict.NewCache(state, verdict.Options{Timeout: time.Hour, Now: func() time.Time { return Now }})
	d := attempt.NewDecider(cache)
	cache.Use(set)
	d.Placed.Follow()
	return d
}

// Member is a pod of a gang. annotations are such as "min=2 within=rack", for policy-scheduler/gang-min and so on.
func Member(name, gang, annotations, requests string) *corev1.Pod {
	pod := ct.InGang(gang, 1, ct.Pod(name, "", requests))
	for key, value := range ct.Labels(annotations) {
		pod.Annotations[ct.GangLabel+"-"+key] = value
	}
	return pod
}

// Runs says how long a pod runs at most, and returns it.
func Runs(duration string, pod *corev1.Pod) *corev1.Pod {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "policy-scheduler/run-time", duration)
	return pod
}

// Holding returns a claim for a node's one device, of which a pod is the user.
func Holding(pod *corev1.Pod) *resourcev1.ResourceClaim {
	claim := ct.DeviceClaim(pod.Name, pod.Spec.NodeName)
	claim.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{Resource: "pods", Name: pod.Name, UID: pod.UID}}
	return claim
}

// Victims names, sorted, the victims of some decisions.
func Victims(decisions ...result.Decision) string {
	var names []string
	for _, d := range decisions {
		if d.Preemption == nil {
			continue
		}
		for _, victim := range d.Preemption.Victims {
			names = append(names, victim.Name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

const (
	// However long a fault takes, a stream ends at these limits.
	maxPods    = 10_000
	streamTime = 20 * time.Minute

	churnEvery = 25 // pods
	busy       = 0.8
)

// stream plays the users, the kubelets and the controllers. It keeps the cluster nearly full, with a queue.
type stream struct {
	client  kubernetes.Interface
	checker *checker
	rival   bool
	// confined makes gangs common, keeps each to a zone, and has it hold room.
	confined bool

	created, goal, churned atomic.Int64
	settled                atomic.Bool // the goal is reached, and the checker has seen every pod

	// The rest belongs to run.
	random   *rand.Rand
	nodes    []string // oldest first
	unseen   map[string]bool
	removed  map[string]bool
	progress time.Time
	writes   []func(context.Context) error
}

// run creates pods up to the goal, and from then on only clears away what has ended.
func (s *stream) run(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, streamTime)
	defer cancel()
	for sleep(limited, 10*time.Millisecond) {
		pods := slices.DeleteFunc(s.checker.snapshot(), func(pod *corev1.Pod) bool { return s.removed[pod.Name] })
		for _, pod := range pods {
			delete(s.unseen, pod.Name)
		}
		if s.collect(pods); s.created.Load() < s.goal.Load() {
			s.finish(pods)
			s.submit(len(s.unseen) + count(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" }))
		}
		s.settled.Store(s.created.Load() >= s.goal.Load() && len(s.unseen)+len(s.writes) == 0)
		if err := s.flush(limited); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return unless(ctx.Err() != nil, "the stream took more than %v", streamTime)
}

// flush sends the queued writes. Each is retried, because the API server may be restarting.
func (s *stream) flush(ctx context.Context) error {
	errs := make([]error, len(s.writes))
	var sending sync.WaitGroup
	for i, write := range s.writes {
		sending.Go(func() {
			errs[i] = controlplane.Eventually(ctx, waitLimit, func(ctx context.Context) error { return unlessDone(write(ctx)) })
		})
	}
	sending.Wait()
	s.writes = nil
	return errors.Join(errs...)
}

// unlessDone drops the errors of a write that has already had its effect.
func unlessDone(err error) error {
	if apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// collect removes pods that are evicted, finished or tied to a node that has gone. A gang that loses a member goes whole.
func (s *stream) collect(pods []*corev1.Pod) {
	for _, pod := range s.checker.evicted() { // a victim that was not bound yet goes with no grace period
		s.remove(pod)
	}
	for _, pod := range pods {
		node := cmp.Or(pod.Spec.NodeName, s.checker.volumeNode(pod))
		orphan := node != "" && !slices.Contains(s.nodes, node)
		if orphan || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded {
			s.remove(pod)
		}
	}
}

func (s *stream) remove(pod *corev1.Pod) {
	group := []*corev1.Pod{pod}
	if pod.Labels[gangLabel] != "" {
		group = newGang(numberOf(pod.Name))
	}
	for _, pod := range group {
		if delete(s.unseen, pod.Name); !s.removed[pod.Name] {
			s.removed[pod.Name] = true
			s.writes = append(s.writes, func(ctx context.Context) error {
				err := unlessDone(s.client.CoreV1().Pods(namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)))
				switch {
				case err == nil && wantsDevice(pod):
					return deleteClaim(ctx, s.client, pod.Name)
				case err == nil && wantsVolume(pod):
					return deleteVolume(ctx, s.client, pod.Name)
				}
				return err
			})
		}
	}
}

func (s *stream) window() int { return 10 + len(s.nodes) }

// finish ends the oldest pods while others are refused. A gang does not end before all of it is bound.
func (s *stream) finish(pods []*corev1.Pod) {
	if count(pods, refused) < s.window()/4 {
		return
	}
	var used, capacity room
	for _, node := range s.nodes {
		capacity = capacity.plus(capacityOf(node))
	}
	running := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !holdsRoom(pod) || s.removed[pod.Name] })
	for _, pod := range running {
		used = used.plus(requestOf(pod))
	}
	slices.SortFunc(running, func(a, b *corev1.Pod) int { return numberOf(a.Name) - numberOf(b.Name) })
	gangs := gangsOf(running)
	for _, pod := range running {
		// What waits may not fit even in a cluster that is less than full.
		if float64(used.cpu) < busy*float64(capacity.cpu) && time.Since(s.progress) < 200*time.Millisecond {
			return
		}
		gang := gangs[pod.Labels[gangLabel]]
		if gang != nil && len(gang) < gangSize {
			continue
		}
		used.cpu, s.progress = used.cpu-requestOf(pod).cpu, time.Now()
		if gang != nil || numberOf(pod.Name)%5 != 0 {
			s.remove(pod)
			continue
		}
		s.writes = append(s.writes, func(ctx context.Context) error {
			_, err := s.client.CoreV1().Pods(namespace).Patch(ctx, pod.Name, types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`), metav1.PatchOptions{}, "status")
			return err
		})
	}
}

func (s *stream) submit(waiting int) {
	for waiting < s.window() && s.created.Load() < s.goal.Load() {
		pods := randomPods(s.random, int(s.created.Load()), s.rival)
		if s.confined && s.random.IntN(3) == 0 {
			pods = newGang(int(s.created.Load()))
		}
		for _, pod := range pods {
			if s.confined && pod.Labels[gangLabel] != "" {
				pod.Annotations[gangLabel+"-within"], pod.Annotations[gangLabel+"-hold-after"] = corev1.LabelTopologyZone, "0s"
				pod.Spec.Containers[0].Resources.Requests = room{cpu: 2000, memory: 512}.list()
			}
			waiting++
			s.add(pod)
		}
	}
	if s.created.Load()/churnEvery > s.churned.Load() {
		s.churn(s.churned.Add(1))
	}
}

// add creates a pod and its claims.
func (s *stream) add(pod *corev1.Pod) {
	s.unseen[pod.Name] = true
	s.writes = append(s.writes, func(ctx context.Context) error {
		_, err := s.client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{})
		return err
	})
	if wantsDevice(pod) {
		s.writes = append(s.writes, func(ctx context.Context) error {
			_, err := s.client.ResourceV1().ResourceClaims(namespace).Create(ctx, newClaim(pod.Name), metav1.CreateOptions{})
			return err
		})
	}
	if wantsVolume(pod) {
		s.writes = append(s.writes, func(ctx context.Context) error {
			_, err := s.client.CoreV1().PersistentVolumeClaims(namespace).Create(ctx, newVolumeClaim(pod.Name), metav1.CreateOptions{})
			return err
		})
	}
	s.created.Add(1)
}

// churn cordons the oldest node, and on the next turn either uncordons or replaces it.
func (s *stream) churn(turn int64) {
	nodes, oldest := s.client.CoreV1().Nodes(), s.nodes[0]
	if turn%4 != 2 {
		s.writes = append(s.writes, func(ctx context.Context) error {
			_, err := nodes.Patch(ctx, oldest, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, turn%2 == 1), metav1.PatchOptions{})
			return err
		})
		return
	}
	s.addNode(numberOf(oldest) + len(s.nodes))
	s.nodes = s.nodes[1:]
	s.writes = append(s.writes,
		func(ctx context.Context) error { return nodes.Delete(ctx, oldest, metav1.DeleteOptions{}) },
		func(ctx context.Context) error {
			return s.client.ResourceV1().ResourceSlices().Delete(ctx, oldest, metav1.DeleteOptions{})
		})
}

func (s *stream) addNode(number int) {
	s.nodes = append(s.nodes, nodeName(number))
	s.writes = append(s.writes, func(ctx context.Context) error {
		_, err := s.client.CoreV1().Nodes().Create(ctx, newNode(nodeName(number)), metav1.CreateOptions{})
		return err
	}, func(ctx context.Context) error {
		_, err := s.client.ResourceV1().ResourceSlices().Create(ctx, newSlice(nodeName(number)), metav1.CreateOptions{})
		return err
	})
}

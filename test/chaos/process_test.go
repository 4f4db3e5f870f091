package chaos

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// takeOver waits for the standby to lead and to bind, and says how long each took.
func (r *run) takeOver(standby *replica, fault time.Time) string {
	standby.awaitLead()
	leads := since(fault)
	standby.awaitBinds(passed, 1)
	r.leader = standby
	return fmt.Sprintf("the standby had the %v lease after %v and bound after %v", r.lease, leads, since(fault))
}

// A standby waits out the holder's lease, not its own. Giving it a long one keeps a slow machine from unseating it.
func TestLeaderPaused(t *testing.T) {
	r := newRun(t, currentScale().lease)
	old, standby := r.leader, r.startReplica(longLease)
	r.begin()
	// Refused binds leave the leader with retries that fall due while it is paused.
	old.proxy.obey(func(request *http.Request) fate {
		if isBind(request) {
			return throttled
		}
		return passed
	})
	old.awaitFate(throttled, 3)
	must(t, old.Signal(syscall.SIGSTOP))
	took := r.takeOver(standby, time.Now())
	old.proxy.obey(nil)
	r.flow(r.pods / 8)

	before := old.proxy.writes.Load()
	must(t, old.Signal(syscall.SIGCONT))
	if code := old.exitCode(); code != 1 {
		t.Errorf("the old leader's exit code: got %d, want 1", code)
	}
	must(t, old.logged("lost the leader lease"))
	r.flow(r.pods / 8)
	late := old.proxy.writes.Load() - before
	if late > 0 {
		t.Errorf("the old leader made %d writes after it was continued", late)
	}
	r.end("%s; %d late writes", took, late)
}

func TestLeaderKilled(t *testing.T) {
	r := newRun(t, currentScale().lease)
	standby := r.startReplica(longLease)
	r.begin()
	if _, binds := standby.proxy.met(passed); binds > 0 {
		t.Errorf("the standby sent %d binds", binds)
	}
	must(t, r.leader.Alive())
	r.leader.Kill()
	r.end("%s", r.takeOver(standby, time.Now()))
}

// The standby's watches lag, so it wins the lease before it has seen the leader's last binds.
func TestLeaderTerminated(t *testing.T) {
	r := newRun(t, longLease)
	old, standby := r.leader, r.startReplica(longLease)
	r.begin()
	standby.proxy.stalled.Store(true)
	r.flow(r.nodes * 2)
	draining := map[string]bool{}
	old.proxy.obey(func(request *http.Request) fate {
		if !isBind(request) {
			return passed
		}
		draining[boundPod(request)] = true
		return gated
	})
	old.awaitFate(gated, 3)
	must(t, old.Signal(syscall.SIGTERM))
	await(t, func() error { return old.logged("Stopping") }, old.Process)
	if standby.gauges()["leader_election_master_status"] != 0 {
		t.Error("the lease was released before the binds were drained")
	}
	opened := time.Now()
	close(old.proxy.gate)
	if code := old.exitCode(); code != 0 {
		t.Errorf("got exit code %d, want 0", code)
	}
	old.proxy.obey(nil)
	if dropped, _ := old.proxy.met(given); dropped > 0 {
		t.Errorf("%d binds were dropped", dropped)
	}
	for name := range draining {
		if pod, err := r.cp.Client.CoreV1().Pods(namespace).Get(t.Context(), name, metav1.GetOptions{}); err == nil && pod.Spec.NodeName == "" {
			t.Errorf("the bind of %s was not drained", name)
		}
	}
	standby.awaitLead()
	took := since(opened)
	r.leader = standby
	await(t, func() error { return standby.logged("Waiting for the watches to catch up") }, standby.Process)
	if _, binds := standby.proxy.met(passed); binds > 0 {
		t.Errorf("the new leader sent %d binds before it had seen the old leader's", binds)
	}
	standby.proxy.stalled.Store(false)
	r.end("%d binds drained; the standby had the lease %v after the drain began", len(draining), took)
}

// killAt kills the scheduler once rule has caught requests with each of the fates, and starts another.
func (r *run) killAt(rule func(*http.Request) fate, whileDown func(), fates ...fate) {
	r.leader.proxy.obey(rule)
	for _, f := range fates {
		r.leader.awaitFate(f, 1)
	}
	r.leader.Kill()
	r.leader.proxy.obey(nil)
	whileDown()
	r.leader = r.startReplica(0)
	r.flow(r.pods / 8)
}

func TestKilledWhileBinding(t *testing.T) {
	r := newRun(t, 0)
	r.begin()
	for range r.rounds {
		binds := 0
		r.killAt(func(request *http.Request) fate {
			if !isBind(request) {
				return passed
			}
			binds++
			return []fate{stuck, unheard}[binds%2]
		}, func() {}, stuck, unheard)
	}
	r.end("%d kills, each with binds applied and not", r.rounds)
}

func TestKilledWhilePreempting(t *testing.T) {
	r := newRun(t, 0)
	r.begin()
	for kills := 0; kills < r.rounds; {
		var victim string
		r.killAt(func(request *http.Request) fate {
			if request.Method != http.MethodDelete {
				return passed
			}
			_, victim, _ = strings.Cut(request.URL.Path, "/pods/")
			return stuck
		}, func() {
			await(t, func() error {
				r.checker.mu.Lock()
				defer r.checker.mu.Unlock()
				if r.checker.victims[victim] != nil {
					kills++
					return nil
				}
				// If the stream was deleting the pod, the server accepted the mark and never stored it.
				// Such a kill does not count.
				return unless(r.checker.pods[victim] == nil, "%s was not marked as a victim", victim)
			})
		}, stuck)
	}
	r.end("%d kills, each with a victim marked and not deleted", r.rounds)
}

func TestKilledWithinGang(t *testing.T) {
	r := newRun(t, 0)
	r.begin()
	for range r.rounds {
		gang, newer := 0, 0
		r.killAt(func(request *http.Request) fate {
			newer = cmp.Or(newer, int(r.stream.created.Load())) // older gangs may be partly bound already
			switch name := boundPod(request); {
			case !isBind(request) || !strings.HasPrefix(name, "gang-") || numberOf(name) < newer:
			case gang == 0:
				gang = numberOf(name)
				return unheard
			case gang == numberOf(name):
				return stuck
			}
			return passed
		}, func() {
			await(t, func() error {
				n := len(r.checker.bound(func(pod *corev1.Pod) bool { return pod.Labels[gangLabel] != "" && numberOf(pod.Name) == gang }))
				return unless(n == 1, "the kill left %d members bound, want 1", n)
			})
		}, stuck, unheard)
	}
	r.end("%d kills, each with 1 of %d members bound", r.rounds, gangSize)
}

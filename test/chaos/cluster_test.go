package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// The server dies while the scheduler does not know what became of some binds.
func TestAPIServerRestarted(t *testing.T) {
	r := newRun(t, longLease)
	r.begin()
	proxy, outage := r.leader.proxy, time.Duration(0)
	for range r.rounds {
		_, cutOff := proxy.met(unreachable)
		_, doubtful := proxy.met(lost)
		proxy.obey(func(request *http.Request) fate {
			readsPod := request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/pods/")
			if (isBind(request) || readsPod) && proxy.binds[unreachable] == cutOff {
				return lost
			}
			return passed
		})
		r.leader.awaitBinds(lost, doubtful+3)
		began := time.Now()
		must(t, r.cp.RestartAPIServer(t.Context()))
		outage = max(outage, since(began))
		r.leader.awaitBinds(unreachable, cutOff+1)
		r.flow(r.pods / 5)
	}
	must(t, r.leader.logged("Cannot reach the API server"))
	_, cutOff := proxy.met(unreachable)
	denied, _ := proxy.met(forbidden)
	r.end("%d restarts of up to %v, %d bind requests found the server down, %d requests got 403", r.rounds, outage, cutOff, denied)
}

func TestBadReplies(t *testing.T) {
	r := newRun(t, longLease)
	r.begin()
	fates, random := []fate{throttled, forbidden, failed, slow, lost, masked}, rand.New(rand.NewPCG(3, 4))
	r.leader.proxy.obey(func(request *http.Request) fate {
		if i := random.IntN(4 * len(fates)); i < len(fates) && !isWatch(request) {
			return fates[i]
		}
		return passed
	})
	r.flow(r.pods * 3 / 4)
	var figures []string
	await(t, func() error {
		figures = nil
		for _, f := range fates {
			requests, binds := r.leader.proxy.met(f)
			if binds == 0 {
				return fmt.Errorf("no bind was %s", f)
			}
			figures = append(figures, fmt.Sprintf("%s: %d (%d binds)", f, requests, binds))
		}
		return nil
	}, r.leader.Process)
	r.leader.proxy.obey(nil)
	r.end("%s", strings.Join(figures, ", "))
}

// The changes that the watches held back are never delivered, so the scheduler has to find them by listing.
func TestWatchesExpired(t *testing.T) {
	r := newRun(t, 0)
	r.begin()
	proxy := r.leader.proxy
	for range r.rounds {
		told := map[string]bool{}
		proxy.obey(func(request *http.Request) fate {
			resource := path.Base(request.URL.Path)
			if !isWatch(request) || request.URL.Query().Has("sendInitialEvents") || told[resource] {
				return passed
			}
			told[resource] = true
			return expired
		})
		// client-go resumes only a watch that has had its list and has lasted a second, so this may take several cuts.
		await(t, func() error {
			before := proxy.withheld.Load()
			proxy.stalled.Store(true)
			await(t, func() error { return unless(proxy.withheld.Load() > before, "no change was held back") }, r.leader.Process)
			sleep(t.Context(), time.Second)
			proxy.cutWatches(t.Context())
			proxy.stalled.Store(false)
			r.flow(r.nodes * 4)
			proxy.mu.Lock()
			defer proxy.mu.Unlock()
			return unless(told["pods"] && told["nodes"] && told["resourceclaims"], "only these watches expired: %v", told)
		}, r.leader.Process)
		r.flow(r.pods / 5)
	}
	watches, _ := proxy.met(expired)
	r.end("%d watches expired", watches)
}

func TestPolicyEdits(t *testing.T) {
	r := newRun(t, 0)
	for _, pool := range pools[1:] {
		must(t, r.writePolicy(policyClosing(pool)))
		r.learnRevision(pool)
	}
	r.begin()
	edits := 0
	stop := r.background(func(ctx context.Context) error {
		for ; edits < int(streamTime.Seconds())*10 && sleep(ctx, 100*time.Millisecond); edits++ {
			text := brokenPolicy
			if edits%2 == 0 {
				text = policyClosing(pools[edits/2%len(pools)])
			}
			if err := r.writePolicy(text); err != nil {
				return err
			}
		}
		return nil
	})
	r.flow(r.pods * 3 / 4)
	for revision := range r.closed {
		r.awaitBound(1, func(pod *corev1.Pod) bool {
			return pod.Labels["guarded"] == "true" && pod.Annotations[revisionAnnotation] == revision
		})
	}
	await(t, func() error { return r.leader.logged("no_such_function") }, r.leader.Process)
	stop()
	must(t, r.writePolicy(policyClosing(r.closedPool)))
	await(t, func() error { return unless(r.closed[r.probe()] == r.closedPool, "the last edit is not in force") })
	log := r.leader.Log()
	r.end("%d edits, %d reloads, %d refused", edits, strings.Count(log, "Reloaded policies"), strings.Count(log, "no_such_function"))
}

func TestBesideKubeScheduler(t *testing.T) {
	controlplane.RequireControllers(t)
	binary, err := controlplane.FindBinary("kube-scheduler")
	must(t, err)
	r := newRun(t, 0)
	startProcess(t, binary, "--kubeconfig="+r.cp.Kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=1000")

	// The exemption for races must not hide a scheduler that overlooks the other's pods altogether.
	theirs, ours := filling("theirs", nodeName(0)), filling("ours", nodeName(0))
	theirs.Spec.SchedulerName = corev1.DefaultSchedulerName
	r.create(theirs)
	r.awaitBound(1, isRivals)
	r.create(ours)
	await(t, func() error {
		return unless(count(r.checker.snapshot(), refused) == 1, "a pod for a full node was not refused")
	})
	must(t, r.cp.Client.CoreV1().Pods(namespace).Delete(t.Context(), theirs.Name, *metav1.NewDeleteOptions(0)))

	r.stream.rival = true
	r.begin()
	r.awaitBound(r.pods/20, isRivals)
	r.end("")
}

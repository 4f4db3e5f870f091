package chaos

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// These tests make trouble in one namespace, and time a pod of another. Both use a
// node that the stream cannot, and the checker sees neither.
const (
	noisy     = "noisy"
	unrelated = "unrelated"
	spareNode = "spare"
)

const cpuSeconds = "process_cpu_seconds_total"

const slowRule = `%s
package scheduler.slow_%s

applies if input.pod.metadata.labels.slow == "%[2]s"

_endless := count([x |
	limit := to_number(input.pod.metadata.labels.spin)
	some x in numbers.range(1, limit)
	some y in numbers.range(1, limit)
	x + y == 0
])

%s
`

func TestSlowRules(t *testing.T) {
	r := newRunWith(t, setup{flags: []string{"--policy-timeout=2s"}, policies: map[string]string{
		"slow_audit.rego": fmt.Sprintf(slowRule, "# METADATA\n# custom: {mode: audit}", "audit", `deny contains "never" if _endless > 0`),
		"slow_score.rego": fmt.Sprintf(slowRule, "", "score", "score := _endless + count(input.node.metadata.name)"),
		"slow_gang.rego":  fmt.Sprintf(slowRule, "", "gang", "score := _endless + count(input.node.metadata.name)"),
		"slow_rank.rego":  fmt.Sprintf(slowRule, "", "rank", "queue_rank := _endless"),
	}})
	removeSpares := r.addSpareNodes(0)
	r.begin()
	var figures []string
	for i, rule := range []string{"audit", "score", "rank", "gang"} {
		count := 40
		if rule == "gang" {
			count = 100
		}
		cpuBefore := r.leader.gauges()[cpuSeconds]
		r.createNoisy(count, func(pod *corev1.Pod) {
			pod.Labels["slow"] = rule
			pod.Labels["spin"] = "100000"
			if rule == "gang" {
				joinGang(pod, count)
			}
		})
		figures = append(figures, fmt.Sprintf("%s: %v", rule, r.timeUnrelatedPod(rule)))
		// With no breaker, each slow pod would take half a second.
		if used := r.leader.gauges()[cpuSeconds] - cpuBefore; used <= 0 || used > float64(count)/4 {
			t.Errorf("%d pods under a slow %s took %.1f s of CPU before the unrelated pod was bound", count, rule, used)
		}
		await(t, func() error {
			trips := r.leader.gauges()["policy_scheduler_breaker_trips_total"]
			return unless(int(trips) > i, "the breaker of the slow %s has not opened", rule)
		}, r.leader.Process)
		r.clearNamespace(noisy)
	}
	removeSpares()
	r.end("an unrelated pod was bound after %s", strings.Join(figures, ", "))
}

func TestBindingWebhooks(t *testing.T) {
	r := newRun(t, 0)
	removeSpares := r.addSpareNodes(0)
	r.begin()
	var figures []string
	for name, handler := range map[string]http.HandlerFunc{
		"failing": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) },
		"hanging": func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() },
	} {
		calls, remove := r.addWebhook(handler)
		before := calls.Load()
		r.createNoisy(max(100, r.pods*3/10), func(*corev1.Pod) {})
		await(t, func() error { return unless(calls.Load() >= before+16, "the %s webhook has had few binds", name) })
		figures = append(figures, fmt.Sprintf("%s: %v", name, r.timeUnrelatedPod(name)))
		r.flow(r.pods / 8)
		r.clearNamespace(noisy)
		remove()
	}
	removeSpares()
	r.end("an unrelated pod was bound after %s", strings.Join(figures, ", "))
}

// The gang lacks room for its last member, so each try places all the others first.
func TestWaitingGang(t *testing.T) {
	r := newRun(t, 0)
	members := max(100, r.pods*13/20)
	removeSpares := r.addSpareNodes(members - 1)
	r.begin()
	r.createNoisy(members, func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = room{cpu: 1000}.list()
		joinGang(pod, members)
	})
	r.awaitMessage(noisy, "noisy-0", fmt.Sprintf("only %d of the %d members", members-1, members))

	waiting := onSpare(unrelated, "waiting")
	waiting.Spec.NodeSelector["ready"] = "true"
	r.createIn(waiting)
	r.awaitMessage(unrelated, waiting.Name, "nodes are available")
	took := r.timeBind(waiting, func() {
		ready := []byte(`{"metadata":{"labels":{"ready":"true"}}}`)
		_, err := r.cp.Client.CoreV1().Nodes().Patch(t.Context(), spareNode, types.MergePatchType, ready, metav1.PatchOptions{})
		must(t, err)
	})
	r.clearNamespace(noisy)
	removeSpares()
	r.end("beside a waiting gang of %d, a pod was woken and bound after %v", members, took)
}

// The full run's pause outlasts the time-out of a bind.
func TestEtcdPaused(t *testing.T) {
	r := newRun(t, 0)
	removeSpares := r.addSpareNodes(0)
	r.begin()
	proxy := r.leader.proxy
	proxy.obey(func(request *http.Request) fate {
		if isBind(request) {
			return gated
		}
		return passed
	})
	r.leader.awaitBinds(gated, 3)
	must(t, r.cp.PauseEtcd())
	proxy.obey(nil)
	close(proxy.gate)
	pause := time.Duration(r.rounds*r.rounds) * 2 * time.Second
	sleep(t.Context(), pause)
	must(t, r.cp.ResumeEtcd())
	took := r.timeUnrelatedPod("after-etcd")
	removeSpares()
	r.end("after a pause of %v, a pod was bound after %v", pause, took)
}

// addSpareNodes makes the namespaces, and two tainted nodes, of which the first has this many CPUs.
func (r *run) addSpareNodes(cpus int) (remove func()) {
	ctx, core := r.t.Context(), r.cp.Client.CoreV1()
	for _, name := range []string{noisy, unrelated} {
		_, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		must(r.t, unlessDone(err))
	}
	sizes := map[string]room{spareNode: {cpu: 1000 * int64(cpus)}, spareNode + "2": {}}
	for name, size := range sizes {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{spareNode: "true"}}}
		node.Spec.Taints = []corev1.Taint{{Key: spareNode, Effect: corev1.TaintEffectNoSchedule}}
		node.Status.Allocatable = size.list()
		node.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("5000")
		_, err := core.Nodes().Create(ctx, node, metav1.CreateOptions{})
		must(r.t, err)
	}
	return func() {
		r.clearNamespace(unrelated)
		for name := range sizes {
			must(r.t, core.Nodes().Delete(ctx, name, metav1.DeleteOptions{}))
		}
	}
}

func onSpare(namespace, name string) *corev1.Pod {
	pod := newPod(name, room{})
	pod.Namespace = namespace
	pod.Spec.NodeSelector = map[string]string{spareNode: "true"}
	pod.Spec.Tolerations = []corev1.Toleration{{Key: spareNode, Operator: corev1.TolerationOpExists}}
	return pod
}

func joinGang(pod *corev1.Pod, members int) {
	pod.Labels[gangLabel] = noisy
	pod.Annotations[gangLabel+"-min"] = fmt.Sprint(members)
}

func (r *run) createIn(pods ...*corev1.Pod) {
	var creating errgroup.Group
	creating.SetLimit(16)
	for _, pod := range pods {
		creating.Go(func() error {
			_, err := r.cp.Client.CoreV1().Pods(pod.Namespace).Create(r.t.Context(), pod, metav1.CreateOptions{})
			return err
		})
	}
	must(r.t, creating.Wait())
}

func (r *run) createNoisy(count int, edit func(*corev1.Pod)) {
	pods := make([]*corev1.Pod, count)
	for i := range pods {
		pods[i] = onSpare(noisy, fmt.Sprint("noisy-", i))
		edit(pods[i])
	}
	r.createIn(pods...)
}

func (r *run) clearNamespace(name string) {
	pods := r.cp.Client.CoreV1().Pods(name)
	await(r.t, func() error {
		return pods.DeleteCollection(r.t.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{})
	})
}

func (r *run) awaitMessage(namespace, name, part string) {
	await(r.t, func() error {
		pod, err := r.cp.Client.CoreV1().Pods(namespace).Get(r.t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return unless(strings.Contains(fmt.Sprint(pod.Status.Conditions), part), "%s was not told %q", name, part)
	}, r.leader.Process)
}

func (r *run) timeUnrelatedPod(name string) time.Duration {
	pod := onSpare(unrelated, name)
	return r.timeBind(pod, func() { r.createIn(pod) })
}

// timeBind returns how long after a change a pod is bound. That is a figure to print, since it depends on the machine.
func (r *run) timeBind(pod *corev1.Pod, change func()) time.Duration {
	change()
	began := time.Now()
	await(r.t, func() error {
		stored, err := r.cp.Client.CoreV1().Pods(pod.Namespace).Get(r.t.Context(), pod.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return unless(stored.Spec.NodeName != "", "%s is not bound", pod.Name)
	}, r.leader.Process)
	return since(began)
}

// addWebhook puts a real webhook on the bindings of the noisy namespace, and returns once the API server calls it.
func (r *run) addWebhook(handler http.HandlerFunc) (calls *atomic.Int64, remove func()) {
	calls = &atomic.Int64{}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body) // or the server would not notice the client hanging up
		calls.Add(1)
		handler(w, request)
	}))
	closeServer := func() {
		_ = server.Listener.Close()
		server.CloseClientConnections()
		server.Close()
	}
	r.t.Cleanup(closeServer)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	configurations := r.cp.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	_, err := configurations.Create(r.t.Context(), &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: noisy},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name:                    "bindings.example.com",
			AdmissionReviewVersions: []string{"v1"},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			TimeoutSeconds:          new(int32(30)),
			ClientConfig:            admissionv1.WebhookClientConfig{URL: &server.URL, CABundle: authority},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: noisy}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/binding"}},
			}},
		}},
	}, metav1.CreateOptions{})
	must(r.t, err)
	await(r.t, func() error {
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
		defer cancel()
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "nobody"}, Target: corev1.ObjectReference{Name: spareNode}}
		err := r.cp.Client.CoreV1().Pods(noisy).Bind(ctx, binding, metav1.CreateOptions{})
		return unless(calls.Load() > 0, "the webhook is not in force: %v", err)
	})
	return calls, func() {
		must(r.t, configurations.Delete(r.t.Context(), noisy, metav1.DeleteOptions{}))
		closeServer()
	}
}

package autoscale_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const seenPath = "/api/v1/namespaces/system/configmaps/ours-seen-pools"

func connect(t *testing.T, kind autoscale.Kind, server http.Handler) (*autoscale.Client, autoscale.Options) {
	listener := httptest.NewServer(server)
	t.Cleanup(listener.Close)
	client, err := kubernetes.NewForConfig(&rest.Config{
		Host: listener.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"},
	})
	if err != nil {
		t.Fatal(err)
	}
	opts := autoscale.Options{Kind: kind, Name: "ours", Namespace: "system"}
	connected := autoscale.Connect(t.Context(), client, &opts, slog.New(slog.DiscardHandler))
	return connected, opts
}

// TestStoredPoolsKeepOpening reads a ConfigMap as every release must, and writes it back.
func TestStoredPoolsKeepOpening(t *testing.T) {
	text, err := os.ReadFile("testdata/seen-pools.json")
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, packErr := packer.Write(text)
	if err := errors.Join(err, packErr, packer.Close()); err != nil {
		t.Fatal(err)
	}
	stored, _ := json.Marshal(corev1.ConfigMap{BinaryData: map[string][]byte{"pools.json.gz": packed.Bytes()}})
	var reads atomic.Int32
	server := http.NewServeMux()
	server.HandleFunc(seenPath, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.Method == http.MethodPut {
			stored, _ = io.ReadAll(r.Body)
		} else if reads.Add(1) == 1 { // a failed read must not pass for an empty memory
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		_, _ = w.Write(stored)
	})
	client, opts := connect(t, autoscale.ClusterAutoscaler, server)

	if len(opts.Seen) != 1 || opts.Seen[0].Drivers == nil {
		t.Fatalf("read %+v", opts.Seen)
	}
	db := clustertest.WithDevice("gpu", clustertest.Pod("db", "tier=db", "cpu=1"))
	large := clustertest.Pod("large", "tier=db", "cpu=3500m")
	db.Spec.Tolerations = []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}}
	large.Spec.Tolerations = db.Spec.Tolerations
	r := newRig(t, opts, append(pools(), clustertest.DeviceClass(), clustertest.DeviceClaim("gpu", ""), db, large,
		clustertest.Pod("intolerant", "tier=db", "cpu=1"))...)
	r.expectAsked("gpu")
	r.expectTold("db", autoscale.ReasonWaitingForNode, "pool gpu has been asked for")
	r.expectTold("large", autoscale.ReasonRefusedByPolicy, "Insufficient cpu")
	r.expectTold("intolerant", autoscale.ReasonRefusedByPolicy, "taint")

	client.Remember(opts.Seen, func(written error) { err = written })
	client.Wait()
	if _, again := connect(t, autoscale.ClusterAutoscaler, server); err != nil ||
		!equality.Semantic.DeepEqual(again.Seen[0].Node, opts.Seen[0].Node) || len(again.Seen[0].Slices) != 1 {
		t.Errorf("wrote with the error %v, and read back %+v", err, again.Seen)
	}
}

func TestDriftIsReadFromNodeClaims(t *testing.T) {
	server := http.NewServeMux()
	server.HandleFunc("/apis/karpenter.sh/v1/nodeclaims", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"items": [
			{"status": {"nodeName": "old", "conditions": [{"type": "Drifted", "status": "True"}]}},
			{"status": {"nodeName": "new", "conditions": [{"type": "Ready", "status": "True"}]}}]}`)
	})
	client, opts := connect(t, autoscale.Karpenter, server)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { client.Run(t.Context()) })
	for deadline := time.Now().Add(time.Minute); !opts.Drifted("old"); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the old node is not known to have drifted")
		}
	}
	if opts.Drifted("new") {
		t.Error("the new node is taken to have drifted")
	}
}

func TestAPlaceholderThatClusterAutoscalerWouldIgnoreIsAnError(t *testing.T) {
	client, _ := connect(t, autoscale.ClusterAutoscaler, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == seenPath {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(corev1.Pod{Spec: corev1.PodSpec{
			SchedulerName: autoscale.PlaceholderScheduler, PriorityClassName: "low", Priority: new(int32(-100)),
		}})
	}))
	var err error
	client.CreatePlaceholder(clustertest.Pod("placeholder", "", "cpu=1"), func(created error) { err = created })
	if client.Wait(); err == nil || !strings.Contains(err.Error(), "PriorityClass low") {
		t.Errorf("the error is %v", err)
	}
}

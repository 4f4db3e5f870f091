// Package parity compares the shipped policies with recorded verdicts of kube-scheduler v1.34.3.
package parity

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// recording is a random cluster, and kube-scheduler's verdict on pods offered to it one at a time.
type recording struct {
	Objects []json.RawMessage `json:"objects"`
	Probes  []probe           `json:"probes"`
}

type probe struct {
	Pod      *corev1.Pod                 `json:"pod"`
	Feasible []string                    `json:"feasible"`
	Best     []string                    `json:"best"`
	Scores   map[string]map[string]int64 `json:"scores"` // weighted, by plugin and node; none if one node is feasible
	Message  string                      `json:"message"`
}

var pluginOf = map[string]string{
	"taints": "TaintToleration", "node_affinity": "NodeAffinity", "resources": "NodeResourcesFit",
	"balanced_allocation": "NodeResourcesBalancedAllocation", "image_locality": "ImageLocality",
	"topology_spread": "PodTopologySpread", "pod_affinity": "InterPodAffinity",
}

func read(t *testing.T, path string) (r recording) {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	var text io.Reader = file
	if filepath.Ext(path) == ".gz" {
		text, err = gzip.NewReader(file)
	}
	if err == nil {
		err = json.NewDecoder(text).Decode(&r)
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// TestRecordings reads testdata, or the folder that PARITY_RECORDINGS names.
func TestRecordings(t *testing.T) {
	folder := os.Getenv("PARITY_RECORDINGS")
	if folder == "" {
		folder = "testdata"
	}
	paths, _ := filepath.Glob(filepath.Join(folder, "*.json*"))
	set, err := evaluator.Compile(t.Context(), nil, evaluator.Builtin())
	if err != nil || len(paths) == 0 {
		t.Fatalf("%d recordings in %s; %v", len(paths), folder, err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			r, state := read(t, path), evaluator.NewCluster()
			for _, raw := range r.Objects {
				object, _, err := scheme.Codecs.UniversalDeserializer().Decode(raw, nil, nil)
				if err != nil {
					t.Fatal(err)
				}
				state.Set(object)
			}
			e := evaluator.New(state, evaluator.Options{Timeout: time.Hour})
			e.Use(set)
			for _, p := range r.Probes {
				p.checkExplanation(t, e.Explain(t.Context(), p.Pod))
				p.checkDecision(t, e.Decide(t.Context(), p.Pod))
			}
		})
	}
}

func (p probe) checkExplanation(t *testing.T, x evaluator.Explanation) {
	var feasible []string
	for _, node := range x.Nodes {
		if !node.Feasible {
			continue
		}
		feasible = append(feasible, node.Name)
		if len(p.Scores) == 0 {
			continue
		}
		var total int64
		for _, byNode := range p.Scores {
			total += byNode[node.Name]
		}
		for _, score := range node.Scores {
			if want := p.Scores[pluginOf[score.Policy]][node.Name]; score.Weighted != want {
				t.Errorf("%s on %s: %s scores %d, want %d", p.Pod.Name, node.Name, score.Policy, score.Weighted, want)
			}
		}
		if node.Total != total {
			t.Errorf("%s on %s: the total is %d, want %d", p.Pod.Name, node.Name, node.Total, total)
		}
	}
	if !slices.Equal(feasible, p.Feasible) || len(x.Errors) > 0 {
		t.Errorf("%s: feasible on %v, want %v; errors %v", p.Pod.Name, feasible, p.Feasible, x.Errors)
	}
}

func (p probe) checkDecision(t *testing.T, d evaluator.Decision) {
	reasons := func(message string) string {
		before, _, _ := strings.Cut(message, ". ")
		return before
	}
	if len(p.Best) > 0 && !slices.Contains(p.Best, d.Node) || reasons(d.Message) != reasons(p.Message) {
		t.Errorf("%s: got %q %q, want %v %q", p.Pod.Name, d.Node, d.Message, p.Best, p.Message)
	}
}

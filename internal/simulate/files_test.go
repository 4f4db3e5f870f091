package simulate

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/manifest"
)

var shipped = sync.OnceValues(func() (*evaluator.Bundle, error) {
	return evaluator.Load(context.Background(), evaluator.Builtin(), nil)
})

// fromFiles reads YAML documents as the commands do. The policies are the shipped ones, and those in files, by name.
func fromFiles(t *testing.T, files map[string]string, documents ...string) World {
	t.Helper()
	own := evaluator.Source{Name: "test"}
	for name, text := range files {
		own.Files = append(own.Files, evaluator.File{Name: name, Data: []byte(text)})
	}
	builtin, builtinErr := shipped()
	bundle, err := evaluator.Load(t.Context(), own, nil)
	if err := errors.Join(builtinErr, err); err != nil {
		t.Fatal(err)
	}
	set, err := evaluator.Link([]*evaluator.Bundle{builtin, bundle}, nil)
	if err != nil {
		t.Fatal(err)
	}
	options := manifest.Options{Stdin: strings.NewReader(strings.Join(documents, "\n---\n")), Now: time.Now(), Rollouts: true}
	input, err := options.Load([]string{manifest.Stdin})
	if err != nil {
		t.Fatal(err)
	}
	w := World{
		Policies: set, Objects: input.Objects, LeftOut: input.LeftOut, Rollouts: input.Rollouts, After: input.After,
		Uncreated: input.Uncreated, Demands: input.Demands,
		Gaps: Gaps{Any: true, Namespaces: input.AssumedNamespaces, Defined: input.DefinedKinds()},
	}
	if _, err := w.ReadFeeds(t.Context(), set, feed.Servers{}, input); err != nil {
		t.Fatal(err)
	}
	return w
}

// passes reports whether --fail-on=pending would find nothing.
func passes(r *Result) bool {
	return !r.LeavesPodsWithoutNode() && !r.DrainHangs() && !r.RolloutStalls() && !r.Incomplete()
}

// nodesOf returns one node of 4 CPUs for each letter.
func nodesOf(names string) string {
	var nodes []string
	for _, name := range names {
		const node = `{kind: Node, metadata: {name: %c, labels: {host: %[1]c}}, status: {capacity: {cpu: 4, memory: 8Gi, pods: 110}}}`
		nodes = append(nodes, fmt.Sprintf(node, name))
	}
	return strings.Join(nodes, "\n---\n")
}

// asking returns the inside of a pod's spec.
func asking(cpu string) string {
	return `containers: [{name: c, image: app, resources: {requests: {cpu: ` + cpu + `}}}]`
}

// podsOn returns a pod labelled app=web on each node that a letter names: web-0, web-1 and so on.
// Their controller is the object web of a kind.
func podsOn(nodes, kind, spec, status string) string {
	var pods []string
	for i, node := range nodes {
		const pod = `{kind: Pod, metadata: {name: web-%d, labels: {app: web}, ownerReferences: [{kind: %s, name: web}]}, ` +
			`spec: {nodeName: %c, %s}, status: {%s}}`
		pods = append(pods, fmt.Sprintf(pod, i, kind, node, spec, status))
	}
	return strings.Join(pods, "\n---\n")
}

// workload returns the object web of a kind. more is a part of its spec, and may be empty.
func workload(kind, podSpec, more string) string {
	const text = `{kind: %s, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, ` +
		`template: {metadata: {labels: {app: web}}, spec: {%s}}, %s}}`
	return fmt.Sprintf(text, kind, podSpec, more)
}

const notReady = `phase: Running, conditions: [{type: Ready, status: "False"}]`

// terminatingCache is a pod on the node b. nearCache, a part of a pod's spec, requires its company.
const (
	terminatingCache = `{kind: Pod, metadata: {name: cache, labels: {app: cache}, deletionTimestamp: "2030-01-01T00:00:00Z"}, ` +
		`spec: {nodeName: b, containers: [{name: c, resources: {requests: {cpu: 1}}}]}}`
	nearCache = `, affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: ` +
		`[{topologyKey: host, labelSelector: {matchLabels: {app: cache}}}]}}`
)

//go:build linux

package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// The templates have the fields that an API server and a kubelet fill in.
var (
	//go:embed node.yaml
	nodeYAML []byte
	//go:embed pod.yaml
	podYAML []byte
)

// replicas is how many pods one Deployment has.
const replicas = 10

type clusterSize struct {
	nodes, running, pending int
}

func (size clusterSize) objects() iter.Seq[any] {
	node, pod := toJSON(nodeYAML), toJSON(podYAML)
	return func(yield func(any) bool) {
		for i := range size.nodes {
			if !yield(fill(node, "$NODE", nodeName(i), "$ID", id(i), "$ZONE", strconv.Itoa(i%3))) {
				return
			}
		}
		for i := range size.running + size.pending {
			app := i / replicas
			text := pod
			if i >= size.running {
				text = strings.NewReplacer(`"Running"`, `"Pending"`, `"nodeName":"$NODE",`, "").Replace(pod)
			}
			if !yield(fill(text,
				"$NODE", nodeName(i%size.nodes), "$ID", id(size.nodes+i), "$APP", id(app), "$TEAM", strconv.Itoa(app%200),
				"$CPU", strconv.Itoa(50+app%97), "$MEMORY", strconv.Itoa(128+app%101),
			)) {
				return
			}
		}
	}
}

func nodeName(i int) string {
	return fmt.Sprintf("ip-10-0-%d-%d.eu-west-1.compute.internal", i/250, i%250)
}

func id(i int) string { return fmt.Sprintf("%08x", i) }

func fill(template string, oldAndNew ...string) json.RawMessage {
	return json.RawMessage(strings.NewReplacer(oldAndNew...).Replace(template))
}

func toJSON(template []byte) string {
	text, err := yaml.YAMLToJSON(template)
	if err != nil {
		panic(err) // the templates are built in
	}
	return string(text)
}

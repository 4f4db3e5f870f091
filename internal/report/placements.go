package report

import (
	"fmt"
	"io"
)

// Placement is where a pod went or, if Node is empty, why it is pending.
type Placement struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node"`
	Message   string `json:"message"`
}

// Placements prints the answer of a simulation, in the order given.
func Placements(w io.Writer, format Format, placements []Placement) error {
	if format == JSON {
		return writeJSON(w, struct {
			Pods []Placement `json:"pods"`
		}{append([]Placement{}, placements...)}) // [] rather than null
	}
	if len(placements) == 0 {
		_, err := fmt.Fprintln(w, "No pod in the input is waiting for a node.")
		return err
	}
	rows := [][]string{{"NAMESPACE", "POD", "NODE", "MESSAGE"}}
	pending := 0
	for _, p := range placements {
		if p.Node == "" {
			p.Node = "<pending>"
			pending++
		}
		rows = append(rows, []string{p.Namespace, p.Name, p.Node, p.Message})
	}
	_, err := fmt.Fprintf(w, "%s\n%d placed, %d pending\n", formatTable(rows), len(placements)-pending, pending)
	return err
}

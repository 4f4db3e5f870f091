package inventory

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Place is a position in the input. Documents and lines count from 1.
type Place struct {
	File     string
	Document int
	Line     int // on which the object starts
}

func (p Place) String() string {
	return fmt.Sprintf("%s: document %d, line %d", p.File, p.Document, p.Line)
}

// OnLine returns another line of the same document.
func (p Place) OnLine(line int) Place {
	p.Line = line
	return p
}

// Errorf returns an error that starts with the place.
func (p Place) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

const maxWarnings = 100

// Warnings collects what the user should know. An export from a newer server
// has the same unknown field in every pod, so repeats are only counted.
type Warnings struct {
	list    []*warning
	byTopic map[string]*warning
	dropped int
	skipped map[string]int // objects by kind

	omissions []Omission
	refused   map[string]bool // by place and reason
}

type warning struct {
	text    string
	repeats int
}

// NewWarnings returns an empty collection.
func NewWarnings() *Warnings {
	return &Warnings{byTopic: map[string]*warning{}, skipped: map[string]int{}, refused: map[string]bool{}}
}

// Add records text, or counts a repeat if the topic has come up before.
func (w *Warnings) Add(topic, text string) {
	switch first := w.byTopic[topic]; {
	case first != nil:
		first.repeats++
	case len(w.list) == maxWarnings:
		w.dropped++
	default:
		w.byTopic[topic] = &warning{text: text}
		w.list = append(w.list, w.byTopic[topic])
	}
}

// About records a warning about an object. The same words about another
// Object are a repeat.
func (w *Warnings) About(e *Entry, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	w.Add(text, fmt.Sprintf("%s: %s: %s", e.At, e.Key(), text))
}

// Skip counts an object of a kind that scheduling does not use.
func (w *Warnings) Skip(kind string) {
	w.skipped[kind]++
}

// Lines returns the warnings in the order that they first came up.
func (w *Warnings) Lines() []string {
	var lines []string
	for _, item := range w.list {
		if item.repeats > 0 {
			lines = append(lines, fmt.Sprintf("%s (and %d more like it)", item.text, item.repeats))
		} else {
			lines = append(lines, item.text)
		}
	}
	if w.dropped > 0 {
		lines = append(lines, fmt.Sprintf("%d more warnings are not shown", w.dropped))
	}
	if len(w.skipped) > 0 {
		var counts []string
		for _, kind := range slices.Sorted(maps.Keys(w.skipped)) {
			counts = append(counts, fmt.Sprintf("%d %s", w.skipped[kind], kind))
		}
		lines = append(lines, "skipped kinds that scheduling does not use: "+strings.Join(counts, ", "))
	}
	return lines
}

// Has reports whether Add would only count a warning on the topic, and not keep its text.
func (w *Warnings) Has(topic string) bool {
	return w.byTopic[topic] != nil || len(w.list) == maxWarnings
}

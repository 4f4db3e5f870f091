package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// place is a position in the input. Documents and lines count from 1.
type place struct {
	file     string
	document int
	line     int
}

func (p place) String() string {
	return fmt.Sprintf("%s: document %d, line %d", p.file, p.document, p.line)
}

func (p place) onLine(line int) place {
	p.line = line
	return p
}

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

const maxWarnings = 100

// warnings collects what the user should know. An export from a newer server
// has the same unknown field in every pod, so repeats are only counted.
type warnings struct {
	list    []*warning
	byTopic map[string]*warning
	dropped int
	skipped map[string]int // objects by kind
}

type warning struct {
	text    string
	repeats int
}

func newWarnings() *warnings {
	return &warnings{byTopic: map[string]*warning{}, skipped: map[string]int{}}
}

// add records text, or counts a repeat if the topic has come up before.
func (w *warnings) add(topic, text string) {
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

// about records a warning about an object. The same words about another
// object are a repeat.
func (w *warnings) about(e *entry, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	w.add(text, fmt.Sprintf("%s: %s: %s", e.at, e.key(), text))
}

func (w *warnings) lines() []string {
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

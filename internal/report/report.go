// Package report prints the answers of the offline commands, for people and
// for programs. Text from manifests and policies never reaches a terminal as
// control characters.
package report

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// Format selects the form of a report. A pointer to it is a flag value.
type Format string

// The formats.
const (
	Table Format = "table"
	JSON  Format = "json"
	YAML  Format = "yaml"
	HTML  Format = "html"
)

// String implements pflag.Value.
func (f *Format) String() string { return string(*f) }

// Type implements pflag.Value.
func (*Format) Type() string { return "format" }

// Set implements pflag.Value.
func (f *Format) Set(name string) error {
	if Format(name) != Table && !Format(name).IsData() && Format(name) != HTML {
		return errors.New("want table, json, yaml or html")
	}
	*f = Format(name)
	return nil
}

// IsData reports whether the format is for programs.
func (f Format) IsData() bool { return f == JSON || f == YAML }

// Data prints a value under its JSON names: as YAML if that is the format, and otherwise as JSON.
func Data(w io.Writer, format Format, value any) error {
	if format == YAML {
		return writeYAML(w, value)
	}
	return writeJSON(w, value)
}

// Warnings prints one line for each warning. It is meant for standard error,
// where a failure to write has nowhere to be reported.
func Warnings(w io.Writer, warnings []string) {
	for _, warning := range warnings {
		_, _ = fmt.Fprintln(w, "warning:", textfile.Printable(warning))
	}
}

func writeJSON(w io.Writer, report any) error {
	encoder := json.NewEncoder(escaper{w})
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}

// escaper escapes the controls that an encoder has left bare in quoted text, which changes nothing
// for a program that parses the result. Each write must be of whole characters.
type escaper struct{ w io.Writer }

func (e escaper) Write(encoded []byte) (int, error) {
	out := bufio.NewWriter(e.w) // which keeps its first error for Flush
	for rest := encoded; len(rest) > 0; {
		r, size := utf8.DecodeRune(rest)
		rest = rest[size:]
		if r >= unicode.MaxASCII && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			_, _ = fmt.Fprintf(out, `\u%04x`, r)
		} else {
			_, _ = out.WriteRune(r)
		}
	}
	if err := out.Flush(); err != nil {
		return 0, err
	}
	return len(encoded), nil
}

// formatTable aligns rows of equal length, leaving no space at a line's end.
func formatTable(rows [][]string) string {
	const gap = 3
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len([]rune(textfile.Printable(cell))))
		}
	}
	widths[len(widths)-1] = 0
	var table strings.Builder
	for _, row := range rows {
		var line string
		for i, cell := range row {
			line += fmt.Sprintf("%-*s", widths[i]+gap, textfile.Printable(cell))
		}
		table.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return table.String()
}

package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"
	"sync"

	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// Options shape a report.
type Options struct {
	Format Format
	// All makes a table list every node. The other formats always do.
	All bool
	// Candidate says in words what the candidate set of a comparison consists of.
	Candidate string
}

// page is a report for people, on a terminal or in a browser. A new kind of finding is a new section.
type page struct {
	Title string
	// Totals, if it has rows, comes first.
	Totals   section
	Facts    []fact
	Plots    []plot
	Sections []section
}

type fact struct{ Name, Value string }

// section is a table. One with no rows is left out.
type section struct {
	Title, Note string
	Head        []string
	Rows        []row
	Class       string
	Collapsed   bool
}

type row struct {
	Nodes []string // if set, they fill the first column
	Cells []cell
	Class string
}

// cell is Text. The rest shows only in HTML, and Class and Bar say nothing that the words do not.
type cell struct {
	Text, Class string
	Details     []string
	Bar         *bar
}

// bar holds widths in percent.
type bar struct{ Kept, Added, Freed int }

func textRow(texts ...string) row {
	r := row{Cells: make([]cell, len(texts))}
	for i, text := range texts {
		r.Cells[i].Text = text
	}
	return r
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// brief names the first few of a group.
func brief(names []string) string {
	const most = 3
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
}

// text returns the page without its title.
func (p page) text() string {
	var blocks []string
	if len(p.Totals.Rows) > 0 {
		blocks = append(blocks, p.Totals.text())
	}
	if len(p.Facts) > 0 {
		var rows [][]string
		for _, f := range p.Facts {
			rows = append(rows, []string{f.Name + ":", f.Value})
		}
		blocks = append(blocks, formatTable(rows))
	}
	for _, s := range p.Sections {
		if len(s.Rows) > 0 {
			blocks = append(blocks, s.Title+":\n"+s.text())
		}
	}
	return strings.Join(blocks, "\n")
}

func (s section) text() string {
	rows := [][]string{nil}
	for _, head := range s.Head {
		rows[0] = append(rows[0], strings.ToUpper(head))
	}
	for _, r := range s.Rows {
		var texts []string
		if r.Nodes != nil {
			texts = append(texts, brief(r.Nodes))
		}
		for _, c := range r.Cells {
			texts = append(texts, c.Text)
		}
		rows = append(rows, texts)
	}
	if s.Note == "" {
		return formatTable(rows)
	}
	return formatTable(rows) + textfile.Printable(s.Note) + "\n"
}

// firstRows is how many rows of a table a browser lays out before it is asked for more.
const firstRows = 25

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string

	pageTemplate = sync.OnceValue(func() *template.Template {
		digest := sha256.Sum256([]byte(pageJS))
		return template.Must(template.New("page").Funcs(template.FuncMap{
			"text":       textfile.Printable,
			"brief":      brief,
			"join":       strings.Join,
			"firstRows":  func() int { return firstRows },
			"style":      func() template.CSS { return template.CSS(pageCSS) },
			"script":     func() template.JS { return template.JS(pageJS) },
			"scriptHash": func() string { return base64.StdEncoding.EncodeToString(digest[:]) },
		}).Parse(pageHTML))
	})
)

func (p page) writeHTML(w io.Writer) error { return pageTemplate().Execute(w, p) }

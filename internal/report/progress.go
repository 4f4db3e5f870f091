package report

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

const (
	progressDelay    = 500 * time.Millisecond // a quick run shows nothing
	progressInterval = 100 * time.Millisecond
	eraseLine        = "\r\x1b[K"
)

// Progress keeps one line of a terminal up to date. It belongs to one goroutine.
type Progress struct {
	terminal io.Writer // nil if there is none
	now      func() time.Time
	next     time.Time
	shown    bool
}

// NewProgress returns a Progress that prints nothing unless w is a terminal.
func NewProgress(w io.Writer) *Progress {
	p := &Progress{now: time.Now, next: time.Now().Add(progressDelay)}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		p.terminal = w
	}
	return p
}

// Begin shows, at once, a stage whose length is not known.
func (p *Progress) Begin(stage string) { p.show(stage + "...") }

// Step shows how far a stage has come. It is cheap enough to call for every pod.
func (p *Progress) Step(stage string, done, total int) {
	if p.terminal != nil && !p.now().Before(p.next) {
		p.next = p.now().Add(progressInterval)
		p.show(fmt.Sprintf("%s: %d of %d", stage, done, total))
	}
}

func (p *Progress) show(line string) {
	if p.terminal != nil {
		p.shown = true
		_, _ = io.WriteString(p.terminal, eraseLine+line)
	}
}

// Clear erases the line. Call it before printing anything else.
func (p *Progress) Clear() {
	if p.shown {
		p.shown = false
		_, _ = io.WriteString(p.terminal, eraseLine)
	}
}

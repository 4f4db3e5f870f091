package report

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestProgressWaitsThrottlesAndErases(t *testing.T) {
	var out strings.Builder
	now := time.Unix(0, 0)
	p := &Progress{terminal: &out, now: func() time.Time { return now }, next: now.Add(progressDelay)}
	for done, wait := range []time.Duration{0, progressDelay, 0, progressInterval} {
		now = now.Add(wait)
		p.Step("Placing", done, 3)
	}
	p.Clear()
	p.Clear()
	if want := eraseLine + "Placing: 1 of 3" + eraseLine + "Placing: 3 of 3" + eraseLine; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestProgressStaysOutOfFiles(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	p := NewProgress(file)
	p.next = time.Time{}
	p.Begin("Reading")
	p.Step("Placing", 1, 2)
	p.Clear()
	if text, err := os.ReadFile(file.Name()); err != nil || len(text) > 0 {
		t.Errorf("wrote %q, %v", text, err)
	}
}

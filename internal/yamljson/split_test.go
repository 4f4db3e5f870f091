package yamljson

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

func TestSplitDoesNotDependOnTheSizeOfReads(t *testing.T) {
	const stream = "a: 1\n\n---\n# only a comment\n---\nb: [2,\n 3]"
	for _, in := range []io.Reader{strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream))} {
		var got []string
		for document, err := range Split(in, 100) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, string(document.Text))
		}
		if want := []string{"a: 1\n\n", "---\nb: [2,\n 3]\n"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// BenchmarkLongLine reports the time to refuse 65 MiB in one line, as a ratio to the same in short lines.
func BenchmarkLongLine(b *testing.B) {
	refuse := func(text string) time.Duration {
		began := time.Now()
		for _, err := range Split(textfile.NewReader(strings.NewReader(text)), 64<<20) {
			if !errors.Is(err, ErrTooLarge) {
				b.Fatal(err)
			}
		}
		return time.Since(began)
	}
	oneLine, manyLines := strings.Repeat("x", 65<<20), strings.Repeat(strings.Repeat("x", 63)+"\n", 65<<14)
	var long, short time.Duration
	for b.Loop() {
		long += refuse(oneLine)
		short += refuse(manyLines)
	}
	b.ReportMetric(long.Seconds()/float64(b.N), "s/line")
	b.ReportMetric(float64(long)/float64(short), "ratio")
}

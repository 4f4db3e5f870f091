package source

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// disk edits the test's working directory.
type disk struct{ *testing.T }

func newDisk(t *testing.T) disk {
	t.Chdir(t.TempDir())
	return disk{t}
}

func (d disk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d disk) write(path, text string) {
	d.Helper()
	d.must(os.MkdirAll(filepath.Dir(path), 0o700))
	d.must(os.WriteFile(path, []byte(text), 0o600))
}

func background(t *testing.T, run func(context.Context)) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		run(t.Context())
	}()
	t.Cleanup(func() { <-done })
}

// await waits until get's answer contains want.
func (d disk) await(want string, get func() string) {
	d.Helper()
	d.must(controlplane.Eventually(d.Context(), patience, func(context.Context) error {
		if got := get(); !strings.Contains(got, want) {
			return fmt.Errorf("got %.1000q, want %q", got, want)
		}
		return nil
	}))
}

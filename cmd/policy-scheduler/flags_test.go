package main

import (
	"os"
	"strings"
	"testing"
)

func TestEveryKubeSchedulerFlagIsKnown(t *testing.T) {
	list, err := os.ReadFile("testdata/kube-scheduler-flags.txt")
	succeed(t, err)
	for _, flag := range strings.Fields(string(list)) {
		var out strings.Builder
		// --version ends the run before anything starts, also if the value suits the flag.
		run(t.Context(), []string{"--version", flag + "=1"}, streams{strings.NewReader(""), &out, &out})
		if strings.Contains(out.String(), "unknown flag") {
			t.Error(&out)
		}
	}
}

func TestWrittenConfigGivesTheSameSettings(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(path, args string) string {
		var out strings.Builder
		if status := run(t.Context(), strings.Fields(args+" --write-config-to="+path), streams{strings.NewReader(""), &out, &out}); status != 0 {
			t.Fatalf("%s: status %d: %s", args, status, &out)
		}
		text, err := os.ReadFile(path)
		succeed(t, err)
		return string(text)
	}
	first := write("first.yaml", "--scheduler-name=gpu --kube-api-qps=7 --lock-object-namespace=ns --profiling=false")
	for _, want := range []string{"schedulerName: gpu", "resourceName: gpu", "resourceNamespace: ns", "qps: 7", "enableProfiling: false"} {
		if !strings.Contains(first, want) {
			t.Errorf("no %q in:\n%s", want, first)
		}
	}
	if second := write("second.yaml", "--config=first.yaml"); second != first {
		t.Errorf("got:\n%s\nfrom:\n%s", second, first)
	}
}

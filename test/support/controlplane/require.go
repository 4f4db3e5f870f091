package controlplane

import (
	"fmt"
	"os"
	"testing"
)

// RequireControllers ends the test unless kube-controller-manager and kube-scheduler are installed.
// That is a failure, unless SKIPPED_TESTS names a file: then the test is skipped, and listed there.
func RequireControllers(t *testing.T) {
	t.Helper()
	for _, program := range []string{"kube-controller-manager", "kube-scheduler"} {
		_, missing := FindBinary(program)
		if missing == nil {
			continue
		}
		list, err := os.OpenFile(os.Getenv("SKIPPED_TESTS"), os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			t.Fatal(missing)
		}
		defer list.Close()
		if _, err := fmt.Fprintf(list, "SKIPPED, because it needs %s: %s\n", program, t.Name()); err != nil {
			t.Fatal(err)
		}
		t.Skip(missing)
	}
}

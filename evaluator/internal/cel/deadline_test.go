package cel

import (
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

func TestCompileGivesUpAtTheDeadline(t *testing.T) {
	_, err := compileWithin(0, policy.File{Name: "p.cel.yaml", Text: []byte("p: {score: '1'}\nq: {score: '2'}")})
	if err == nil || !strings.HasPrefix(err.Error(), "p.cel.yaml:1:1: the file took more than 0s") || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v", err)
	}
}

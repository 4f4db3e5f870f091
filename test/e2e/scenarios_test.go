package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/test/scenario"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

func TestScenarios(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("scenarios/*/*.yaml")
	if len(paths) == 0 {
		t.Fatalf("found no scenarios (error: %v)", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(path, "scenarios/"), ".yaml"), func(t *testing.T) {
			s, err := scenario.Load(path)
			must(t, err)
			if s.ProjectOnly && filepath.Base(schedulerBinary) == "kube-scheduler" {
				t.Skip("kube-scheduler has no such feature")
			}
			if len(s.Controllers) > 0 || s.Beside {
				controlplane.RequireControllers(t)
			}
			c := newCluster(t, s.GateFlags()...)
			flags := []string{"--config=" + c.writeConfig(s.Profile)}
			flags = append(flags, s.Flags...)
			if filepath.Base(schedulerBinary) == "kube-scheduler" {
				flags = append(flags, s.GateFlags()...)
			}
			err = s.Play(t.Context(), c.Cluster, func() (*controlplane.Process, error) {
				return c.startSchedulerWith(nil, flags...), nil
			})
			if err != nil {
				t.Errorf("%s\n%s: %v", s.About, path, err)
			}
		})
	}
}

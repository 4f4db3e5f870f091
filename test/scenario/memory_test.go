package scenario

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/config"
)

const scenarios = "../e2e/scenarios/"

// TestScenariosInMemory holds the cluster in memory to the scenarios that test/e2e plays on a real API server.
// Those under lifecycle are about how ConfigMaps are followed, which is no part of the loop or of a simulation.
// One more needs a feed of a kind that the server lacks, and the cluster in memory has every kind.
func TestScenariosInMemory(t *testing.T) {
	paths, err := filepath.Glob(scenarios + "*/*.yaml")
	if len(paths) == 0 {
		t.Fatalf("found no scenarios (error: %v)", err)
	}
	builtin, err := evaluator.Load(t.Context(), evaluator.Builtin(), nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		name := strings.TrimSuffix(strings.TrimPrefix(path, scenarios), ".yaml")
		if strings.HasPrefix(name, "lifecycle/") || name == "gangs/gang-rule-failure-unprotects-victim" {
			continue
		}
		s, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		if s.Beside { // there is no kube-scheduler in memory
			continue
		}
		t.Run(name, func(t *testing.T) {
			if err := s.PlayInMemory(t.Context(), settingsFor(t, s), builtin); err != nil {
				t.Errorf("%s\n%v", s.About, err)
			}
		})
	}
}

// settingsFor reads the scenario's profile as the scheduler would, from a file.
func settingsFor(t *testing.T, s *Scenario) config.Config {
	t.Helper()
	profile := Object{"schedulerName": SchedulerName}
	maps.Copy(profile, s.Profile)
	text, err := yaml.Marshal(Object{
		"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": []Object{profile},
	})
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	var flags config.Flags
	set := pflag.NewFlagSet("scenario", pflag.ContinueOnError)
	flags.RegisterProfiles(set)
	if err := set.Parse([]string{"--config=" + path}); err != nil {
		t.Fatal(err)
	}
	settings, err := flags.Load()
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

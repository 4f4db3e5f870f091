package catalogue

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/manifest"
	"github.com/policyscheduler/policy-scheduler/internal/policytest"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
	"github.com/policyscheduler/policy-scheduler/internal/source/folder"
)

func TestExamplesPassTheirTests(t *testing.T) {
	shipped := loadShipped(t)
	for _, name := range examples(t) {
		t.Run(name, func(t *testing.T) {
			suite := open(t, filepath.Join(examplesDir, name), shipped)
			for _, finding := range suite.Findings() {
				t.Error(finding)
			}
			for _, note := range suite.Notes() {
				if !strings.Contains(note.Message, "set preempt to false") {
					t.Error(note)
				}
			}
			results := run(t, suite)
			if len(suite.Cases) == 0 || len(results) <= len(suite.Cases) {
				t.Errorf("ran %d tests, %d of them cluster cases; want both kinds", len(results), len(suite.Cases))
			}
			for _, result := range results {
				output := strings.Join(result.Output, "\n")
				if result.Err != nil || strings.Contains(output, policytest.Warning+": ") {
					t.Errorf("%s: %v\n%s", result.Name, result.Err, output)
				}
			}
		})
	}
}

// The first case is the one that shows the policy at work. Later ones may show it standing aside.
func TestSamplesFailWithoutTheirPolicy(t *testing.T) {
	shipped, root := loadShipped(t), t.TempDir()
	must(t, os.CopyFS(root, os.DirFS(projectRoot+"/examples")))
	for _, name := range examples(t) {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(root, "policies", name)
			settings := fmt.Appendf(nil, "settings: {%s: {mode: disabled}}\n", name)
			must(t, os.WriteFile(filepath.Join(dir, "settings.yaml"), settings, 0o600))
			suite := open(t, dir, shipped)
			failed := func(r evaluator.TestResult) bool { return r.Name == suite.Cases[0].Name && r.Err != nil }
			if len(suite.Cases) == 0 || !slices.ContainsFunc(run(t, suite), failed) {
				t.Error("the first cluster case does not need the policy")
			}
		})
	}
}

func TestExamplesWorkTogether(t *testing.T) {
	var sources []evaluator.Source
	shipped, owners := loadShipped(t), map[string]string{}
	for _, name := range examples(t) {
		sources = append(sources, readExample(t, name))
		for _, policy := range open(t, filepath.Join(examplesDir, name), shipped).Policies() {
			if other, taken := owners[policy.Name]; taken {
				t.Errorf("%s and %s both define %s", other, name, policy.Name)
			}
			owners[policy.Name] = name
		}
	}
	figures, err := folder.Read(projectRoot + "/examples/clusters/node_load_figures") // in place of Prometheus
	must(t, err)
	set := compile(t, nil, append(sources, figures)...)
	if warnings := set.Warnings(); len(warnings) > 0 {
		t.Errorf("got warnings %q", warnings)
	}
	// Each sample lacks the labels and data of the other examples.
	for _, name := range examples(t) {
		sample, err := manifest.Load([]string{projectRoot + "/examples/clusters/" + name + ".yaml"}, nil)
		must(t, err)
		world := simulate.World{Objects: sample.Objects, Policies: set, Options: evaluator.Options{Timeout: time.Minute}}
		_, err = world.ReadFeeds(t.Context(), set, feed.Servers{}, sample)
		must(t, err)
		outcomes, err := world.Place(t.Context(), nil)
		must(t, err)
		if failures := simulate.PolicyErrors(outcomes); len(failures) > 0 {
			t.Errorf("sample %s: %q", name, failures)
		}
		if !slices.ContainsFunc(outcomes, func(o simulate.Outcome) bool { return o.Node != "" }) {
			t.Errorf("sample %s: no pod was placed", name)
		}
	}
}

func loadShipped(t *testing.T) *evaluator.Bundle {
	t.Helper()
	shipped, err := evaluator.Load(t.Context(), evaluator.Builtin(), nil)
	must(t, err)
	return shipped
}

func open(t *testing.T, dir string, shipped *evaluator.Bundle) *policytest.Suite {
	t.Helper()
	suites, err := policytest.Open(t.Context(), []string{dir}, []*evaluator.Bundle{shipped})
	must(t, err)
	must(t, suites[0].Err)
	return suites[0]
}

func run(t *testing.T, suite *policytest.Suite) (results []evaluator.TestResult) {
	all := func(string) bool { return true }
	suite.Test(t.Context(), evaluator.Options{Timeout: time.Minute}, all, func(r evaluator.TestResult) { results = append(results, r) })
	return results
}

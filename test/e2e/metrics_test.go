package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

var (
	seriesName   = regexp.MustCompile(`\b(?:policy_scheduler|scheduler|rest_client|leader_election|kube_pod|kubernetes|process|go)_\w+`)
	selectedName = regexp.MustCompile(`(\w+)\{job=`)
	labelName    = regexp.MustCompile(`(\w+)="`)
)

// expectSamples waits until /metrics has a line that matches each pattern, and none for a pattern that starts with "!".
func (s servingScheduler) expectSamples(patterns ...string) {
	s.t.Helper()
	eventually(s.t, func(ctx context.Context) error {
		body, err := s.fetch(ctx, s.plain+"/metrics", "", http.StatusOK)
		if err != nil {
			return err
		}
		for _, pattern := range patterns {
			line, absent := strings.CutPrefix(pattern, "!")
			if regexp.MustCompile("(?m)^"+line+"$").MatchString(body) == absent {
				return fmt.Errorf("want %s; got %q", pattern, regexp.MustCompile("(?m)^"+seriesName.FindString(line)+".*").FindAllString(body, 30))
			}
		}
		return nil
	})
}

func TestMetricsFollowPodsAndPolicies(t *testing.T) {
	c := newCluster(t)
	dir := t.TempDir()
	closed := filepath.Join(dir, "closed.rego")
	writeFile(t, closed, closeNode("b"))
	// "also" refuses the same node, so that removing "closed" wakes no pod.
	writeFile(t, filepath.Join(dir, "more.cel.yaml"), `
also: {order: 2000, deny: [{when: "node.metadata.name == 'b'", message: node(s) were also shut}]}
trial: {mode: audit, deny: [{when: "pod.metadata.name == 'urgent'", message: node(s) were on trial}]}
leave: {move: [{when: "pod.metadata.name == 'urgent'", message: it has no controller}]}
faulty: {mode: audit, deny: [{when: "node.metadata.labels['absent'] == 'x'", message: never}]}
`)
	c.create(`{kind: Node, metadata: {name: a}}`, `{kind: Node, metadata: {name: b}, status: {allocatable: {cpu: "9"}}}`,
		`{kind: Node, metadata: {name: c}, spec: {unschedulable: true}}`,
		`{kind: PriorityClass, metadata: {name: high}, value: 1000}`,
		`{kind: Pod, metadata: {name: victim}, spec: {nodeName: a, requests: {cpu: "4"}}}`,
		`{kind: Pod, metadata: {name: urgent}, spec: {priorityClassName: high, containers: [{resources: {limits: {cpu: "2"}}}]}}`,
		`{kind: Pod, metadata: {name: stuck}, spec: {nodeSelector: {kubernetes.io/hostname: b}}}`,
		`{kind: Pod, metadata: {name: gated}, spec: {schedulingGates: [{name: wait}]}}`)
	s := c.startServing("--policy-dir="+dir, "--disabled-metrics=go_threads")
	s.await(s.plain+"/readyz", "", http.StatusOK)
	c.expect(`{pod: urgent, node: [a]}`, `{pod: stuck, pending: [closed]}`)

	const profile = `profile="policy-scheduler"`
	revision := `policy_scheduler_revision_info{revision="` + c.pod("urgent").Annotations[revisionAnnotation] + `"} 1`
	s.expectSamples(revision, `!go_threads .*`,
		`leader_election_master_status{name="policy-scheduler"} 1`, `policy_scheduler_ready 1`,
		`scheduler_schedule_attempts_total{`+profile+`,result="scheduled"} 1`,
		`scheduler_pod_scheduling_attempts_count 1`, `scheduler_preemption_victims_sum 1`,
		`scheduler_pending_pods{queue="unschedulable"} 1`, `scheduler_pending_pods{queue="gated"} 1`,
		`scheduler_unschedulable_pods{plugin="closed",`+profile+`} 1`,
		`policy_scheduler_policy_refusals_total{policy="closed",`+profile+`} [1-9]\d*`,
		`policy_scheduler_policy_cache_hits_total{policy="unschedulable",`+profile+`} [1-9]\d*`,
		`policy_scheduler_policy_audit_findings_total{policy="trial",`+profile+`} 1`,
		`policy_scheduler_policy_errors_total{policy="faulty",`+profile+`} [1-9]\d*`,
		`policy_scheduler_policy_errors_total{policy="closed",`+profile+`} 0`,
		`policy_scheduler_violating_pods{policy="leave"} 1`,
		`policy_scheduler_blocked_moves{policy="leave",reason="unmovable"} 1`,
		`policy_scheduler_assumed_pods 0`, `policy_scheduler_reservations 0`, `policy_scheduler_nominated_pods 0`)

	var all strings.Builder
	for _, path := range []string{"/metrics", "/metrics/resources", "/metrics/slis"} {
		all.WriteString(s.await(s.secure+path, c.Config.BearerToken, http.StatusOK))
	}
	feeds := t.TempDir()
	writeFile(t, filepath.Join(feeds, "nodes.feed.yaml"), "nodes: {objects: {apiVersion: v1, kind: Node}}")
	shadow := c.startServing("--shadow", "--policy-dir="+feeds, "--record="+t.TempDir())
	shadow.await(shadow.plain+"/readyz", "", http.StatusOK)
	shadow.expectSamples(`policy_scheduler_feed_up{feed="nodes"} 1`, `policy_scheduler_feed_entries{feed="nodes"} 3`)
	shadow.expectSamples(`policy_scheduler_recording_up 1`)
	all.WriteString(shadow.await(shadow.plain+"/metrics", "", http.StatusOK))
	checkMonitoringFiles(t, all.String())
	checkMetricsPage(t, all.String())

	writeFile(t, closed, brokenPolicy)
	s.expectSamples(revision, `policy_scheduler_reload_failures_total [1-9]`, `policy_scheduler_broken_sources 1`)
	must(t, os.Remove(closed))
	s.expectSamples("!"+revision, `policy_scheduler_broken_sources 0`, `policy_scheduler_reloads_total [1-9]`, `!.*="closed".*`)
}

// labelsOf returns the label names of a series in a scrape, and whether it is there.
func labelsOf(scrape, name string) (labels []string, served bool) {
	line := regexp.MustCompile(`(?m)^` + name + `(_count)?[{ ].*`).FindString(scrape)
	for _, match := range labelName.FindAllStringSubmatch(line, -1) {
		labels = append(labels, match[1])
	}
	return labels, line != ""
}

func checkMonitoringFiles(t *testing.T, scrape string) {
	t.Helper()
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile(filepath.Join(projectRoot, "deploy/monitoring", file))
		must(t, err)
		_, err = yaml.YAMLToJSONStrict(text)
		must(t, err)
		names := seriesName.FindAllString(string(text), -1)
		for _, match := range selectedName.FindAllStringSubmatch(string(text), -1) {
			names = append(names, match[1])
		}
		if len(names) == 0 {
			t.Errorf("%s names no series", file)
		}
		for _, name := range names {
			if _, served := labelsOf(scrape, name); !served {
				t.Errorf("%s: %s is not served", file, name)
			}
		}
	}
}

// checkMetricsPage compares the page's tables with a scrape, both ways.
func checkMetricsPage(t *testing.T, scrape string) {
	t.Helper()
	page, err := os.ReadFile(projectRoot + "/docs/metrics.md")
	must(t, err)
	var documented []string
	for line := range strings.Lines(string(page)) {
		cells := strings.Split(line, "|")
		if len(cells) < 3 {
			continue
		}
		want := strings.Fields(strings.NewReplacer("`", "", ",", "").Replace(cells[2]))
		for _, name := range seriesName.FindAllString(cells[1], -1) {
			documented = append(documented, name)
			if got, served := labelsOf(scrape, name); !served || !slices.Equal(got, want) {
				t.Errorf("%s: served=%t with the labels %q; the page has %q", name, served, got, want)
			}
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (\w*scheduler_\w+)`).FindAllStringSubmatch(scrape, -1) {
		if !slices.Contains(documented, match[1]) {
			t.Errorf("docs/metrics.md lacks %s", match[1])
		}
	}
}

package source

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source/configmap"
	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

const (
	noSpot       = "package scheduler.nospot\n\ndeny contains \"closed\" if input.node.metadata.labels.pool == \"spot\"\n"
	blockedPools = "package scheduler.blocked\n\ndeny contains \"closed\" if input.node.metadata.labels.pool in data.blocked\n"
)

// verdict returns what a set says of a pod on the only node, which is in a pool: "placed", or the pod's message.
func verdict(set *evaluator.PolicySet, pool string) string {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", Labels: map[string]string{"pool": pool}}}
	e := evaluator.New(evaluator.NewCluster(node), evaluator.Options{Timeout: time.Minute})
	e.Use(set)
	decision := e.Decide(context.Background(), &corev1.Pod{})
	if decision.Node != "" {
		return "placed"
	}
	return decision.Message
}

func (s space) wantVerdict(r replica, pool, want string) {
	s.Helper()
	s.await(want, func() string { return verdict(r.Current(), pool) })
}

// leadKeepingSpotClosed starts a leader, and fails the test if a set that it publishes lets a pod onto a spot node.
func (s space) leadKeepingSpotClosed(opts Options) replica {
	s.Helper()
	r := s.startWith(opts, s.keepingSpotClosed)
	r.SetLeading(true)
	return r
}

func (s space) keepingSpotClosed(set *evaluator.PolicySet) {
	if verdict(set, "spot") == "placed" {
		s.Errorf("revision %s lets a pod onto a spot node", set.Revision())
	}
}

// leadOnClock starts a leader whose time stands still until the test advances it. check sees each set.
func (s space) leadOnClock(dirs []string, check func(*evaluator.PolicySet)) (replica, *clock) {
	s.Helper()
	c := &clock{}
	kinds := append(Options{Dirs: dirs, ConfigMaps: s.cluster()}.kinds(), c)
	r, err := layers.Open(s.Context(), layers.Options{Grace: worldGrace, Now: c.now}, kinds...)
	s.must(err)
	r.SetLeading(true)
	return s.watch(r, check), c
}

func (s space) wantSources(r replica, contents ...files) {
	s.Helper()
	s.await(s.revisionOf(contents...), func() string { return fmt.Sprint(r.Stats().SourcesRevision, r.Problems()) })
}

func movedRuleNeverLapses(s space) {
	s.create("a", files{"nospot.rego": noSpot})
	r := s.leadKeepingSpotClosed(Options{Grace: time.Hour})
	s.remove("a")
	s.wantSources(r)
	s.create("b", files{"nospot.rego": noSpot})
	s.wantInForce(r, files{"nospot.rego": noSpot})
}

func removedRuleLapsesAfterTheGrace(s space) {
	const grace = 300 * time.Millisecond
	s.create("a", files{"nospot.rego": noSpot})
	r := s.startWith(Options{Grace: grace}, func(*evaluator.PolicySet) {})
	before := time.Now()
	s.remove("a")
	s.wantVerdict(r, "spot", "placed")
	if took := time.Since(before); took < grace {
		s.Errorf("the rule lapsed after %s", took)
	}
	s.wantInForce(r)
}

func compilingExtendsTheGrace(s space) {
	s.create("a", files{"nospot.rego": noSpot})
	r, clock := s.leadOnClock(nil, s.keepingSpotClosed)
	s.create("b", files{"slow_test.rego": endlessTest})
	s.remove("a")
	s.wantSources(r)
	clock.advance(2 * worldGrace)
	s.patch("b", fmt.Sprintf(`{"data": {"slow_test.rego": null, "nospot.rego": %q}}`, noSpot))
	s.wantInForce(r, files{"nospot.rego": noSpot})
}

func brokenWithoutCopyKeepsWhatVanished(s space) {
	s.create("v1", files{"nospot.rego": noSpot})
	s.create("other", rule("other", 1))
	r, clock := s.leadOnClock(nil, func(*evaluator.PolicySet) {})
	s.create("v2", files{"nospot.rego": noSpot + "oops {"})
	s.wantStatus("v2", statusError)
	s.remove("v1")
	s.wantStatus("v2", "in force while configmap/v2 is broken, and a restart would place no pod: policy nospot (from configmap/v1)")
	if got := fmt.Sprint(configmap.Kept(s.get("v2").ObjectMeta)); got != "[policy nospot (from configmap/v1)]" {
		s.Errorf("the status lists %s as kept", got)
	}
	clock.advance(time.Hour)
	s.edit("v2", "nospot.rego", "another typo")
	s.wantStatus("v2", "nospot.rego:1:")
	clock.advance(time.Hour)
	s.wantVerdict(r, "spot", "closed")

	s.edit("other", "other.rego", policy("other", "x", 2)) // nothing else is held back
	s.wantSources(r, rule("other", 2))
	s.wantVerdict(r, "steady", "placed")
	s.remove("v2")
	s.wantInForce(r, rule("other", 2))
}

func restartDoesNotDropAKeptRule(s space) {
	const protect = "package scheduler.protect\n\ndeny_eviction contains \"protected\"\n"
	quiet := files{"quiet.rego": "# METADATA\n# custom: {preempt: true}\npackage scheduler.quiet\n\n" +
		"deny contains \"busy\" if count(input.neighbors) > 0\n"}
	protecting := func(set *evaluator.PolicySet) {
		if evicts(set) {
			s.Errorf("revision %s evicts the protected pod", set.Revision())
		}
	}
	s.create("a", quiet)
	s.create("old", files{"protect.rego": protect})
	leader, _ := s.leadOnClock(nil, protecting)
	s.create("typo", files{"protect.rego": protect + "oops {"})
	s.wantStatus("typo", statusError)
	s.remove("old")
	s.wantStatus("typo", "policy protect (from configmap/old)")

	// A new replica waits for as long as the leader keeps the rule.
	const awaited = "policy protect (from configmap/old) changed before the scheduler started, " +
		"and the old rules may be on their way to configmap/typo"
	standby := s.startWith(Options{Grace: time.Nanosecond}, protecting)
	s.wantMissing(standby, awaited)
	s.create("old", files{"protect.rego": protect})
	s.wantInForce(standby, quiet, files{"protect.rego": protect})
	standby.stop()
	s.remove("old")
	s.wantStatus("typo", "policy protect (from configmap/old)")

	for range 2 { // a leader that holds pods back leaves the filter in the record
		leader.stop()
		var clock *clock
		leader, clock = s.leadOnClock(nil, protecting)
		clock.advance(time.Hour)
		s.wantMissing(leader, awaited)
		s.wantStatus("typo", "no pod is placed: "+awaited)
	}
	s.edit("typo", "protect.rego", protect)
	s.wantStatus("typo", statusOK)
	s.edit("typo", "protect.rego", "broken again")
	s.wantAfterRestart(quiet, files{"protect.rego": protect})
}

// wantMissing checks that a replica is not ready, and refuses pods with a message about old rules.
func (s space) wantMissing(r replica, want string) {
	s.Helper()
	if got := verdict(r.Current(), "steady"); !r.Stats().Held || !strings.Contains(got, want) {
		s.Errorf("got %q and %+v, want pods held with %q", got, r.Stats(), want)
	}
}

func (s space) wantRecord(part string, present bool) {
	s.Helper()
	s.await(fmt.Sprint(present), func() string {
		record, err := s.api.Get(s.Context(), "filters", metav1.GetOptions{})
		if err != nil {
			return err.Error()
		}
		return fmt.Sprint(strings.Contains(record.Data["filters.json"], part))
	})
}

// The rule goes in each way, while the leader runs and while none does.
func restartEndsNoGracePeriod(s space) {
	dir := s.TempDir()
	file := filepath.Join(dir, "nospot.rego")
	inConfigMap := func() { s.create("a", files{"nospot.rego": noSpot}) }
	for _, way := range []struct{ give, take func() }{
		{inConfigMap, func() { s.remove("a") }},
		{inConfigMap, func() { s.patch("a", `{"data": null}`) }},
		{
			func() {
				s.create("a", files{"nospot.rego": strings.Replace(blockedPools, "blocked", "nospot", 1), "d.yaml": "blocked: [spot]"})
			},
			func() { s.patch("a", `{"data": {"d.yaml": null}}`) },
		},
		{func() { s.write(file, noSpot) }, func() { s.must(os.Remove(file)) }},
	} {
		for _, seen := range []bool{true, false} {
			way.give()
			leader, _ := s.leadOnClock([]string{dir}, s.keepingSpotClosed)
			s.wantRecord("nospot", true)
			if !seen {
				leader.stop()
			}
			before := leader.Stats().SourcesRevision
			way.take()
			s.await("true", func() string { return fmt.Sprint(!seen || leader.Stats().SourcesRevision != before) })
			leader.stop()

			leader, _ = s.leadOnClock([]string{dir}, s.keepingSpotClosed)
			s.wantMissing(leader, "policy nospot")
			leader.stop()
			leader, clock := s.leadOnClock([]string{dir}, func(*evaluator.PolicySet) {})
			s.wantMissing(leader, "policy nospot")
			clock.advance(worldGrace)
			s.wantVerdict(leader, "spot", "placed")
			leader.stop()

			leader, _ = s.leadOnClock([]string{dir}, func(*evaluator.PolicySet) {})
			if got := verdict(leader.Current(), "spot"); got != "placed" || leader.Stats().Held {
				s.Errorf("a start after the grace period is delayed: %s", got)
			}
			leader.stop()
			s.must(s.api.DeleteCollection(s.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		}
	}
}

func startWaitsNoLongerThanItMust(s space) {
	ignore := func(*evaluator.PolicySet) {}
	standby := func() replica { return s.startWith(Options{Grace: time.Hour}, ignore) }
	s.create("a", files{"nospot.rego": noSpot})
	s.create("b", files{"old.rego": closePool("old", "old")})
	leader, clock := s.leadOnClock(nil, ignore)
	s.wantRecord("nospot", true)

	s.remove("a")
	moved := standby()
	s.wantMissing(moved, "policy nospot")
	s.create("c", files{"nospot.rego": noSpot})
	s.wantVerdict(moved, "steady", "placed")

	s.remove("b")
	s.wantSources(leader, files{"nospot.rego": noSpot})
	deleted := standby()
	s.wantMissing(deleted, "policy old")
	clock.advance(worldGrace)
	s.wantVerdict(deleted, "old", "placed")

	// Without a leader to say so, a replica knows a filter in another file and source.
	const inCEL = "cel: {variables: [{name: shut, expression: 'false'}], deny: [{when: variables.shut, message: shut}]}\n"
	s.create("e", files{"e.cel.yaml": inCEL})
	s.wantRecord(`"cel"`, true)
	leader.stop()
	s.remove("c")
	s.remove("e")
	alone := standby()
	s.wantMissing(alone, "policy cel (from configmap/e) and 1 more")
	s.create("f", files{"moved.rego": noSpot, "moved.cel.yaml": "# Moved.\n" + inCEL})
	s.wantVerdict(alone, "steady", "placed")

	s.create("d", files{"new.rego": closePool("new", "new"), "d.rego": policy("d", "x", 1)})
	if added := standby(); added.Stats().Held {
		s.Errorf("new rules delay a start: %q", added.Problems())
	}
}

// A source that breaks just then would make any wait endless.
func startWithoutALossIsNotHeld(s space) {
	s.create("a", files{"blocked.rego": blockedPools, "d.yaml": "blocked: [spot]"})
	s.create("typo", rule("typo", 1))
	leader := s.start(true)
	s.wantStatus("typo", statusOK)
	s.edit("typo", "typo.rego", "oops {")
	s.wantStatus("typo", statusError)
	wantReady := func(change string, opts Options) {
		opts.Grace = time.Hour
		if r := s.startWith(opts, func(*evaluator.PolicySet) {}); r.Stats().Held {
			s.Errorf("%s holds pods back: %q", change, r.Problems())
		}
	}
	wantReady("another profile", Options{Profiles: []evaluator.Profile{{Name: "one"}, {Name: "two"}}})
	leader.stop()
	s.edit("a", "d.yaml", "blocked: [spot, old]")
	wantReady("a new value", Options{})
	s.edit("a", "blocked.rego", strings.Replace(blockedPools, "closed", "shut", 1))
	wantReady("an edited rule", Options{})
}

// A rule moves to a broken ConfigMap while no scheduler runs, more than a grace period before the next starts.
func editsThatNoLeaderSawProlongTheWait(s space) {
	const grace = 100 * time.Millisecond
	s.create("old", files{"nospot.rego": noSpot})
	s.create("typo", rule("typo", 1))
	leader := s.start(true)
	s.wantStatus("typo", statusOK)
	s.wantRecord("nospot", true)
	leader.stop()
	s.remove("old")
	s.edit("typo", "nospot.rego", noSpot+"oops {")
	time.Sleep(2 * grace)
	s.wantMissing(s.startWith(Options{Grace: grace}, s.keepingSpotClosed), "on their way to configmap/typo")
}

// A replica that starts between the two edits has not seen the first, and goes by its time.
func editBeforeTheStartProlongsTheGrace(s space) {
	const grace = time.Hour
	s.create("old", files{"nospot.rego": noSpot})
	first := s.start(true)
	s.create("typo", files{"nospot.rego": noSpot + "oops {"})
	s.wantStatus("typo", statusError)
	first.stop()
	s.leadKeepingSpotClosed(Options{Grace: grace})
	s.remove("old")
	s.wantStatus("typo", "old rules stay in force while configmap/typo is broken")
}

func brokenEditProlongsOnlyItsOwnTime(s space) {
	s.create("moved", files{"nospot.rego": noSpot})
	s.create("deleted", files{"old.rego": closePool("old", "old")})
	s.create("target", rule("a", 1))
	r, clock := s.leadOnClock(nil, s.keepingSpotClosed)
	s.remove("moved")
	s.edit("target", "nospot.rego", noSpot+"oops {")
	s.wantStatus("target", "policy nospot (from configmap/moved)")
	clock.advance(worldGrace)

	s.remove("deleted")
	s.wantSources(r, rule("a", 1))
	s.wantVerdict(r, "old", "closed")
	clock.advance(worldGrace)
	s.wantVerdict(r, "old", "placed")
}

func closePool(name, pool string) string {
	return strings.NewReplacer("nospot", name, "spot", pool).Replace(noSpot)
}

func brokenDataFailsItsReaders(s space) {
	const blocked = "policy blocked fails: it reads data.blocked, which "
	r := s.start(true)
	s.create("rules", files{"blocked.rego": blockedPools})
	s.create("lists", files{"d.yaml": "blocked: [spot"})
	s.wantVerdict(r, "steady", "policy blocked failed: it reads data.blocked, which may be in a data file of configmap/lists")
	s.wantStatus("rules", blocked+"may be in")
	s.wantStatus("lists", blocked+"may be in")

	s.patch("lists", `{"data": {"d.yaml": "blocked: [spot]", "x.rego": "{"}}`)
	s.wantStatus("rules", blocked+"is in configmap/lists")
	s.edit("lists", "d.yaml", "unrelated: 1")
	s.wantVerdict(r, "steady", "placed")
	s.patch("lists", `{"data": {"d.yaml": "blocked: [spot]", "x.rego": null}}`)
	s.wantVerdict(r, "spot", "closed")
	s.await("false", func() string {
		return fmt.Sprint(strings.Contains(s.get("rules").Annotations[configmap.StatusAnnotation], "warning"))
	})
}

// version is the content of a hash-suffixed ConfigMap: a filter, and a score that tells the versions apart.
func version(n int) files {
	content := rule("a", n)
	content["nospot.rego"] = noSpot
	return content
}

func hashSuffixWithPruning(s space) {
	s.create("rules-22222bbbbb", version(1))
	r := s.leadKeepingSpotClosed(Options{Grace: time.Hour})
	s.create("rules-44444ccccc", version(2))
	s.remove("rules-22222bbbbb")
	s.wantStatus("rules-44444ccccc", statusOK)
	s.wantInForce(r, version(2))

	previous := "rules-44444ccccc"
	for _, name := range []string{"rules-55555ddddd", "rules-66666fffff"} {
		s.create(name, files{"nospot.rego": brokenPolicy})
		s.remove(previous)
		s.await(name+" Warning PoliciesRejected The last good content stays in force", s.events)
		s.wantInForce(r, version(2))
		s.wantAfterRestart(version(2))
		previous = name
	}
	s.create("rules-77777ggggg", version(3))
	s.remove(previous)
	s.wantInForce(r, version(3))
}

func hashSuffixWithoutPruning(s space) {
	s.create("rules-22222bbbbb", version(1))
	r := s.leadKeepingSpotClosed(Options{})
	s.create("rules-44444ccccc", version(2))
	s.wantStatus("rules-44444ccccc", "is already defined by configmap/rules-22222bbbbb")
	s.wantInForce(r, version(1))
	s.wantAfterRestart(version(1))
}

func failingPolicyIsReported(s space) {
	r := s.begin()
	s.create("b", rule("b", 1))
	s.wantStatus("b", statusOK)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	for range 100 {
		r.PolicyFailed(r.Current(), pod, evaluator.PolicyError{Policy: "a", Rule: "score", Message: "divide by zero"})
	}
	const failure = "rule score of policy a failed for pod shop/web at "
	s.wantStatus("a", `"warning":"`+failure)
	s.await("a Warning PolicyError In force, but "+failure, s.events)

	s.edit("b", "b.rego", policy("b", "x", 2))
	s.wantStatus("b", s.revisionOf(rule("a", 1), rule("b", 2))+noWarning)
	s.wantStatus("a", "divide by zero")
	s.edit("a", "a.rego", policy("a", "x", 2))
	s.wantStatus("a", s.revisionOf(rule("a", 2), rule("b", 2))+noWarning)
	if events := s.events(); strings.Count(events, "PolicyError") != 1 {
		s.Errorf("got events:\n%s", events)
	}
}

func warningsFollowOtherSources(s space) {
	s.start(true)
	tuning := files{"settings.yaml": "settings: {a: {weight: 2}}"}
	s.create("tuning", tuning)
	s.wantStatus("tuning", `"warning":"configmap/tuning/settings.yaml:1:12: there is no policy a`)
	s.create("z", rule("a", 1))
	s.wantStatus("z", s.revisionOf(tuning, rule("a", 1))+noWarning)
	s.wantStatus("tuning", s.revisionOf(tuning)+noWarning)
	s.remove("z")
	s.wantStatus("tuning", "there is no policy a")
	s.edit("tuning", "a.rego.txt", policy("a", "x", 1))
	s.wantStatus("tuning", "configmap/tuning/a.rego.txt: the file is skipped")
}

func eventNamesChangedFiles(s space) {
	s.begin()
	s.await(s.revisionOf(rule("a", 1))+": added a.rego\n", s.events)
	s.patch("a", fmt.Sprintf(`{"data": {"a.rego": %q, "b.rego": %q}}`, policy("a", "x", 2), policy("b", "x", 1)))
	s.await(": changed a.rego; added b.rego\n", s.events)
	s.patch("a", `{"data": {"b.rego": null}}`)
	s.await(": removed b.rego\n", s.events)
}

func TestRequirementsShowAsProblems(t *testing.T) {
	d := newDisk(t)
	d.write("p/nospot.rego", noSpot)
	r, err := Open(t.Context(), Options{Dirs: []string{"p"}, Required: []string{"nospot", "data.blocked"}})
	d.must(err)
	if got, want := fmt.Sprint(r.Problems()), "[--require is not met, so no pod is placed: no source defines data.blocked]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// Otherwise every start would find a filter missing.
func TestFiltersHaveTheSameVersionsAtEachStart(t *testing.T) {
	const catalogue = "../../examples/policies"
	entries, err := os.ReadDir(catalogue)
	disk{t}.must(err)
	opts := Options{Builtin: true}
	for _, entry := range entries {
		if entry.IsDir() {
			opts.Dirs = append(opts.Dirs, filepath.Join(catalogue, entry.Name()))
		}
	}
	filters := func() []evaluator.Filter {
		bundles, err := Bundles(t.Context(), opts)
		disk{t}.must(err)
		set, err := evaluator.Link(bundles, nil)
		disk{t}.must(err)
		return set.Filters()
	}
	first := filters()
	for range 3 {
		for i, filter := range filters() {
			if filter != first[i] {
				t.Errorf("got %v after %v", filter, first[i])
			}
		}
	}
}

func TestFiltersChangeVersionWithWhatTheyLose(t *testing.T) {
	const settings = "settings: {blocked: {preempt: true}, node_affinity: {preempt: false}}"
	filters := func(builtin evaluator.Source, changes files) []evaluator.Filter {
		own, whole := evaluator.Source{Name: "own"}, files{
			"blocked.rego": blockedPools + `deny_eviction contains "spared"`, "d.yaml": "blocked: [spot]", "settings.yaml": settings,
			"more.rego": "package scheduler.blocked\n\ndeny contains \"full\" if input.node.metadata.labels.full",
		}
		maps.Copy(whole, changes)
		for _, name := range slices.Sorted(maps.Keys(whole)) {
			if whole[name] != "" {
				own.Files = append(own.Files, evaluator.File{Name: name, Data: []byte(whole[name])})
			}
		}
		set, err := evaluator.Compile(t.Context(), nil, builtin, own)
		disk{t}.must(err)
		return set.Filters()
	}
	before := filters(evaluator.Builtin(), nil)
	for loss, changes := range map[string]files{
		"a rule": {"blocked.rego": blockedPools}, "a file": {"more.rego": ""}, "data": {"d.yaml": "other: 1"},
		"a setting":                  {"settings.yaml": "settings: {node_affinity: {preempt: false}}"},
		"a shipped policy's setting": {"settings.yaml": "settings: {blocked: {preempt: true}}"},
	} {
		if slices.Equal(filters(evaluator.Builtin(), changes), before) {
			t.Errorf("the loss of %s changes no version", loss)
		}
	}

	release := evaluator.Source{Name: evaluator.Builtin().Name}
	for _, file := range evaluator.Builtin().Files {
		release.Files = append(release.Files, evaluator.File{Name: file.Name, Data: slices.Concat(file.Data, []byte("\n# New.\n"))})
	}
	if after := filters(release, nil); !slices.Equal(after, before) {
		t.Errorf("another release gives %v, from %v", after, before)
	}
}

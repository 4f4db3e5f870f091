package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/internal/source/configmap"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

const (
	statusOK    = `{"status":"ok","revision":"`
	statusError = `{"status":"error","error":"`
	noWarning   = `","content":"` // follows the revision
)

const endlessTest = `package slow_test

test_endless if {
	some a in numbers.range(1, 1000)
	some b in numbers.range(1, 1000)
	some c in numbers.range(1, 1000)
	a + b + c < 0
}`

func rule(name string, score int) files { return files{name + ".rego": policy(name, "x", score)} }

func TestConfigMaps(t *testing.T) {
	plane, err := controlplane.Start(t.Context())
	disk{t}.must(err)
	t.Cleanup(plane.Stop)
	for name, test := range map[string]func(space){
		"last-good": lastGoodSurvives, "standby": standbyCatchesUp, "missed-version": standbyTakesANewerCopy,
		"conflict": firstToDefineKeepsAName, "recreated": namesakeStartsAfresh, "unlabelled": labelRemoved,
		"newer-format": newerFormatIsKept, "corrupt": corruptCopyIsReplaced, "full": fullConfigMapIsStored,
		"data": changingDataWritesLittle, "slow": slowTestsHoldBackNoOther, "needed": removalEvictsADependant,
		"moved": movedRuleNeverLapses, "expired": removedRuleLapsesAfterTheGrace, "compiling": compilingExtendsTheGrace,
		"renamed-broken": brokenWithoutCopyKeepsWhatVanished, "withheld": brokenDataFailsItsReaders,
		"pruned": hashSuffixWithPruning, "unpruned": hashSuffixWithoutPruning, "failing": failingPolicyIsReported,
		"broken-start": brokenStartHoldsPods, "born-broken": bornBrokenGetsAnEmptyCopy, "restored": restoredCopyIsUsed,
		"typo": brokenEditProlongsOnlyItsOwnTime, "switched-off": statusSaysWhoSwitchedOff, "content": statusNamesItsContent,
		"kept-restart": restartDoesNotDropAKeptRule, "late-start": editBeforeTheStartProlongsTheGrace,
		"graced-restart": restartEndsNoGracePeriod, "short-wait": startWaitsNoLongerThanItMust,
		"no-loss": startWithoutALossIsNotHeld, "unseen": editsThatNoLeaderSawProlongTheWait,
		"upgrade":  copyThatIsSureToBeWrongHoldsPods,
		"warnings": warningsFollowOtherSources, "files": eventNamesChangedFiles, "random-edits": randomEditsKeepTheRule,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := space{disk{t}, plane.Client, name, plane.Client.CoreV1().ConfigMaps(name)}
			_, err := plane.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
			s.must(err)
			test(s)
		})
	}
}

// begin starts a leader, and waits until it has accepted the ConfigMap a.
func (s space) begin() replica {
	s.Helper()
	leader := s.start(true)
	s.create("a", rule("a", 1))
	s.wantStatus("a", statusOK+s.revisionOf(rule("a", 1))+noWarning)
	return leader
}

func lastGoodSurvives(s space) {
	leader := s.begin()
	s.edit("a", "a.rego", brokenPolicy)
	s.wantStatus("a", statusError+"configmap/a/a.rego:3:")
	s.create("b", rule("b", 1))
	s.wantStatus("b", statusOK)
	s.wantAfterRestart(rule("a", 1), rule("b", 1))
	if stats := leader.Stats(); stats.Reloads != 2 || stats.Failures != 1 || stats.Broken != 1 {
		s.Errorf("our own writes caused reloads: %+v", stats)
	}
	s.await("b Normal PoliciesLoaded", s.events)
	s.await("a Warning PoliciesRejected The last good content stays", s.events)
	if events := s.events(); strings.Count(events, "\n") != 3 {
		s.Errorf("got events:\n%s", events)
	}
	s.edit("b", "settings.yaml", setParam("absent", "x"))
	s.await(": added settings.yaml; Warning: configmap/b/settings.yaml:1:", s.events)
}

// A standby that takes over is in the position of a leader that crashed before its writes.
func standbyCatchesUp(s space) {
	standby := s.start(false)
	s.create("a", nil)
	s.patch("a", fmt.Sprintf(`{"binaryData": {"a.rego": %q}}`, base64.StdEncoding.EncodeToString([]byte(policy("a", "x", 1)))))
	s.wantInForce(standby, rule("a", 1))
	s.edit("a", "b.rego", brokenPolicy)
	s.await("b.rego:3:", func() string { return fmt.Sprint(standby.Problems()) })
	s.wantStatus("a", "<>")
	s.wantCopies(0)
	if events := s.events(); events != "" {
		s.Errorf("a standby wrote events:\n%s", events)
	}
	standby.SetLeading(true)
	s.wantStatus("a", statusError)
	s.wantAfterRestart(rule("a", 1))
}

func standbyTakesANewerCopy(s space) {
	early := s.start(false)
	s.create("a", rule("a", 1))
	s.wantInForce(early, rule("a", 1))
	s.edit("a", "a.rego", brokenPolicy)
	late := s.start(false)
	s.wantHeld(late, "a")
	early.SetLeading(true)
	s.wantInForce(late, rule("a", 1))
}

func firstToDefineKeepsAName(s space) {
	leader := s.start(true)
	first, second := files{"a.rego": policy("a", "x", 1), "d.json": `{"prices": 1}`}, rule("a", 2)
	s.create("old", nil)
	s.create("z", first)
	s.wantStatus("z", statusOK)
	s.create("new", second)
	s.wantStatus("new", "policy a is already defined by configmap/z")
	s.wantStatus("old", statusOK)
	s.edit("old", "e.json", `{"prices": 2}`)
	s.wantStatus("old", "data.prices is already defined by configmap/z")
	s.wantAfterRestart(nil, first)
	s.remove("z")
	s.wantStatus("new", statusOK)
	s.wantInForce(leader, second, files{"e.json": `{"prices": 2}`})
}

func namesakeStartsAfresh(s space) {
	leader := s.begin()
	s.remove("a")
	s.create("a", files{"a.rego": brokenPolicy})
	s.await("Not in force", s.events)
	s.wantStatus("a", statusError)
	s.wantInForce(leader)
	s.wantCopies(1)
	s.wantAfterRestart()
}

// wantHeld checks that a replica is not ready, and refuses pods with a message that names a ConfigMap.
func (s space) wantHeld(r replica, name string) {
	s.Helper()
	if got := verdict(r.Current(), "steady"); !r.Stats().Held || !strings.Contains(got, "configmap/"+name+" failed") {
		s.Errorf("got %q and %+v, want pods held for %s", got, r.Stats(), name)
	}
}

func brokenStartHoldsPods(s space) {
	s.create("a", files{"a.rego": brokenPolicy})
	s.create("b", files{"b.rego": brokenPolicy})
	first := s.start(true)
	s.wantStatus("a", "no pod is placed until configmap/a is mended or deleted")
	s.edit("a", "a.rego", "still broken")
	s.wantStatus("a", "a.rego:1:")
	s.wantHeld(first, "a")
	first.stop()
	s.wantCopies(0)

	second := s.start(true)
	s.wantHeld(second, "a")
	s.edit("a", "a.rego", policy("a", "x", 1))
	s.wantStatus("a", statusOK)
	s.wantHeld(second, "b")
	s.remove("b")
	s.wantInForce(second, rule("a", 1))
	if second.Stats().Held {
		s.Error("the replica is still not ready")
	}
}

func bornBrokenGetsAnEmptyCopy(s space) {
	early := s.start(false)
	s.create("a", files{"a.rego": brokenPolicy})
	s.await("a.rego:3:", func() string { return fmt.Sprint(early.Problems()) })
	s.wantInForce(early)
	late := s.start(false)
	s.wantHeld(late, "a")

	early.SetLeading(true)
	s.wantStatus("a", statusError)
	s.wantAfterRestart()
	s.wantInForce(late)

	s.edit("a", "a.rego", policy("a", "x", 1))
	s.wantStatus("a", statusOK)
	s.edit("a", "a.rego", brokenPolicy)
	s.wantAfterRestart(rule("a", 1))
}

// A restored ConfigMap has a new UID. It may come before or after its copy, and before or after the scheduler.
func restoredCopyIsUsed(s space) {
	leader := s.begin()
	s.edit("a", "a.rego", brokenPolicy)
	s.wantStatus("a", statusError)
	source, stored := s.get("a"), s.get(s.copyOf("a"))
	restore := func(object *corev1.ConfigMap) {
		object = object.DeepCopy()
		object.UID, object.ResourceVersion, object.OwnerReferences = "", "", nil
		delete(object.Annotations, configmap.StatusAnnotation)
		_, err := s.api.Create(s.Context(), object, metav1.CreateOptions{})
		s.must(err)
	}
	for round, steps := range []func(){
		func() { restore(source); s.wantStatus("a", statusError); restore(stored) },
		func() {
			restore(stored)
			s.create("mark", files{"a.json": "{}"})
			s.wantStatus("mark", statusOK) // the leader has seen the copy without its source
			s.remove("mark")
			restore(source)
		},
		func() { leader.stop(); restore(source); restore(stored); leader = s.start(true) },
	} {
		s.Logf("round %d", round)
		s.remove("a")
		s.wantCopies(0)
		s.wantInForce(leader)
		steps()
		s.wantInForce(leader, rule("a", 1))
		s.wantAfterRestart(rule("a", 1))
		s.wantStatus("a", statusError)
		s.wantCopies(2)
	}
	s.edit("a", "a.rego", policy("a", "x", 2))
	s.wantStatus("a", statusOK)
	s.wantCopies(1)
}

func statusSaysWhoSwitchedOff(s space) {
	s.start(true)
	s.create("a", files{"nospot.rego": noSpot})
	s.wantStatus("a", statusOK)
	s.create("b", files{"settings.yaml": "settings: {nospot: {mode: audit}}"})
	s.wantStatus("a", `"warning":"configmap/b switches off the filter of policy nospot, with mode: audit"`)
	s.remove("b")
	s.wantStatus("a", s.revisionOf(files{"nospot.rego": noSpot})+noWarning)
}

func statusNamesItsContent(s space) {
	s.start(true)
	s.create("a", nil)
	for _, text := range []string{"{", "{ ", "{}"} { // the first two get the same error
		s.edit("a", "a.json", text)
		sum := sha256.Sum256(fmt.Appendf(nil, `{"a.json":%q}`, text))
		s.wantStatus("a", fmt.Sprintf(`"content":"%x"`, sum[:6]))
	}
}

func labelRemoved(s space) {
	s.begin().stop()
	standby := s.start(false)
	unlabel, label := `{"metadata": {"labels": {"`+configmap.Label+`": null}}}`, `{"metadata": {"labels": {"`+configmap.Label+`": "true"}}}`
	s.patch("a", unlabel)
	s.wantInForce(standby)
	s.edit("a", "a.rego", brokenPolicy)
	s.patch("a", label)
	standby.SetLeading(true)
	s.wantStatus("a", statusError)
	s.wantAfterRestart()
	s.wantInForce(standby)
	s.patch("a", unlabel)
	s.wantStatus("a", "<>")
}

func newerFormatIsKept(s space) {
	s.begin().stop()
	name := s.copyOf("a")
	s.patch(name, `{"metadata": {"annotations": {"policy-scheduler/format": "2"}}}`)
	version := s.get(name).ResourceVersion
	leader := s.start(true)
	s.edit("a", "a.rego", policy("a", "x", 2))
	s.wantStatus("a", s.revisionOf(rule("a", 2))+`","warning":"the stored copy `+name+" has format 2")
	if s.get(name).ResourceVersion != version {
		s.Error("the copy was overwritten")
	}
	s.remove(name)
	s.wantStatus("a", leader.Current().Revision()+noWarning)
	s.wantCopies(1)
}

func corruptCopyIsReplaced(s space) {
	s.begin().stop()
	s.patch(s.copyOf("a"), `{"binaryData": {"files.tar.gz": "AAAA"}}`)
	s.edit("a", "a.rego", brokenPolicy)
	leader := s.start(true)
	s.wantStatus("a", "is corrupt")
	s.wantHeld(leader, "a")
	s.edit("a", "a.rego", policy("a", "x", 2))
	s.wantStatus("a", statusOK)
	s.edit("a", "a.rego", brokenPolicy)
	s.wantAfterRestart(rule("a", 2))
}

// The first release accepted and stored these contents, whose filter refuses nothing.
func copyThatIsSureToBeWrongHoldsPods(s space) {
	const capped = "# METADATA\n# custom: {params: {most: 2}}\npackage scheduler.a\n\n" +
		"deny contains \"full\" if count(input.neighbors) >= input.params.most\n"
	for want, content := range map[string]files{
		"configmap/a/a.rego:3:":        {"a.rego": "package scheduler.a\n\ndenny contains \"no\"\n"},
		"configmap/a/settings.yaml:1:": {"a.rego": capped, "settings.yaml": "settings: {a: {params: {most: two}}}"},
	} {
		s.begin().stop()
		var packed bytes.Buffer
		zipper := gzip.NewWriter(&packed)
		archive := tar.NewWriter(zipper)
		for _, name := range slices.Sorted(maps.Keys(content)) {
			s.edit("a", name, content[name])
			s.must(archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content[name]))}))
			_, err := archive.Write([]byte(content[name]))
			s.must(err)
		}
		s.must(errors.Join(archive.Close(), zipper.Close()))
		name := s.copyOf("a")
		s.patch(name, fmt.Sprintf(`{"binaryData": {"files.tar.gz": %q}}`, base64.StdEncoding.EncodeToString(packed.Bytes())))
		version := s.get(name).ResourceVersion

		leader := s.start(true)
		s.wantStatus("a", statusError+want)
		s.wantStatus("a", "no pod is placed until configmap/a is mended or deleted")
		s.wantHeld(leader, "a")
		if s.get(name).ResourceVersion != version {
			s.Error("the copy, which a rollback needs, was overwritten")
		}
		s.remove("a")
		s.wantCopies(0)
		leader.stop()
	}
}

func fullConfigMapIsStored(s space) {
	noise := make([]byte, corev1.MaxSecretSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	full := files{"d.json": `{"d":"` + base64.StdEncoding.EncodeToString(noise)[:corev1.MaxSecretSize-len(`{"d":""}`)] + `"}`}
	s.start(true)
	s.create("a", full)
	s.wantStatus("a", statusOK+s.revisionOf(full)+noWarning)
	s.edit("a", "d.json", "{")
	s.wantAfterRestart(full)
}

func changingDataWritesLittle(s space) {
	leader := s.begin()
	data := rule("a", 1)
	change := func(n int) {
		data["load.json"] = fmt.Sprintf(`{"load": %d}`, n)
		s.edit("a", "load.json", data["load.json"])
		s.wantStatus("a", s.revisionOf(data))
	}
	const changes = 5
	versions := map[string]bool{}
	for n := range changes {
		change(n)
		versions[s.get(s.copyOf("a")).ResourceVersion] = true
	}
	s.await("PoliciesLoaded", s.events)
	if events := s.events(); strings.Count(events, "\n") != 1 || len(versions) == changes {
		s.Errorf("got %d versions of the copy, and events:\n%s", len(versions), events)
	}
	s.edit("a", "load.json", "{")
	s.wantStatus("a", statusError)
	s.wantAfterRestart(data)

	change(changes)
	leader.stop()
	s.edit("a", "load.json", "{")
	s.wantAfterRestart(data)
}

func slowTestsHoldBackNoOther(s space) {
	leader := s.start(true)
	s.create("a", files{"a.rego": endlessTest})
	s.create("b", rule("b", 1))
	s.wantInForce(leader, rule("b", 1))
	s.edit("a", "a.rego", policy("a", "x", 1))
	s.wantInForce(leader, rule("a", 1), rule("b", 1))
	if stats := leader.Stats(); stats.Failures != 0 {
		s.Errorf("the other changes waited for the endless test: %+v", stats)
	}
}

func removalEvictsADependant(s space) {
	leader := s.start(true)
	s.create("a", files{"a.rego": "package scheduler.a\n\nscore := input.params.x\n"})
	s.create("b", files{"settings.yaml": setParam("a", "x")})
	s.wantStatus("a", statusOK)
	s.remove("b")
	s.wantStatus("a", statusError)
	s.wantInForce(leader)
}

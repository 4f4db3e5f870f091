package source

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source/configmap"
	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// randomEditsKeepTheRule makes random edits to real ConfigMaps and folders, breaks some, and restarts the replica,
// also in the middle of an edit. Before and after each edit, the sources keep pods off spot nodes; in the middle
// they do not. All along:
//
//   - no published set lets a pod onto a spot node;
//   - none evicts a pod that the sources evict neither before the edit nor after it;
//   - an edit to another filter comes into force, whatever is kept or broken at the time.
//
// The clock stands still during an edit, so a slow machine cannot use up the grace period.
// It jumps between edits, so what is kept from one cannot hide a lapse in the next.
func randomEditsKeepTheRule(s space) {
	const seeds, editsPerSeed = 3, 20
	for seed := range uint64(seeds) {
		w := newWorld(s, seed)
		for range editsPerSeed {
			w.editAtRandom()
			w.rest()
			if s.Failed() {
				s.Fatalf("seed %d, after:\n%s", seed, strings.Join(w.history, "\n"))
			}
		}
		w.replica.stop()
		s.must(s.api.DeleteCollection(s.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
}

// layout says where the three parts of the rule are: a policy in audit mode that reads a data key,
// that key, and the setting that enforces the policy. A place is a folder's path or a ConfigMap's name.
type layout struct {
	rule, data, settings string
	policy, key          string
	inCEL                bool
	preempt              bool // as the settings say; the policy itself says true
}

func (l layout) filesAt(place string) files {
	content := files{}
	switch {
	case l.rule != place:
	case l.inCEL:
		content[l.policy+".cel.yaml"] = fmt.Sprintf(
			"%s:\n  mode: audit\n  preempt: true\n  deny:\n"+
				"  - {when: \"has(data.%s) && node.metadata.labels.pool in data.%[2]s\", message: spot}\n"+
				"  - {when: \"size(neighbors) > 0\", message: busy}\n",
			l.policy, l.key)
	default:
		content[l.policy+".rego"] = fmt.Sprintf("# METADATA\n# custom:\n#   mode: audit\n#   preempt: true\n"+
			"package scheduler.%s\n\ndeny contains \"busy\" if count(input.neighbors) > 0\n\n"+
			"deny contains \"spot\" if input.node.metadata.labels.pool in data.%s\n", l.policy, l.key)
	}
	if l.data == place {
		content["pools.yaml"] = l.key + ": [spot]\n"
	}
	if l.settings == place {
		content["settings.yaml"] = fmt.Sprintf("settings: {%s: {mode: enforce, preempt: %t}}\n", l.policy, l.preempt)
	}
	return content
}

// world is a replica, its sources, and what they should hold.
type world struct {
	space
	replica  replica
	clock    *clock
	random   *rand.Rand
	folders  []string
	layout   layout
	held     map[string]files // by place
	names    int              // counts the names made up
	history  []string
	fenced   string      // the pool that the fence closes
	mayEvict atomic.Bool // the sources evict before the present edit, or after it
}

// clock is a kind of source that has no layers, so that it can tell the Registry that time has passed.
type clock struct {
	seconds atomic.Int64
	slot    *layers.Slot
}

func (c *clock) Open(_ context.Context, slot *layers.Slot) error {
	c.slot = slot
	return nil
}

func (c *clock) Follow(context.Context, *layers.Slot) {}

func (c *clock) now() time.Time { return time.Unix(c.seconds.Load(), 0) }

func (c *clock) advance(d time.Duration) {
	c.seconds.Add(int64(d.Seconds()))
	c.slot.Change(func(*layers.Edit) {})
}

const (
	worldGrace = 5 * time.Second
	fence      = "fence" // a ConfigMap, and its one policy
)

func newWorld(s space, seed uint64) *world {
	w := &world{space: s, random: rand.New(rand.NewPCG(seed, 0)), held: map[string]files{}}
	for range 2 {
		dir := s.TempDir()
		w.folders = append(w.folders, dir)
		w.held[dir] = files{}
	}
	w.layout = layout{rule: "first", data: w.folders[0], settings: "second", policy: "guard", key: "closed"}
	for _, place := range []string{"first", w.folders[0], "second"} {
		w.put(place, w.layout.filesAt(place))
	}
	w.moveFence()
	w.start()
	w.rest()
	return w
}

func (w *world) start() {
	w.history = append(w.history, "start")
	w.replica, w.clock = w.leadOnClock(w.folders, func(set *evaluator.PolicySet) {
		w.keepingSpotClosed(set)
		if evicts(set) && !w.mayEvict.Load() {
			w.Errorf("revision %s evicts a pod that neither the old nor the new rules would", set.Revision())
		}
	})
}

// evicts reports whether an urgent pod would evict a delicate one from the only node.
func evicts(set *evaluator.PolicySet) bool {
	cluster := evaluator.NewCluster(ct.Node("n", "pool=steady"), ct.On("n", ct.Pod("delicate", "delicate=true", "")))
	e := evaluator.New(cluster, evaluator.Options{Timeout: time.Minute})
	e.Use(set)
	urgent := ct.Pod("urgent", "", "")
	urgent.Spec.Priority = new(int32(100))
	return e.Decide(context.Background(), urgent).Preemption != nil
}

// moveFence has a filter of its own ConfigMap close another pool. It returns that pool and the one before.
func (w *world) moveFence() (closed, opened string) {
	opened, w.fenced = w.fenced, w.newName("pool")
	w.put(fence, files{"fence.rego": closePool(fence, w.fenced)})
	return w.fenced, opened
}

// wantNewestInForce edits the fence, and waits for the edit to take effect while the clock stands still.
func (w *world) wantNewestInForce() {
	closed, opened := w.moveFence()
	w.await("<true false>", func() string {
		set := w.replica.Current()
		// The fence filters first, by its name, so no other policy can hide it.
		fenced := func(pool string) bool { return strings.Contains(verdict(set, pool), "1 closed") }
		return fmt.Sprintf("<%t %t>", fenced(closed), fenced(opened))
	})
}

// restart stops the replica while some ConfigMap is broken, and starts another.
func (w *world) restart() {
	typo := files{"typo.rego": brokenPolicy}
	name := w.newName("cm")
	switch w.random.IntN(3) {
	case 0: // born broken
		w.put(name, typo)
		w.wantStatus(name, statusError)
		w.replica.stop()
		w.start()
		w.wantInForce(w.replica, w.inOrder(name)...)
		w.wantNewestInForce()
		w.put(name, nil)
	case 1: // broken at the start
		w.replica.stop()
		w.put(name, typo)
		w.start()
		w.wantHeld(w.replica, name)
		w.put(name, nil)
	case 2: // broken after it was good
		names := slices.DeleteFunc(w.configMaps(), func(name string) bool { return name == fence })
		name = names[w.random.IntN(len(names))]
		good, before := w.held[name], w.inOrder("")
		w.put(name, typo)
		w.wantStatus(name, statusError)
		w.replica.stop()
		w.start()
		w.wantInForce(w.replica, before...)
		w.wantNewestInForce()
		w.put(name, good)
	}
}

func (w *world) newName(prefix string) string {
	w.names++
	return fmt.Sprint(prefix, w.names)
}

func (w *world) configMaps() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.held)), filepath.IsAbs)
}

// anyPlace returns a folder, a ConfigMap, or the name of a new one.
func (w *world) anyPlace() string {
	places := slices.Concat(w.folders, w.configMaps(), []string{w.newName("cm")})
	places = slices.DeleteFunc(places, func(place string) bool { return place == fence })
	return places[w.random.IntN(len(places))]
}

func (w *world) editAtRandom() {
	next := w.layout
	switch w.random.IntN(14) {
	case 0:
		next.rule = w.anyPlace()
	case 1:
		next.data = w.anyPlace()
	case 2:
		next.settings = w.anyPlace()
	case 3:
		next.key = w.newName("key")
	case 4:
		next.policy = w.newName("policy")
		next.inCEL = w.random.IntN(2) == 0
	case 5: // a ConfigMap gets a new name, or a folder's content moves to a new ConfigMap
		old := []string{next.rule, next.data, next.settings}[w.random.IntN(3)]
		name := w.newName("cm")
		for _, place := range []*string{&next.rule, &next.data, &next.settings} {
			if *place == old {
				*place = name
			}
		}
	case 6, 10:
		w.moveThroughBrokenConfigMap()
		return
	case 7, 8:
		w.restart()
		return
	case 9:
		next.preempt = !next.preempt
		w.mayEvict.Store(true)
	default:
		w.blink()
		return
	}
	w.moveTo(next)
}

// moveTo changes the places one at a time, in a random order.
func (w *world) moveTo(next layout) {
	places := slices.Compact(slices.Sorted(slices.Values([]string{
		w.layout.rule, w.layout.data, w.layout.settings, next.rule, next.data, next.settings,
	})))
	w.random.Shuffle(len(places), func(i, j int) { places[i], places[j] = places[j], places[i] })
	w.layout = next
	for _, place := range places {
		if content := next.filesAt(place); !maps.Equal(content, w.held[place]) {
			w.put(place, content)
			w.pause(place)
		}
	}
}

// moveThroughBrokenConfigMap moves everything to another ConfigMap, which is broken for longer than the grace period.
// That may have been good before, and the replica may restart meanwhile.
func (w *world) moveThroughBrokenConfigMap() {
	name := w.newName("cm")
	lastGood := files{}
	if w.random.IntN(2) == 0 {
		lastGood[name+".json"] = "{}"
		w.put(name, lastGood)
		w.wantStatus(name, statusOK)
	}
	next := w.layout
	next.rule = name
	next.data = name
	next.settings = name
	content := next.filesAt(name)
	content["broken.rego"] = brokenPolicy
	w.put(name, content)
	w.wantStatus(name, statusError)
	for _, place := range []string{w.layout.rule, w.layout.data, w.layout.settings} {
		w.put(place, files{})
	}
	inForce := w.inOrder(name)
	if len(lastGood) > 0 {
		inForce = slices.Insert(inForce, len(w.folders)+slices.Index(w.configMaps(), name), lastGood)
	}
	w.wantSources(w.replica, inForce...)
	w.clock.advance(time.Hour)
	w.wantNewestInForce()
	if w.random.IntN(3) > 0 {
		w.wantStatus(name, "old rules stay in force")
		w.replica.stop()
		w.start()
		w.clock.advance(time.Hour)
		w.wantMissing(w.replica, "on their way to configmap/"+name)
	}
	w.moveTo(next)
}

// blink takes away a file or all of a place, and puts it back.
func (w *world) blink() {
	place := []string{w.layout.rule, w.layout.data, w.layout.settings}[w.random.IntN(3)]
	whole := w.held[place]
	names := slices.Sorted(maps.Keys(whole))
	name := names[w.random.IntN(len(names))]
	partial := maps.Clone(whole)
	switch w.random.IntN(4) {
	case 0:
		partial[name] = ""
	case 1:
		delete(partial, name)
	case 2:
		clear(partial)
	case 3:
		partial = nil
	}
	w.put(place, partial)
	w.pause(place)
	w.put(place, whole)
}

// pause usually lasts until the replica has taken in the change to a place. Sometimes it restarts the replica.
func (w *world) pause(place string) {
	_, err := os.Stat(place)
	if mayStart := err == nil || !filepath.IsAbs(place); w.random.IntN(3) == 0 && mayStart {
		w.replica.stop()
		w.start()
	}
	if w.random.IntN(4) == 0 || w.replica.Stats().Held {
		return
	}
	defer w.wantNewestInForce()
	time.Sleep(50 * time.Millisecond)
	if filepath.IsAbs(place) {
		time.Sleep(250 * time.Millisecond) // a folder is read again before a lost file is believed
	}
}

// put makes a place hold content. A ConfigMap that would be empty is deleted, and so is a folder if content is nil.
func (w *world) put(place string, content files) {
	w.history = append(w.history, fmt.Sprintf("%s: %q", filepath.Base(place), content))
	old, exists := w.held[place]
	w.held[place] = content
	switch {
	case filepath.IsAbs(place) && content == nil:
		w.must(os.RemoveAll(place))
	case filepath.IsAbs(place):
		for name := range old {
			if _, stays := content[name]; !stays {
				w.must(os.Remove(filepath.Join(place, name)))
			}
		}
		for name, text := range content {
			w.write(filepath.Join(place, name), text)
		}
	case len(content) == 0:
		delete(w.held, place)
		if exists {
			w.remove(place)
		}
	case exists:
		metadata := metav1.ObjectMeta{Name: place, Labels: files{configmap.Label: "true"}}
		_, err := w.api.Update(w.Context(), &corev1.ConfigMap{ObjectMeta: metadata, Data: content}, metav1.UpdateOptions{})
		w.must(err)
	default:
		w.create(place, content)
	}
}

// inOrder returns what the places hold, in the order of layering, but for one ConfigMap.
func (w *world) inOrder(except string) []files {
	var contents []files
	for _, place := range slices.Concat(w.folders, w.configMaps()) {
		if place != except {
			contents = append(contents, w.held[place])
		}
	}
	return contents
}

// rest waits until the replica has read the sources as they are, and lets what is kept go.
func (w *world) rest() {
	// An edit can end where it began, so a mark tells that the replica has got past it.
	mark := w.newName("mark")
	for _, place := range slices.Concat(w.folders, []string{"mark"}) {
		content := w.layout.filesAt(place)
		content["mark.json"] = fmt.Sprintf(`{"mark": %q}`, mark)
		w.put(place, content)
		w.history = w.history[:len(w.history)-1]
	}
	w.wantSources(w.replica, w.inOrder("")...)
	w.await("<0>", func() string { return fmt.Sprintf("<%d>", w.replica.Stats().Broken) })
	w.clock.advance(worldGrace)
	w.wantInForce(w.replica, w.inOrder("")...)
	w.mayEvict.Store(w.layout.preempt)
	if got := evicts(w.replica.Current()); got != w.layout.preempt {
		w.Errorf("with preempt: %t, a pod is evicted: %t", w.layout.preempt, got)
	}
	for _, name := range w.configMaps() { // a restart needs the copies, which are stored before the status is set
		content, _ := json.Marshal(w.held[name])
		sum := sha256.Sum256(content)
		w.wantStatus(name, fmt.Sprintf(`"content":"%x"`, sum[:6]))
	}
}

package recording

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

var shipped = sync.OnceValues(func() (*evaluator.Bundle, error) {
	return evaluator.Load(context.Background(), evaluator.Builtin(), nil)
})

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const (
	loadRule = "package scheduler.load\n\ndeny contains \"busy\" if data.load[input.node.metadata.name].value > 0.5\n"
	loadFeed = "load: {prometheus: {query: busy, key: node}}\n"
)

// compile takes names and texts of files in turn.
func compile(t *testing.T, withShipped bool, files ...string) *evaluator.PolicySet {
	t.Helper()
	source := evaluator.Source{Name: "/etc/my policies"}
	for pair := range slices.Chunk(files, 2) {
		source.Files = append(source.Files, evaluator.File{Name: pair[0], Data: []byte(pair[1])})
	}
	own, err := evaluator.Load(t.Context(), source, nil)
	must(t, err)
	bundles := []*evaluator.Bundle{own}
	if withShipped {
		builtin, err := shipped()
		must(t, err)
		bundles = []*evaluator.Bundle{builtin, own}
	}
	set, err := evaluator.Link(bundles, nil)
	must(t, err)
	return set
}

func entry(t *testing.T, text string) evaluator.FeedEntry {
	t.Helper()
	e, err := evaluator.NewFeedEntry([]byte(text))
	must(t, err)
	return e
}

func versioned[T metav1.Object](version int, object T) T {
	object.SetResourceVersion(fmt.Sprint(version))
	return object
}

func node(name string) *corev1.Node {
	n := ct.Node(name, "")
	n.UID = types.UID("node-" + name)
	return versioned(1, n)
}

// session is a running Recorder. It needs a synctest bubble, whose clock starts in the year 2000.
type session struct {
	*Recorder
	log  bytes.Buffer
	stop func() error
}

func record(t *testing.T, opts Options, set *evaluator.PolicySet, wrap func(file) file, first ...runtime.Object) *session {
	t.Helper()
	s := &session{}
	var err error
	s.Recorder, err = NewRecorder(opts, slog.New(slog.NewTextHandler(&s.log, nil)))
	must(t, err)
	if wrap != nil {
		s.encoder.out.file = wrap(s.encoder.out.file)
	}
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- s.Run(ctx) }()
	s.stop = func() error { cancel(); return <-result }
	for _, object := range first {
		s.Set(object)
	}
	s.SetPolicies(set)
	s.Synced()
	return s
}

// story is what the fixture has. Changing it calls for a new fixture beside the old one.
func story(t *testing.T, dir string) {
	set := compile(t, false, "load.rego", loadRule, "load.feed.yaml", loadFeed)
	load := func(text string) evaluator.FeedUpdate {
		return evaluator.FeedUpdate{Feed: set.Feeds()[0], Replace: true,
			Set: map[string]evaluator.FeedEntry{"a": entry(t, text)}}
	}
	s := record(t, Options{Dir: dir}, set, nil, node("a"))
	s.SetKubernetesVersion("1.34")
	s.Feed(load(`{"value": 0.9}`))
	time.Sleep(10 * time.Second)
	pod := ct.Pod("p", "team=red", "cpu=1")
	pod.Spec.Containers[0].Args = []string{"withheld"}
	pod.CreationTimestamp = metav1.Now()
	s.Set(versioned(2, pod))
	time.Sleep(20 * time.Second)
	s.Feed(load(`{"value": 0.1}`))
	s.Set(versioned(3, ct.On("a", pod)))
	s.Set(versioned(4, node("a"))) // only its version has changed
	time.Sleep(100 * time.Second)
	s.Observe(pod, nil)
	must(t, s.stop())
}

// changes returns what a folder has after its first state, in words.
func changes(dir string) (lines []string, content *Content, err error) {
	var start time.Time
	content, err = Find(dir).Read(context.Background(), func(first State) { start = first.At }, func(c Change) {
		line := fmt.Sprint(c.At.Sub(start), " ")
		switch {
		case c.Feed != nil:
			line += c.Feed.Source.Query + "=" + string(c.Feed.Set["a"])
		case c.After == nil:
			line += "-" + c.Before.(metav1.Object).GetName()
		case c.Before == nil:
			line += "+" + c.After.(metav1.Object).GetName()
		default:
			line += "~" + c.After.(metav1.Object).GetName()
		}
		lines = append(lines, line)
	})
	return lines, content, err
}

var storyChanges = []string{`0s busy={"value":0.9}`, "10s +p", `30s busy={"value":0.1}`, "30s ~p", "2m10s -p"}

func TestANewRecordingAndTheStoredOneReadAlike(t *testing.T) {
	fresh := t.TempDir()
	synctest.Test(t, func(t *testing.T) { story(t, fresh) })
	for _, dir := range []string{fresh, "testdata/format1"} {
		got, content, err := changes(dir)
		must(t, err)
		if !slices.Equal(got, storyChanges) || content.Warnings != nil || content.Kubernetes != "1.34" {
			t.Errorf("%s: got %q and %+v", dir, got, content)
		}
		if len(content.First.Objects) != 1 || len(content.First.Feeds) != 1 ||
			len(content.Last.Objects) != 1 || len(content.Last.Feeds) != 1 ||
			!content.withheld[withheld{Name: "args"}] {
			t.Errorf("%s: got %+v", dir, content)
		}
		revision, err := Find(dir).Revision(content.Revisions[0])
		must(t, err)
		text, err := os.ReadFile(filepath.Join(revision.Sources[0].Folder, "load.rego"))
		if err != nil || string(text) != loadRule || revision.Sources[0].Name != "/etc/my policies" {
			t.Errorf("%s: got %+v, %q, %v", dir, revision, text, err)
		}
	}
}

func storedSegment(t *testing.T) []byte {
	t.Helper()
	whole, err := os.ReadFile(Find("testdata/format1").segments[0])
	must(t, err)
	return whole
}

func readBytes(t *testing.T, dir string, data []byte) ([]string, *Content, error) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(dir, "x"+segmentSuffix), data, fileMode))
	return changes(dir)
}

func TestAFileCutAnywhereLosesOnlyItsEndAndSaysSo(t *testing.T) {
	whole, dir, longest := storedSegment(t), t.TempDir(), 0
	for size := 0; size < len(whole); size += 7 {
		for _, zeros := range []int{0, 4096} {
			got, content, err := readBytes(t, dir, append(slices.Clone(whole[:size]), make([]byte, zeros)...))
			if err != nil {
				if longest > 0 || !errors.Is(err, errTornAtStart) && size >= 2 {
					t.Fatalf("%d bytes and %d zeros: %v", size, zeros, err)
				}
				continue
			}
			complete := zeros > 0 && size >= len(whole)-3 // the length of a short member ends in zeros
			if !slices.Equal(got, storyChanges[:len(got)]) || !complete && len(content.Warnings) != 1 {
				t.Fatalf("%d bytes and %d zeros: got %q, with the warnings %q", size, zeros, got, content.Warnings)
			}
			if zeros == 0 {
				longest = len(got)
			}
		}
	}
	if longest != len(storyChanges) {
		t.Errorf("at most %d changes were read", longest)
	}
}

func packed(text string) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.Bytes()
}

func TestForeignAndDamagedFilesGetClearErrors(t *testing.T) {
	const header = `{"format": "policy-scheduler-recording", "version": 1}` + "\n"
	damaged := storedSegment(t)
	damaged[len(damaged)/2] ^= 0xff
	for want, data := range map[string][]byte{
		"x.recording.gz: not a recording: it is not packed":        []byte("kind: Pod\nmetadata: {}\n"),
		"x.recording.gz:1: not a recording: the first line":        packed("hello\n"),
		`version 2, and this program reads up to 1; use release "`: packed(`{"format": "policy-scheduler-recording", "version": 2}`),
		"x.recording.gz: the file is damaged after line":           damaged,
		`x.recording.gz:2: the kind "Cat" of "v1" is unknown`:      packed(header + `{"set": {"apiVersion": "v1", "kind": "Cat"}}`),
		"x.recording.gz:2: the Pod has no name":                    packed(header + `{"set": {"apiVersion": "v1", "kind": "Pod"}}`),
		"x.recording.gz:2: invalid character":                      packed(header + "{oops}\n"),
	} {
		if _, _, err := readBytes(t, t.TempDir(), data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// disk takes so many bytes. Then it is full or, if hang is set, does not answer until that is closed.
type disk struct {
	file
	room int64
	hang chan struct{}
}

func (d *disk) WriteAt(data []byte, offset int64) (int, error) {
	if offset+int64(len(data)) <= d.room {
		return d.file.WriteAt(data, offset)
	}
	if d.hang != nil {
		<-d.hang
	}
	n, _ := d.file.WriteAt(data[:max(d.room-offset, 0)], offset)
	return n, syscall.ENOSPC
}

func TestTheCapAndAFullDiskLoseOnlyTheEnd(t *testing.T) {
	const room = 6000
	for _, test := range []struct {
		logged string
		opts   Options
		wrap   func(file) file
	}{
		{"the size cap was reached", Options{MaxBytes: room}, nil},
		{"no space left", Options{}, func(f file) file { return &disk{file: f, room: room} }},
	} {
		synctest.Test(t, func(t *testing.T) {
			test.opts.Dir = t.TempDir()
			set := compile(t, false)
			s := record(t, test.opts, set, test.wrap)
			for i := range 100 {
				s.Set(versioned(1, ct.Pod(fmt.Sprint("p", i), "", "")))
				time.Sleep(time.Second)
			}
			if s.Active() || s.stop() == nil || strings.Count(s.log.String(), test.logged) != 1 {
				t.Errorf("the log has: %s", &s.log)
			}
			got, content, err := changes(test.opts.Dir)
			must(t, err)
			if last := len(got) - 1; last < 5 || !strings.HasSuffix(got[last], fmt.Sprint("+p", last)) {
				t.Errorf("got %q", got)
			}
			if len(content.Warnings) != 1 || !strings.Contains(content.Warnings[0], "breaks off at 2000-01-01T00:00:") {
				t.Errorf("got the warnings %q", content.Warnings)
			}
			if test.opts.MaxBytes == 0 {
				return
			}
			again := record(t, test.opts, set, nil)
			if again.stop() == nil || sizeOf(test.opts.Dir) > room ||
				!strings.Contains(content.Warnings[0], test.logged) {
				t.Errorf("after a restart the folder has %d bytes; warnings: %q", sizeOf(test.opts.Dir),
					content.Warnings)
			}
		})
	}
}

func TestADiskThatHangsHoldsUpNothingAndTakesBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hang := make(chan struct{})
		defer close(hang)
		s := record(t, Options{Dir: t.TempDir()}, compile(t, false),
			func(f file) file { return &disk{file: f, hang: hang} })
		time.Sleep(time.Second)
		began, pod := time.Now(), ct.Pod("p", "", "")
		for range maxBacklog + 10 {
			s.Observe(pod, nil)
		}
		if s.Active() || len(s.queue) > 0 || time.Since(began) > 0 {
			t.Errorf("after %s, %d changes wait", time.Since(began), len(s.queue))
		}
		if err := s.stop(); !errors.Is(err, errFellBehind) {
			t.Errorf("got %v", err)
		}
	})
}

func TestSegmentsMakeOneHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts, set := Options{Dir: t.TempDir()}, compile(t, false)
		a, b, c := versioned(1, ct.Pod("a", "", "")), versioned(1, ct.Pod("b", "", "")), versioned(1,
			ct.Pod("c", "", ""))
		first := record(t, opts, set, nil)
		time.Sleep(time.Second)
		brief, second := record(t, opts, set, nil), record(t, opts, set, nil)
		time.Sleep(time.Second)
		must(t, brief.stop())
		time.Sleep(time.Second)
		first.Set(a)
		second.Set(a)
		must(t, first.stop())
		time.Sleep(time.Second)
		second.Set(b)
		must(t, second.stop())
		time.Sleep(time.Minute)
		must(t, record(t, opts, set, nil, b, c).stop())
		must(t, os.WriteFile(filepath.Join(opts.Dir, "killed"+segmentSuffix), nil, fileMode))

		got, content, err := changes(opts.Dir)
		must(t, err)
		if want := []string{"3s +a", "4s +b", "1m4s -a", "1m4s ~b", "1m4s +c"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if w := content.Warnings; len(w) != 2 || !strings.Contains(w[0], "skipped") ||
			!strings.Contains(w[1], "nothing was recorded for 1m0s") {
			t.Errorf("got the warnings %q", w)
		}
	})
}

func TestSecretsAreWithheldUnlessARuleReadsThem(t *testing.T) {
	pod := ct.Pod("p", "env=label", "cpu=1")
	pod.Annotations = map[string]string{
		"example.com/token": "SECRET-token", "example.com/cost": "SECRET-cost", "policy-scheduler/gang-min": "plain",
		corev1.LastAppliedConfigAnnotation:         "SECRET-applied",
		"nginx.ingress.kubernetes.io/auth-snippet": "SECRET-snippet",
	}
	c := &pod.Spec.Containers[0]
	c.Env, c.Args, c.Command = []corev1.EnvVar{{Name: "KEY",
		Value: "SECRET-env"}}, []string{"SECRET-args"}, []string{"SECRET-command"}
	c.LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"SECRET-probe"}}}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "v"}}
	pod.Spec.Volumes[0].CSI = &corev1.CSIVolumeSource{VolumeAttributes: map[string]string{"password": "SECRET-csi"}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main"}}
	pod.Status.ContainerStatuses[0].State.Terminated = &corev1.ContainerStateTerminated{Message: "SECRET-output"}
	fed := entry(t, `{"spec": {"state": "open", "template": {"env": [{"value": "SECRET-fed"}]}}}`)

	for _, test := range []struct {
		read, keep string
		want       []string
	}{
		{read: `input.pod.metadata.labels.env == "prod"`},
		{read: `data.jobs[_].spec.state == "closed"`},
		{read: `input.pod.spec.containers[_].env[_].name == "KEY"`, want: []string{"env"}},
		{read: `input.pod.metadata.annotations["example.com/cost"]`, keep: "args", want: []string{"args", "cost"}},
		{read: `input.pod.metadata.annotations[_] == "x"`},
		{read: `{ some key in ["example.com/cost"]; input.pod.metadata.annotations[key] }`, want: []string{"cost"}},
		{read: `data.jobs[_].spec.template.env`, want: []string{"fed"}},
	} {
		set := compile(t, true, "own.rego", "package scheduler.own\n\ndeny contains \"no\" if "+test.read,
			"jobs.feed.yaml", "jobs: {objects: {apiVersion: example.com/v1, kind: Job}}")
		update := evaluator.FeedUpdate{Feed: set.Feeds()[0], Set: map[string]evaluator.FeedEntry{"j": fed}}
		dir := t.TempDir()
		snapshot := Snapshot{At: time.Now(), Objects: []runtime.Object{pod}, Policies: set,
			Feeds: []evaluator.FeedUpdate{update}}
		must(t, snapshot.Write(Options{Dir: dir, Keep: []string{test.keep}}))
		data, err := os.ReadFile(Find(dir).segments[0])
		must(t, err)
		unpacked, err := gzip.NewReader(bytes.NewReader(data))
		must(t, err)
		text, err := io.ReadAll(unpacked)
		must(t, err)
		var got []string
		for _, rest := range strings.Split(string(text), "SECRET-")[1:] {
			got = append(got, rest[:strings.IndexByte(rest, '"')])
		}
		if slices.Sort(got); !slices.Equal(got, test.want) {
			t.Errorf("%s: the snapshot has %q, want %q", test.read, got, test.want)
		}
		for _, kept := range []string{`"env":"label"`, `"plain"`, `"open"`} {
			if !bytes.Contains(text, []byte(kept)) {
				t.Errorf("%s: the snapshot lacks %s", test.read, kept)
			}
		}
		_, content, err := changes(dir)
		must(t, err)
		other := compile(t, true, "own.rego",
			"package scheduler.own\n\ndeny contains \"no\" if input.pod.spec.containers[0].command")
		if lacks := content.Lacks(other); !slices.Equal(lacks, []string{"command"}) || len(content.Lacks(set)) > 0 {
			t.Errorf("%s: it is said to lack %q, and for its own policies %q", test.read, lacks, content.Lacks(set))
		}
	}
}

// BenchmarkSet is what a change costs the watch's goroutine, and BenchmarkEncode what it costs the recorder's.
func BenchmarkSet(b *testing.B) {
	r, pod := &Recorder{}, ct.Pod("p", "app=web", "cpu=1")
	for b.Loop() {
		r.Set(pod)
		r.queue = r.queue[:0]
	}
}

func BenchmarkEncode(b *testing.B) {
	e, err := newEncoder(Options{Dir: b.TempDir()}, time.Now())
	pod := ct.Pod("p", "app=web", "cpu=1")
	for err == nil && b.Loop() {
		clear(e.written)
		err = e.set(time.Time{}, pod)
	}
	if err != nil {
		b.Fatal(err)
	}
}

package source

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

func goldenCopy(t *testing.T) *corev1.ConfigMap {
	text, err := os.ReadFile("testdata/stored-v1.yaml")
	disk{t}.must(err)
	object := &corev1.ConfigMap{}
	disk{t}.must(yaml.UnmarshalStrict(text, object))
	return object
}

func TestFormatOneStillOpens(t *testing.T) {
	golden := goldenCopy(t)
	source := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "guard", Namespace: "kube-system", UID: golden.OwnerReferences[0].UID}}
	c, err := restore(t.Context(), source, decodeCopy(golden), nil)
	disk{t}.must(err)
	if got, want := fmt.Sprint(c.version, c.claims()), "412[policy guard data.prices]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	again, err := encodeCopy(source, c)
	disk{t}.must(err)
	if !reflect.DeepEqual(again.ObjectMeta, golden.ObjectMeta) || !sameFiles(decodeCopy(again).files, c.files) {
		t.Errorf("a copy written today differs from the fixture: %+v", again.ObjectMeta)
	}
}

func TestUnusableCopies(t *testing.T) {
	for want, spoil := range map[string]func(*corev1.ConfigMap){
		"has format 2":     func(o *corev1.ConfigMap) { o.Annotations[formatAnnotation] = "2" },
		"is not a version": func(o *corev1.ConfigMap) { o.Annotations = nil },
		"corrupt: EOF":     func(o *corev1.ConfigMap) { o.BinaryData = nil },
		"invalid checksum": func(o *corev1.ConfigMap) { data := o.BinaryData[archiveKey]; data[len(data)-6]++ },
		"more than 8 MiB": func(o *corev1.ConfigMap) {
			var packed bytes.Buffer
			zipper := gzip.NewWriter(&packed)
			_, _ = zipper.Write(make([]byte, maxArchiveSize+1))
			_ = zipper.Close()
			o.BinaryData[archiveKey] = packed.Bytes()
		},
	} {
		object := goldenCopy(t)
		spoil(object)
		if err := decodeCopy(object).err; !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestPackedFolderHasTheFoldersRevision(t *testing.T) {
	d := newDisk(t)
	d.write("p/a.rego", "\ufeff"+strings.ReplaceAll(policy("a", "x", 1), "\n", "\r\n"))
	d.write("p/prices/aws/spot.yaml", "small: 2\n")
	d.write("p/not__nested.json", `{"flat": 1}`)
	object, err := Pack("", "p", []string{"p"})
	d.must(err)
	packed, err := Open(t.Context(), Options{ConfigMapObjects: []*corev1.ConfigMap{object, {Data: map[string]string{"unlabelled.rego": "{"}}}})
	d.must(err)
	folder, err := Open(t.Context(), Options{Dirs: []string{"p"}})
	d.must(err)
	if got, want := packed.Current().Revision(), folder.Current().Revision(); got != want {
		t.Errorf("got revision %s, want %s", got, want)
	}

	for paths, want := range map[string]string{
		"[":                                "must be a JSON map",
		`{"a.rego": "../a.rego"}`:          "is not the relative path",
		`{"a.rego": "not__nested.json"}`:   "two keys give the file",
		`{"a.rego": "nested/broken.json"}`: "configmap/p/nested/broken.json:",
	} {
		object.Annotations[pathsAnnotation] = paths
		if _, err := Open(t.Context(), Options{ConfigMapObjects: []*corev1.ConfigMap{object}}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestCandidateComesAfterConfigMaps(t *testing.T) {
	d := newDisk(t)
	d.write("old/a.rego", policy("a", "x", 1))
	d.write("new/a.rego", policy("a", "y", 1))
	d.write("new/settings.yaml", setParam("a", "y")) // links only if new's policy wins
	object, err := Pack("", "old", []string{"old"})
	d.must(err)
	objects := []*corev1.ConfigMap{object}
	_, err = Open(t.Context(), Options{ConfigMapObjects: objects, Candidate: []string{"new"}})
	d.must(err)
	if _, err := Open(t.Context(), Options{ConfigMapObjects: objects, Dirs: []string{"new"}}); err == nil {
		t.Error("a folder came after the ConfigMap")
	}
}

func TestFailingTestKeepsAFoldersLastGood(t *testing.T) {
	l := newLayered(t)
	l.edit("one/a_test.rego", "package scheduler.a_test\n\ntest_never if false\n")
	if problems := l.Problems(); l.published != 0 || !strings.Contains(fmt.Sprint(problems), "one/a_test.rego:3:1: ") {
		t.Errorf("got %d sets and the problems %q", l.published, problems)
	}
	if _, err := Open(t.Context(), options()); !strings.Contains(fmt.Sprint(err), "test_never") {
		t.Errorf("got %v at the start", err)
	}
	l.edit("one/a_test.rego", "package scheduler.a_test\n\ntest_always if true\n")
	l.want(1, nil)
	if got, want := l.Stats(), (Stats{Ready: true, Revision: l.Current().Revision(), Reloads: 1, Failures: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestSameRulesIgnoresOnlyData(t *testing.T) {
	for name, data := range map[string]bool{"a.json": true, "x/a.yaml": true, "a.rego": false, "a.cel.yaml": false, "x/settings.yml": false} {
		if got := sameRules(nil, []evaluator.File{{Name: name}}); got != data {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

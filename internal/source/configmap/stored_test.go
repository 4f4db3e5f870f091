package configmap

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

	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func goldenCopy(t *testing.T) *corev1.ConfigMap {
	text, err := os.ReadFile("testdata/stored-v1.yaml")
	must(t, err)
	object := &corev1.ConfigMap{}
	must(t, yaml.UnmarshalStrict(text, object))
	return object
}

func TestFormatOneStillOpens(t *testing.T) {
	golden := goldenCopy(t)
	source := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "guard", Namespace: "kube-system", UID: golden.OwnerReferences[0].UID}}
	c, err := restore(t.Context(), source, decodeCopy(golden), nil)
	must(t, err)
	policies, keys := c.Bundle.Defines()
	if got, want := fmt.Sprint(c.Version, policies, keys), "412[guard] [prices]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	again, err := encodeCopy(source, c)
	must(t, err)
	if !reflect.DeepEqual(again.ObjectMeta, golden.ObjectMeta) || !layers.SameFiles(decodeCopy(again).files, c.Files) {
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

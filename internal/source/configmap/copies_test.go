package configmap

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

func TestBackupIsKnownByNameAndAge(t *testing.T) {
	now := time.Now()
	for name, test := range map[string]struct {
		source  string
		earlier time.Duration // than the source
		unowned bool
		want    bool
	}{
		"just before its source":    {source: "guard", earlier: time.Minute, want: true},
		"after its source":          {source: "guard", earlier: -time.Hour, want: true},
		"without its owner":         {source: "guard", unowned: true, want: true},
		"left by an old namesake":   {source: "guard", earlier: time.Hour},
		"of another name":           {source: "gua"},
		"of another name, no owner": {source: "gua", unowned: true},
	} {
		object := goldenCopy(t)
		object.CreationTimestamp = metav1.NewTime(now.Add(-test.earlier))
		if test.unowned {
			object.OwnerReferences = nil
		}
		source := &corev1.ConfigMap{}
		source.Name, source.UID, source.CreationTimestamp = test.source, "new", metav1.NewTime(now)
		if got := (copies{object.Name: decodeCopy(object)}).backupOf(source) != nil; got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestEmptyCopyDiffersFromTheCopyOfAnEmptySource(t *testing.T) {
	for version, want := range map[string]bool{"": true, "7": false} {
		object, err := encodeCopy(&corev1.ConfigMap{}, &layers.Content{Version: version})
		must(t, err)
		if got := decodeCopy(object).isEmpty(); got != want {
			t.Errorf("version %q: got %t", version, got)
		}
	}
}

package configmap

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestEditedAgo(t *testing.T) {
	now := time.Now()
	ago := func(d time.Duration) *metav1.Time { return &metav1.Time{Time: now.Add(-d)} }
	for name, test := range map[string]struct {
		written, described, want time.Duration
		unseen                   bool
	}{
		"described at once":    {written: time.Hour, described: time.Hour, want: time.Hour},
		"described anew":       {written: time.Hour, described: time.Second, want: time.Hour},
		"relabelled since":     {written: time.Second, described: time.Hour, want: time.Hour},
		"seen by no leader":    {written: time.Minute, described: time.Hour, unseen: true},
		"the clock lags a bit": {written: -time.Second, described: -time.Second},
	} {
		object := &corev1.ConfigMap{Data: map[string]string{"a.rego": "oops {"}}
		object.CreationTimestamp = *ago(24 * time.Hour)
		object.Annotations = map[string]string{StatusAnnotation: view{content: contentDigest(object)}.status()}
		object.ManagedFields = []metav1.ManagedFieldsEntry{
			{Manager: "helm", Time: ago(test.written)}, {Manager: fieldManager, Time: ago(test.described)},
		}
		if test.unseen {
			object.Data["a.rego"] = "oops {{"
		}
		if got := editedAgo(object, now); got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

package configmap

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

// A layers.Record is stored in a ConfigMap that has no owner, so that it outlives any source.
const (
	recordLabelValue = "filters" // of Label, so that one watch gives the sources and the record in step
	recordKey        = "filters.json"
)

// expect passes on the stored record, which may be nil, if it has changed. One that cannot be read names no filter.
func (f *follower) expect(edit *layers.Edit, object *corev1.ConfigMap) {
	if object == f.record {
		return
	}
	f.record = object
	var stored layers.Record
	if object != nil && json.Unmarshal([]byte(object.Data[recordKey]), &stored) != nil {
		stored = layers.Record{}
	}
	edit.Expect(stored)
}

// storeRecord brings the stored record up to date, if this replica leads.
func (p *reporter) storeRecord(ctx context.Context) {
	f := p.sources
	var stored *corev1.ConfigMap
	var text []byte
	f.slot.Inspect(func(registry layers.View) {
		if registry.Leading() && f.cluster.Record != "" {
			stored = f.record
			text, _ = json.Marshal(registry.Record()) // strings always encode
		}
	})
	last := p.lastRecord
	behind := last != nil && (stored == nil || laterVersion(last.ResourceVersion, stored.ResourceVersion))
	if behind && p.within(watchLag, p.lastRecordAt) {
		stored = last
	}
	holdsText := func(object *corev1.ConfigMap) bool { return object != nil && object.Data[recordKey] == string(text) }
	if text == nil || holdsText(stored) || holdsText(last) && p.within(rewritePause, p.lastRecordAt) {
		return
	}
	object := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: f.cluster.Record, Labels: map[string]string{Label: recordLabelValue}},
		Data:       map[string]string{recordKey: string(text)},
	}
	p.write(ctx, "record the filters in force", object, func(ctx context.Context) error {
		written, err := p.put(ctx, object, stored)
		if err == nil {
			p.lastRecord, p.lastRecordAt = written, time.Now()
		}
		return err
	})
}

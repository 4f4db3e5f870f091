package source

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// Limits in bytes. The last two are the API server's.
const (
	maxStatusText = 4096
	maxNote       = 1024
	maxInstance   = 128
)

// status is the value of StatusAnnotation.
type status struct {
	Status   string `json:"status"`
	Revision string `json:"revision,omitempty"`
	Error    string `json:"error,omitempty"`
	Warning  string `json:"warning,omitempty"`
}

func (v view) status() string {
	s := status{Status: "ok", Revision: v.revision}
	if v.failure != "" {
		s = status{Status: "error", Error: clip(v.failure, maxStatusText)}
	}
	s.Warning = clip(v.storeProblem, maxStatusText)
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // strings always encode
	return strings.TrimSpace(text.String())
}

func (v view) event() (kind, reason, note string) {
	kind, reason = corev1.EventTypeWarning, "PoliciesRejected"
	var warnings []string
	switch {
	case v.failure == "":
		reason, note, warnings = "PoliciesLoaded", "In force at revision "+v.revision, slices.Clone(v.warnings)
		if len(v.good.files) == 0 {
			warnings = append(warnings, "no key ends in .rego, .yaml, .yml or .json")
		}
	case v.good == nil:
		note = "Not in force: " + v.failure
	default:
		note = "The last good content stays in force: " + v.failure
	}
	if v.storeProblem != "" {
		warnings = append(warnings, v.storeProblem)
	}
	if v.failure == "" && len(warnings) == 0 {
		kind = corev1.EventTypeNormal
	}
	return kind, reason, clip(strings.Join(append([]string{note}, warnings...), "\nWarning: "), maxNote)
}

// clip makes text one printable line of at most limit bytes.
func clip(text string, limit int) string {
	text = textfile.Printable(strings.NewReplacer("\n", "; ", "\t", " ").Replace(text))
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len("...")], "") + "..."
}

// sameNews reports whether two views differ in no more than good data.
func sameNews(a, b view) bool {
	return a.failure == b.failure && (a.storeProblem == "") == (b.storeProblem == "") &&
		(a.failure != "" || slices.Equal(a.warnings, b.warnings) && sameRules(a.good.files, b.good.files))
}

func (p *reporter) announce(ctx context.Context, v view) {
	rec := p.recordOf(v)
	if rec.announced == nil && rec.status == "" && v.object.Annotations[StatusAnnotation] == v.status() {
		rec.announced = &v // by an earlier leader
	}
	if rec.announced != nil && sameNews(*rec.announced, v) {
		rec.announced = &v
		return
	}
	object := v.object
	event := &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", shortName(object), time.Now().UnixNano()), Namespace: object.Namespace},
		Regarding:  corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: object.Namespace, Name: object.Name, UID: object.UID},
		EventTime:  metav1.NowMicro(), Action: "Loading",
		ReportingController: "policy-scheduler", ReportingInstance: clip(p.cluster.Instance, maxInstance),
	}
	event.Type, event.Reason, event.Note = v.event()
	if p.write(ctx, "record an event", object, func(ctx context.Context) error {
		_, err := p.cluster.Client.EventsV1().Events(object.Namespace).Create(ctx, event, metav1.CreateOptions{})
		return err
	}) {
		rec.announced = &v
	}
}

func (p *reporter) setStatus(ctx context.Context, v view) {
	rec, want, have := p.recordOf(v), v.status(), v.object.Annotations[StatusAnnotation]
	if have == want || have != "" && rec.status == want && p.within(rewritePause, rec.statusAt) {
		return
	}
	// The version keeps a verdict off content that it was not about.
	if p.write(ctx, "set the status", v.object, func(ctx context.Context) error {
		return p.patchStatus(ctx, v.object, v.object.ResourceVersion, &want)
	}) {
		rec.status, rec.statusAt = want, time.Now()
	}
}

// clearStatus stops a ConfigMap that has lost its label from claiming to be in force.
func (p *reporter) clearStatus(ctx context.Context, object *corev1.ConfigMap) {
	p.write(ctx, "remove the status", object, func(ctx context.Context) error {
		if err := p.patchStatus(ctx, object, "", nil); !apierrors.IsInvalid(err) && !apierrors.IsNotFound(err) {
			return err
		}
		return nil // deleted, and perhaps made again with another UID
	})
}

// patchStatus fails if the ConfigMap has another UID, or is no longer at version, which may be empty.
func (p *reporter) patchStatus(ctx context.Context, object *corev1.ConfigMap, version string, value *string) error {
	type metadata struct {
		UID         types.UID          `json:"uid"`
		Version     string             `json:"resourceVersion,omitempty"`
		Annotations map[string]*string `json:"annotations"`
	}
	patch, err := json.Marshal(map[string]metadata{"metadata": {object.UID, version, map[string]*string{StatusAnnotation: value}}})
	if err == nil {
		_, err = p.api.Patch(ctx, object.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "policy-scheduler"})
	}
	return err
}

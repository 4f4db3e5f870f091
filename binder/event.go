package binder

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/reference"

	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// The API server's limits on an event's fields, in bytes.
const (
	maxNote     = 1024
	maxInstance = 128
	maxNameBase = validation.DNS1123SubdomainMaxLength - len(".0123456789abcdef")
)

// Event records an events.k8s.io/v1 event about regarding; related may be nil.
// The note is cut to 1024 bytes. Repeats of an event become one series, whose
// count is brought up to date every 30 seconds. Events are best effort: past
// 8192 waiting, new ones are dropped and their number is logged.
func (b *Binder) Event(regarding, related runtime.Object, controller, eventType, reason, action, note string) {
	o := occurrence{controller: controller, eventType: eventType, reason: reason, action: action, note: note}
	var err error
	o.regarding, err = referenceTo(regarding)
	if err == nil && related != nil {
		o.related, err = referenceTo(related)
	}
	if err != nil {
		b.log.Error("Cannot record an event", "reason", reason, "err", err)
		return
	}
	b.events.record(o)
}

// occurrence is what happened. Equal occurrences form a series, so the
// references leave out resource versions.
type occurrence struct {
	regarding, related                          objectRef
	controller, eventType, reason, action, note string
}

type objectRef = corev1.ObjectReference

func podReference(pod *corev1.Pod) objectRef {
	return objectRef{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

func referenceTo(object runtime.Object) (objectRef, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		if pod == nil {
			return objectRef{}, nil
		}
		return podReference(pod), nil
	}
	found, err := reference.GetReference(scheme.Scheme, object)
	if err != nil {
		return objectRef{}, err
	}
	ref := *found
	ref.ResourceVersion = ""
	return ref, nil
}

func schedulerName(pod *corev1.Pod) string {
	return cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName)
}

// namespace is where the event is stored.
func (o *occurrence) namespace() string {
	return cmp.Or(o.regarding.Namespace, metav1.NamespaceDefault)
}

// name returns the event's name. Some kinds allow names that an event cannot have.
func (o *occurrence) name(first time.Time) string {
	base := o.regarding.Name
	if len(base) > maxNameBase {
		base = strings.TrimRight(base[:maxNameBase], ".-")
	}
	if o.regarding.Kind != "Pod" && len(validation.IsDNS1123Subdomain(base)) > 0 {
		base = "event"
	}
	return base + "." + strconv.FormatInt(first.UnixNano(), 16)
}

func (o *occurrence) object(first time.Time, instance string, series *eventsv1.EventSeries) *eventsv1.Event {
	event := &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: o.namespace(), Name: o.name(first)},
		EventTime:  metav1.NewMicroTime(first), Series: series,
		ReportingController: o.controller, ReportingInstance: instance,
		Regarding: o.regarding, Type: o.eventType, Reason: o.reason, Action: o.action, Note: o.note,
	}
	if o.related.Name != "" {
		event.Related = &o.related
	}
	return event
}

// cut returns text as valid UTF-8 of at most limit bytes, marking a cut with " ...".
func cut(text string, limit int) string {
	return textfile.Cut(text, limit, " ...")
}

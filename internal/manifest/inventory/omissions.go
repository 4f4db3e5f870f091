package inventory

import "fmt"

// Reasons for which a part of the input is left out.
const (
	// NotAManifest is a file, or a document, that was found in a folder and holds no Kubernetes object.
	NotAManifest = "notAManifest"
	// EmptyFile is standard input, or a file that was named, that is blank. Most often, what should have written it failed.
	EmptyFile = "emptyFile"
	// PodTemplate is an object of a kind that cannot be expanded into the pods that it describes.
	PodTemplate = "podTemplate"
	// NotExpanded is a workload of which the input has some pods, but not all.
	NotExpanded = "notExpanded"
	// UnreadVersion is an object of an API version whose fields differ from the one that is read.
	UnreadVersion = "unreadVersion"
	// Refused is an object, or a change to one, that an API server would refuse.
	Refused = "refused"
)

// Omission is a part of the input that is missing from the objects.
type Omission struct {
	Reason string `json:"reason"`
	// Message names the part and its place. It quotes the input, so escape it before printing.
	Message string `json:"message"`
}

// MayChangeAnswer is false for what holds no Kubernetes object at all.
func (o Omission) MayChangeAnswer() bool { return o.Reason != NotAManifest }

// LeaveOut records an omission, and warns of it. The topic is as for Add.
func (w *Warnings) LeaveOut(reason, topic, text string) {
	w.omissions = append(w.omissions, Omission{Reason: reason, Message: text})
	w.Add(topic, text)
}

// Refuse records why an API server would refuse an object. The pods of one workload count once.
func (w *Warnings) Refuse(e *Entry, format string, args ...any) {
	why := fmt.Sprintf(format, args...) + "; an API server would refuse this"
	if place := e.At.String() + why; !w.refused[place] {
		w.refused[place] = true
		w.LeaveOut(Refused, why, fmt.Sprintf("%s: %s: %s", e.At, e.Key(), why))
	}
}

// Omissions returns them all, also those whose warnings were only counted.
func (w *Warnings) Omissions() []Omission { return w.omissions }

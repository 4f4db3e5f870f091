// Package recording writes and reads the history of a cluster, as far as scheduling depends on it.
//
// A recording is a folder:
//
//	TIME-RANDOM.recording.gz   a segment: what one process saw, from its start to its end
//	revisions/REVISION/        the files of one revision of the policies; see Revision
//
// A segment is a series of gzip members, each of whole JSON lines. A member is written at once and has its own
// checksum, so a kill or a full disk can tear only the last one. The first line names the format and its version.
// Then comes every object that exists, a line that says "synced", and the changes.
package recording

import (
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

const (
	formatName = "policy-scheduler-recording"
	// formatVersion changes only if an older reader would get a wrong answer. Readers ignore fields that they do
	// not know.
	formatVersion = 1

	segmentSuffix = ".recording.gz"
	revisionsDir  = "revisions"

	// maxMemberBytes bounds one gzip member once unpacked. It holds the largest feed.
	maxMemberBytes = 256 << 20
)

// line is one line of a segment. It has At, and one other thing.
type line struct {
	Format  string    `json:"format,omitempty"`
	Version int       `json:"version,omitempty"`
	Program string    `json:"program,omitempty"` // the release that wrote it
	At      time.Time `json:"at"`

	Set    json.RawMessage `json:"set,omitempty"` // an object, new or changed
	Delete *reference      `json:"delete,omitempty"`
	Synced bool            `json:"synced,omitempty"`
	// Files comes with Synced, in a snapshot that was made of files and not of a cluster.
	Files *Files `json:"files,omitempty"`
	// Kubernetes is the server's release, as in 1.34.
	Kubernetes string      `json:"kubernetes,omitempty"`
	Revision   string      `json:"revision,omitempty"` // of the policies that are in force from now
	Feed       *FeedChange `json:"feed,omitempty"`
	// Moving is a pod whose eviction the scheduler asks for, in order to move it.
	Moving types.UID `json:"moving,omitempty"`
	// Withheld names a field or an annotation, the first time that it is left out of an object, or of a feed's entry.
	Withheld *withheld `json:"withheld,omitempty"`
	// End is the last line. It is endStopped, or says what cut the recording short.
	End string `json:"end,omitempty"`
}

const endStopped = "stopped"

// Files tells that a snapshot may lack any object that the cluster has.
type Files struct {
	// AssumedNamespaces were made up, since objects are in them. They lack their labels.
	AssumedNamespaces []string `json:"assumedNamespaces,omitempty"`
}

type withheld struct {
	Name   string `json:"name"`
	InFeed bool   `json:"inFeed,omitempty"`
}

// reference names a deleted object.
type reference struct {
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// FeedChange changes the entries of one feed.
type FeedChange struct {
	Source  FeedSource                 `json:"source"`
	Replace bool                       `json:"replace,omitempty"` // Set is the whole feed
	Set     map[string]json.RawMessage `json:"set,omitempty"`
	Delete  []string                   `json:"delete,omitempty"`
	Unread  bool                       `json:"unread,omitempty"` // the feed's default was taken away
}

// FeedSource is what a feed reads. Feeds with equal sources have equal values, whatever their keys in data.
type FeedSource struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Selector   string `json:"selector,omitempty"`
	Query      string `json:"query,omitempty"`
	Label      string `json:"label,omitempty"`
}

// SourceOf returns what a feed reads.
func SourceOf(f evaluator.Feed) FeedSource {
	if f.Prometheus != nil {
		return FeedSource{Query: f.Prometheus.Query, Label: f.Prometheus.Key}
	}
	o := f.Objects
	return FeedSource{APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Selector: o.Selector}
}

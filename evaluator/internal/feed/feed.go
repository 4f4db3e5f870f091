// Package feed reads the files that say which keys of data come from the cluster or from Prometheus.
package feed

import (
	"path"
	"strings"
	"time"
)

// How often a feed may be polled.
const (
	MinEvery     = time.Second
	DefaultEvery = 30 * time.Second
)

// Feed says where one top-level key of data comes from. Exactly one of Objects and Prometheus is set.
type Feed struct {
	Key        string
	File       string // that defines it
	Objects    *Objects
	Prometheus *Prometheus
	Every      time.Duration
	Default    string // a JSON object, or ""
}

// Objects selects objects of one kind.
type Objects struct{ APIVersion, Kind, Namespace, Selector string }

// Prometheus is an instant query, and the label that names each result.
type Prometheus struct{ Query, Key string }

// Same reports whether two feeds put the same values under the same key. Their files and intervals may differ.
func (f Feed) Same(other Feed) bool {
	return f.Key == other.Key && f.Default == other.Default &&
		equal(f.Objects, other.Objects) && equal(f.Prometheus, other.Prometheus)
}

func equal[T comparable](a, b *T) bool { return a == b || a != nil && b != nil && *a == *b }

// IsFileName reports whether a file is named like a list of feeds.
func IsFileName(name string) bool {
	base := strings.ToLower(path.Base(name))
	return strings.HasSuffix(base, ".feed.yaml") || strings.HasSuffix(base, ".feed.yml")
}

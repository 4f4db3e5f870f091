package policy

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// FedEntry is one entry of a feed. It is read-only.
type FedEntry struct {
	Value  any      // see facts.Free
	Digest [16]byte // equal for equal values
	Rego   any      // the value as package rego has converted it
}

// Fed is one version of a feed's values. It is read-only.
type Fed struct {
	// Lineage is shared by all versions of one feed, and by no others.
	Lineage uint64
	Names   []string // sorted
	Entries map[string]*FedEntry
	Values  map[string]any // as Data.Root has them

	memo sync.Map
}

// FedChange is a change to one entry. Before or After is nil if there is no such entry.
type FedChange struct {
	Name          string
	Before, After *FedEntry
}

var lastLineage atomic.Uint64

// NewFed returns the first version of a feed, which has no entries.
func NewFed() *Fed {
	return &Fed{Lineage: lastLineage.Add(1), Entries: map[string]*FedEntry{}, Values: map[string]any{}}
}

// With returns the next version.
func (f *Fed) With(changes []FedChange) *Fed {
	next := &Fed{Lineage: f.Lineage, Names: f.Names, Entries: maps.Clone(f.Entries), Values: maps.Clone(f.Values)}
	var added []string
	removes := false
	for _, change := range changes {
		if change.After == nil {
			delete(next.Entries, change.Name)
			delete(next.Values, change.Name)
			removes = true
			continue
		}
		if change.Before == nil {
			added = append(added, change.Name)
		}
		next.Entries[change.Name] = change.After
		next.Values[change.Name] = change.After.Value
	}
	if removes {
		next.Names = slices.DeleteFunc(slices.Clone(next.Names), func(name string) bool { return next.Entries[name] == nil })
	}
	if len(added) > 0 {
		next.Names = slices.Concat(next.Names, added)
		slices.Sort(next.Names)
	}
	return next
}

// Memo lets a language keep its own form of the values for as long as this version lives.
func (f *Fed) Memo(key any, build func() any) any { return memoize(&f.memo, key, build) }

// WithFeeds returns the data files together with the values of feeds, by key.
func (d *Data) WithFeeds(feeds map[string]*Fed) *Data {
	fed := &Data{Root: maps.Clone(d.Root), Feeds: feeds, files: d}
	for key, values := range feeds {
		fed.Root[key] = values.Values
	}
	return fed
}

// Files returns the data without the values of feeds. Its Memo outlives changes to those.
func (d *Data) Files() *Data {
	if d.files == nil {
		return d
	}
	return d.files
}

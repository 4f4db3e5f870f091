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
	Size   int      // as Rego counts it
}

// Fed is one version of a feed's values.
//
// All versions share their maps, so that a change costs nothing for the other entries. An earlier version thus shows
// later changes too. A rule may keep one only for as long as no change touches what the rule reads.
type Fed struct {
	// Lineage is shared by all versions of one feed, and by no others.
	Lineage uint64
	Entries map[string]*FedEntry
	Values  map[string]any // as Data.Root has them
	Size    int            // of all entries and the text of their names
	// Names returns the names in order. It sorts them once for all versions that have the same ones.
	Names func() []string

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
	return &Fed{
		Lineage: lastLineage.Add(1), Entries: map[string]*FedEntry{}, Values: map[string]any{},
		Names: func() []string { return nil },
	}
}

// Apply makes changes to the newest version, and returns the next. No rule may be running.
func (f *Fed) Apply(changes []FedChange) *Fed {
	next := &Fed{Lineage: f.Lineage, Entries: f.Entries, Values: f.Values, Size: f.Size, Names: f.Names}
	sameNames := true
	for _, change := range changes {
		before := f.Entries[change.Name]
		sameNames = sameNames && before != nil && change.After != nil
		if before != nil {
			next.Size -= len(change.Name) + before.Size
		}
		if change.After == nil {
			delete(f.Entries, change.Name)
			delete(f.Values, change.Name)
			continue
		}
		next.Size += len(change.Name) + change.After.Size
		f.Entries[change.Name], f.Values[change.Name] = change.After, change.After.Value
	}
	if entries := f.Entries; !sameNames {
		next.Names = sync.OnceValue(func() []string { return slices.Sorted(maps.Keys(entries)) })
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

package evictions

import "slices"

// Bars keep pending pods from evicting the pods of some other schedulers. The zero value has none.
type Bars struct {
	schedulers map[string][]string // by a pod's UID, or a gang's key
	version    uint64
}

// Set bars a pod, by its UID, or a gang, by its key, from the pods of these schedulers. With none it lifts the bar.
func (b *Bars) Set(holder string, schedulers []string) {
	if slices.Equal(b.schedulers[holder], schedulers) {
		return
	}
	if b.schedulers == nil {
		b.schedulers = map[string][]string{}
	}
	b.version++
	if b.schedulers[holder] = slices.Clone(schedulers); len(schedulers) == 0 {
		delete(b.schedulers, holder)
	}
}

// Of returns the schedulers that a pod or a gang is barred from.
func (b *Bars) Of(holder string) []string { return b.schedulers[holder] }

// Version grows with every change.
func (b *Bars) Version() uint64 { return b.version }

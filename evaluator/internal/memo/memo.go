// Package memo is a cache bounded by weight, for hot paths: a hit is one map
// lookup by a byte key, with no allocation and no list to reorder.
package memo

// entryOverhead approximates the bytes that a map spends on an entry.
const entryOverhead = 64

// Cache keeps two generations. When the young one outweighs the limit it becomes
// the old one, and what was not used for a whole generation is dropped, but for a reserve of half the limit.
// Without the reserve, a caller that goes round more entries than two generations hold would find none of them.
// So the cache holds at most about 2.5 times the limit. It is not safe for concurrent use.
type Cache[V any] struct {
	young, old map[string]V
	reserve    map[string]weighed[V]
	reserved   int // the weight of the reserve
	weight     int
	base       int // the limit that New was given
	limit      int
	weigh      func(V) int
}

type weighed[V any] struct {
	value  V
	weight int
}

// New returns a cache of about limit bytes a generation. weigh gives a value's size.
func New[V any](limit int, weigh func(V) int) *Cache[V] {
	return &Cache[V]{young: map[string]V{}, reserve: map[string]weighed[V]{}, base: limit, limit: limit, weigh: weigh}
}

// Get looks up key, and marks it as in use.
func (c *Cache[V]) Get(key []byte) (V, bool) {
	value, ok := c.young[string(key)]
	if ok {
		return value, true
	}
	if value, ok = c.old[string(key)]; !ok {
		var kept weighed[V]
		kept, ok = c.reserve[string(key)]
		value = kept.value
	}
	if ok {
		c.Put(key, value)
	}
	return value, ok
}

// Put stores value under a copy of key.
func (c *Cache[V]) Put(key []byte, value V) {
	c.Delete(key)
	c.Charge(entryOverhead + len(key) + c.weigh(value))
	c.young[string(key)] = value
}

// Delete removes key.
func (c *Cache[V]) Delete(key []byte) {
	delete(c.young, string(key))
	delete(c.old, string(key))
	if kept, ok := c.reserve[string(key)]; ok {
		c.reserved -= kept.weight
		delete(c.reserve, string(key))
	}
}

// Charge accounts for a stored value having grown.
func (c *Cache[V]) Charge(bytes int) {
	if c.weight+bytes > c.limit && len(c.young) > 0 {
		c.retire()
		c.old = c.young
		c.young = map[string]V{}
		c.weight = 0
	}
	c.weight += bytes
}

// retire moves to the reserve what fits of the old generation. A random eighth of the reserve makes way first, so
// that entries which nobody asks for leave in time.
func (c *Cache[V]) retire() {
	leaving := (len(c.reserve) + 7) / 8
	for key, kept := range c.reserve {
		if leaving--; leaving < 0 {
			break
		}
		c.reserved -= kept.weight
		delete(c.reserve, key)
	}
	for key, value := range c.old {
		weight := entryOverhead + len(key) + c.weigh(value)
		if c.reserved+weight > c.limit/2 {
			break
		}
		c.reserve[key] = weighed[V]{value, weight}
		c.reserved += weight
	}
}

// Fit scales the limit to a cluster of this many nodes.
func (c *Cache[V]) Fit(nodes int) { c.limit = Scale(c.base, nodes) }

// baseNodes is the size of cluster for which limits are chosen.
const baseNodes = 5000

// Scale grows a limit in proportion to a cluster of more than 5,000 nodes. With fixed
// limits, a large cluster would drop and rebuild its entries for every pod.
func Scale(limit, nodes int) int {
	return int(int64(limit) * int64(max(nodes, baseNodes)) / baseNodes)
}

// Len returns the number of entries.
func (c *Cache[V]) Len() int { return len(c.young) + len(c.old) + len(c.reserve) }

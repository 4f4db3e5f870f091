// Package memo is a cache bounded by weight, for hot paths: a hit is one map
// lookup by a byte key, with no allocation and no list to reorder.
package memo

// entryOverhead approximates the bytes that a map spends on an entry.
const entryOverhead = 64

// Cache keeps two generations. When the young one outweighs the limit it becomes
// the old one, and what was not used for a whole generation is dropped. So it
// holds at most about twice the limit. It is not safe for concurrent use.
type Cache[V any] struct {
	young, old map[string]V
	weight     int
	limit      int
	weigh      func(V) int
}

// New returns a cache of about limit bytes a generation. weigh gives a value's size.
func New[V any](limit int, weigh func(V) int) *Cache[V] {
	return &Cache[V]{young: map[string]V{}, limit: limit, weigh: weigh}
}

// Get looks up key, and marks it as in use.
func (c *Cache[V]) Get(key []byte) (V, bool) {
	value, ok := c.young[string(key)]
	if !ok {
		if value, ok = c.old[string(key)]; ok {
			delete(c.old, string(key))
			c.Put(key, value)
		}
	}
	return value, ok
}

// Put stores value under a copy of key.
func (c *Cache[V]) Put(key []byte, value V) {
	c.Charge(entryOverhead + len(key) + c.weigh(value))
	c.young[string(key)] = value
}

// Delete removes key.
func (c *Cache[V]) Delete(key []byte) {
	delete(c.young, string(key))
	delete(c.old, string(key))
}

// Charge accounts for a stored value having grown.
func (c *Cache[V]) Charge(bytes int) {
	if c.weight+bytes > c.limit && len(c.young) > 0 {
		c.young, c.old, c.weight = map[string]V{}, c.young, 0
	}
	c.weight += bytes
}

// SetLimit changes the weight at which a generation is full.
func (c *Cache[V]) SetLimit(limit int) { c.limit = limit }

// Len returns the number of entries.
func (c *Cache[V]) Len() int { return len(c.young) + len(c.old) }

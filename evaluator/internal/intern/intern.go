// Package intern gives each slot of a column a small number, equal where the slots' keys are equal.
package intern

// None is the class of a slot that has no key.
const None = -1

// Column maps slots to classes. Class numbers are dense: one whose last slot
// leaves is used again. The zero value is empty. It is not safe for concurrent use.
type Column struct {
	// Class holds each slot's class, or None. Callers only read it.
	Class []int32

	ids     map[string]int32
	keys    []string // by class
	members []int32  // by class
	free    []int32
}

// Classes returns a bound on the class numbers.
func (c *Column) Classes() int { return len(c.keys) }

// InUse reports whether some slot has the class.
func (c *Column) InUse(class int32) bool { return c.members[class] > 0 }

// Grow makes room for this many slots.
func (c *Column) Grow(slots int) {
	for len(c.Class) < slots {
		c.Class = append(c.Class, None)
	}
}

// Set gives slot a key. fresh tells that the class now stands for a key that it did not before.
func (c *Column) Set(slot int32, key []byte) (class int32, fresh bool) {
	class = c.Class[slot]
	if class != None && c.keys[class] == string(key) {
		return class, false
	}
	c.Clear(slot)
	class, known := c.ids[string(key)]
	if !known {
		class = c.add(string(key))
	}
	c.Class[slot] = class
	c.members[class]++
	return class, !known
}

func (c *Column) add(key string) int32 {
	if len(c.free) == 0 {
		c.free = append(c.free, int32(len(c.keys)))
		c.keys = append(c.keys, "")
		c.members = append(c.members, 0)
	}
	class := c.free[len(c.free)-1]
	c.free = c.free[:len(c.free)-1]
	if c.ids == nil {
		c.ids = map[string]int32{}
	}
	c.ids[key] = class
	c.keys[class] = key
	return class
}

// Clear takes slot's key away.
func (c *Column) Clear(slot int32) {
	class := c.Class[slot]
	if class == None {
		return
	}
	c.Class[slot] = None
	c.members[class]--
	if c.members[class] == 0 {
		delete(c.ids, c.keys[class])
		c.keys[class] = ""
		c.free = append(c.free, class)
	}
}

// Bytes estimates the memory in use.
func (c *Column) Bytes() int { return 4*len(c.Class) + 96*len(c.keys) }

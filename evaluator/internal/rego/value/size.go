package value

import (
	"encoding/binary"
	"sync/atomic"
)

const (
	// ElementBytes is what each value adds to a size, besides its text.
	ElementBytes = 32
	// unreadBytes stands for the size of a part of the input that has not been read.
	unreadBytes = 2 << 10
	// trustedEstimate is the size from which the input is read and measured after all.
	trustedEstimate = 256 << 10
	// keyedByContent is the size up to which AppendKey spells a collection out.
	keyedByContent = 4 << 10
)

// Size returns about how many bytes v has, with shared parts counted each time that they occur.
func (v Value) Size() int {
	if c, ok := v.ref.(*collection); ok {
		return c.size
	}
	return ElementBytes + len(v.text)
}

// OwnSize is like Size, but a collection that only views the input counts as one element.
func (v Value) OwnSize() int {
	if v.IsCollection() && v.collection().unread {
		return ElementBytes
	}
	return v.Size()
}

// ExactSize is like Size, but reads and measures the parts of the input in v. After it, v is a copy of them.
func (v Value) ExactSize() int {
	if c, ok := v.ref.(*collection); !ok || !c.estimated {
		return v.Size()
	}
	c := v.content()
	c.size = ElementBytes
	for _, parts := range [...][]Value{c.keys, c.items} {
		for _, part := range parts {
			c.size += part.ExactSize()
		}
	}
	c.estimated = false
	return c.size
}

var lastID atomic.Uint64

// AppendKey appends bytes that only values with the same content and spelling get.
// Equal large collections get the same bytes only if they are one and the same.
func (v Value) AppendKey(key []byte) []byte {
	if !v.IsCollection() {
		key = append(key, byte(v.kind))
		if v.negative {
			key = append(key, byte(Varying))
		}
		key = binary.LittleEndian.AppendUint32(key, uint32(v.exponent)<<8)
		key = binary.AppendUvarint(key, v.bits)
		return append(binary.AppendUvarint(key, uint64(len(v.text))), v.text...)
	}
	if v.ExactSize() > keyedByContent {
		return binary.AppendUvarint(append(key, byte(Varying)), v.collection().id())
	}
	c := v.content()
	key = binary.AppendUvarint(append(key, byte(v.kind)), uint64(len(c.items)))
	for _, parts := range [...][]Value{c.keys, c.items} {
		for _, part := range parts {
			key = part.AppendKey(key)
		}
	}
	return key
}

func (c *collection) id() uint64 {
	known := c.known()
	if known.id == 0 {
		known.id = lastID.Add(1)
		c.derived.Store(new(known))
	}
	return known.id
}

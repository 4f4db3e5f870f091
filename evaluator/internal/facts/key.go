package facts

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"math"
)

// No Kind has these numbers.
const absent, spelled = 0xff, 0xfe

var whole = &Reads{Whole: true}

// AppendKey appends an encoding of what r reads of v. Two values that get the
// same encoding are alike to any program that stays within r. A Computed step
// counts as Each; replace it by the recorded keys first to do better.
func (r *Reads) AppendKey(key []byte, v Value) []byte {
	if v.t.spelled {
		return AppendText(append(key, spelled), v.Spelling())
	}
	key = append(key, byte(v.t.Kind))
	switch v.t.Kind {
	case Bool:
		return AppendBool(key, v.Bool())
	case Int:
		return binary.AppendVarint(key, v.Int())
	case Float:
		return binary.LittleEndian.AppendUint64(key, math.Float64bits(v.Float()))
	case String:
		return AppendText(key, v.Text())
	case Null:
		return key
	}
	if r.Whole {
		return whole.appendEach(key, v)
	}
	for _, b := range r.Members {
		key = b.appendMember(key, v, b.Name)
	}
	if r.Each != nil {
		key = r.Each.appendEach(key, v)
	}
	if r.Computed != nil {
		key = r.Computed.appendEach(key, v)
	}
	return key
}

// appendMember encodes one member of v. The commonest maps skip reflection.
func (r *Reads) appendMember(key []byte, v Value, name string) []byte {
	if v.t.Kind == Map {
		switch m := v.Raw().(type) {
		case Amounts:
			if amount, ok := m[name]; ok {
				return binary.AppendVarint(append(key, byte(Int)), amount)
			}
			return append(key, absent)
		case map[string]string:
			if text, ok := m[name]; ok {
				return AppendText(append(key, byte(String)), text)
			}
			return append(key, absent)
		}
	}
	if member, ok := v.Get(name); ok {
		return r.AppendKey(key, member)
	}
	return append(key, absent)
}

func (r *Reads) appendEach(key []byte, v Value) []byte {
	switch v.t.Kind {
	case List:
		key = binary.AppendUvarint(key, uint64(v.Len()))
		for i := range v.Len() {
			key = r.AppendKey(key, v.Index(i))
		}
	case Map:
		key = binary.AppendUvarint(key, uint64(v.Len()))
		for _, name := range v.Keys() {
			key = r.appendMember(AppendText(key, name), v, name)
		}
	case Object:
		for _, f := range v.t.Fields {
			if member, ok := v.Field(f); ok {
				key = r.AppendKey(key, member)
			} else {
				key = append(key, absent)
			}
		}
	}
	return key
}

// AppendText appends text so that what follows cannot be mistaken for part of it.
func AppendText(key []byte, text string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(text))), text...)
}

// AppendBool appends one byte.
func AppendBool(key []byte, b bool) []byte {
	if b {
		return append(key, 1)
	}
	return append(key, 0)
}

// AppendWhole appends an encoding of all of v.
func AppendWhole(key []byte, v Value) []byte { return whole.AppendKey(key, v) }

// Shorten replaces key[from:] by its digest if it is long, so that caches hold little of large values.
func Shorten(key []byte, from int) []byte {
	if len(key)-from < sha256.Size+16 {
		return key
	}
	digest := sha256.Sum256(key[from:])
	return append(append(key[:from], absent-1), digest[:]...)
}

// Same reports whether two values have the same JSON form.
func Same[T any](a, b *T) bool {
	return a == b || a != nil && b != nil && bytes.Equal(AppendWhole(nil, Of(a)), AppendWhole(nil, Of(b)))
}

package value

import "sync"

// lazyObject is the content of a large object in which most rules only look single keys up.
type lazyObject struct {
	names  func() []string
	item   func(name string) Value
	listed sync.Once
}

// NewLazyObject makes an object that lists its members only when a rule needs them all. It is safe for concurrent use
// if the functions are. names are sorted, item may be undefined, and size is that of all keys and items.
func NewLazyObject(size int, names func() []string, item func(name string) Value) Value {
	return Value{kind: Object, ref: &collection{size: ElementBytes + size, lazy: &lazyObject{names: names, item: item}}}
}

func (l *lazyObject) get(key Value) Value {
	if key.kind != String {
		return Value{}
	}
	return l.item(key.text)
}

// list fills in the keys and items of the object's collection.
func (l *lazyObject) list(c *collection) {
	l.listed.Do(func() {
		names := l.names()
		c.keys, c.items = make([]Value, 0, len(names)), make([]Value, 0, len(names))
		for _, name := range names {
			if item := l.item(name); item.Defined() {
				c.keys, c.items = append(c.keys, OfString(name)), append(c.items, item)
			}
		}
	})
}

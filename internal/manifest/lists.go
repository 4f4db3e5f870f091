package manifest

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
	"github.com/policyscheduler/policy-scheduler/internal/yamltree"
)

// origin is what is known of a value from the text around it.
type origin struct {
	at inventory.Place
	// mayBeOther is set in a file that was found in a folder, which may hold something
	// else, such as Helm values. A file that the user named may not.
	mayBeOther bool
	implied    objectType // by a list such as PodList
	depth      int        // of lists within lists
}

func fileOrigin(name string) origin {
	return origin{at: inventory.Place{File: name, Line: 1}}
}

// item is an item of a list that has not been decoded yet.
type item struct {
	at   inventory.Place
	text []byte
}

// readDocument is readValue for JSON that is in memory.
func (r *reader) readDocument(from origin, text []byte) error {
	from.depth++
	if from.depth > yamltree.MaxDepth {
		return from.at.Errorf("nested deeper than the limit of %d levels", yamltree.MaxDepth)
	}
	return r.readValue(from, newJSONStream(from.at, bytes.NewReader(text)))
}

// readValue reads an object, a list such as kubectl prints, or a bare array of objects.
// The items of a list are decoded one by one, so its text is never in memory as a whole.
func (r *reader) readValue(from origin, s *jsonStream) error {
	from.at = s.placeOf(s.ahead())
	switch s.nextByte() {
	case '{':
		return r.readMapping(from, s)
	case '[':
		if _, err := s.token(); err != nil {
			return err
		}
		return eachItem(s, func(i item) error {
			from.at = i.at
			return r.readObject(from, i.text)
		})
	}
	text, _, err := s.value()
	if err != nil || string(text) == "null" {
		return err
	}
	return r.readObject(from, text)
}

// eachItem visits the items of an array whose opening bracket has been read.
func eachItem(s *jsonStream, visit func(item) error) error {
	for s.more() {
		text, at, err := s.value()
		if err != nil {
			return err
		}
		if err := visit(item{at, text}); err != nil {
			return err
		}
	}
	_, err := s.token()
	return err
}

// mapping is an object or a list, as far as it has been read. kubectl writes a
// list's kind after its items, so which it is may only be known at the end.
type mapping struct {
	objectType
	keys    map[string]bool
	text    []byte // the members other than items, without the closing brace
	waiting []item // for the list's kind, as the first of them has none of its own

	hasTypedItem bool // whether an item has been read as an object already
}

func (r *reader) readMapping(from origin, s *jsonStream) error {
	if _, err := s.token(); err != nil {
		return err
	}
	m := mapping{keys: map[string]bool{}, text: []byte("{")}
	for s.more() {
		if err := r.readMember(from, s, &m); err != nil {
			return err
		}
	}
	if _, err := s.token(); err != nil {
		return err
	}
	if !m.isList() {
		if from.mayBeOther && !m.looksLikeObject() {
			return r.skipOther(from)
		}
		return r.readSingle(from, m.objectType, append(m.text, '}'))
	}
	if !m.keys["items"] {
		r.warnings.Add("no items", from.at.String()+`: the list has no "items" field`)
	}
	for _, i := range m.waiting {
		if err := r.readObject(m.originOf(i, from), i.text); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readMember(from origin, s *jsonStream, m *mapping) error {
	token, err := s.token()
	if err != nil {
		return err
	}
	key := token.String() // the decoder allows only a string here
	if m.keys[key] {
		return repeatedAtTop(s.place(), key)
	}
	m.keys[key] = true
	if key == "items" && (m.kind == "" || m.isList()) {
		return r.readItems(from, s, m)
	}
	value, _, err := s.value()
	if err != nil {
		return err
	}
	m.note(key, value)
	if len(m.text) > 1 {
		m.text = append(m.text, ',')
	}
	quoted, _ := json.Marshal(key) // text always encodes
	m.text = append(append(append(m.text, quoted...), ':'), value...)
	if len(m.text) > MaxObjectBytes {
		return from.at.Errorf("%w", errObjectTooLarge)
	}
	return nil
}

// repeatedAtTop is the error for files joined without a separator, where taking the
// last value of each key would lose every object but one.
func repeatedAtTop(at inventory.Place, key string) error {
	return at.Errorf("%q appears twice; is a --- line missing between two objects?", key)
}

func (r *reader) readItems(from origin, s *jsonStream, m *mapping) error {
	token, err := s.token()
	if err != nil || token.Kind() == jsontext.KindNull {
		return err
	}
	if token.Kind() != jsontext.KindBeginArray {
		return s.place().Errorf("items: want a list")
	}
	return eachItem(s, func(i item) error {
		if m.kind == "" && (len(m.waiting) > 0 || typeOf(i.text).kind == "") {
			m.waiting = append(m.waiting, item{i.at, bytes.Clone(i.text)})
			return nil
		}
		m.hasTypedItem = true
		return r.readObject(m.originOf(i, from), i.text)
	})
}

func (m *mapping) isList() bool {
	itemKind, hasSuffix := strings.CutSuffix(m.kind, "List")
	_, known := inventory.KindNamed(itemKind)
	return hasSuffix && (known || itemKind == "" || m.keys["items"])
}

// originOf returns the origin of an item of m, whose own origin is list.
func (m *mapping) originOf(i item, list origin) origin {
	from := origin{at: i.at, depth: list.depth}
	if itemKind := strings.TrimSuffix(m.kind, "List"); itemKind != "" {
		from.implied = objectType{apiVersion: m.apiVersion, kind: itemKind}
	}
	return from
}

package manifest

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// Fragment is a part of a YAML or JSON file that has manifests among other things.
type Fragment struct{ v *value }

// ParseFragments returns the documents of UTF-8 text, read within this package's limits.
func ParseFragments(file string, text []byte) ([]Fragment, error) {
	documents, err := new(parser).parse(file, text)
	return fragments(documents), err
}

func fragments(values []*value) []Fragment {
	all := make([]Fragment, len(values))
	for i, v := range values {
		all[i] = Fragment{v}
	}
	return all
}

// Line returns the line of the fragment, or of its key.
func (f Fragment) Line() int { return f.v.line }

// Key returns the key of a mapping's member.
func (f Fragment) Key() string { return f.v.key }

// Plain returns a fresh copy, in the form that encoding/json marshals.
func (f Fragment) Plain() any { return f.v.plain() }

// Text returns a scalar as text. It is false for anything else.
func (f Fragment) Text() (string, bool) {
	return f.v.text, f.v.shape != nullShape && f.v.shape < listShape
}

// Items returns a list's items. It is false for anything else.
func (f Fragment) Items() ([]Fragment, bool) { return fragments(f.v.children), f.v.shape == listShape }

// Members returns a mapping's members in the order written. It is false for anything else.
func (f Fragment) Members() ([]Fragment, bool) {
	return fragments(f.v.children), f.v.shape == mappingShape
}

// String describes the fragment for an error message.
func (f Fragment) String() string { return f.v.String() }

// Inline is a manifest that was written within another file.
type Inline struct {
	File   string
	Line   int
	Object map[string]any
}

// LoadWith is like Load, with more objects after those of the files, and no standard input.
func LoadWith(paths []string, objects []Inline) (*Result, error) {
	r := newReader(nil)
	result, err := r.readWith(paths, objects)
	if err != nil {
		return nil, errors.New(textfile.Printable(err.Error()))
	}
	return result, nil
}

func (r *reader) readWith(paths []string, objects []Inline) (*Result, error) {
	for _, path := range paths {
		if path == Stdin {
			path = "./" + path
		}
		if err := r.readPath(path); err != nil {
			return nil, err
		}
	}
	for _, object := range objects {
		if err := r.readInline(object); err != nil {
			return nil, err
		}
	}
	return r.result()
}

func (r *reader) readInline(object Inline) error {
	text, err := json.Marshal(object.Object)
	if err != nil {
		return fmt.Errorf("%s:%d: %w", object.File, object.Line, err)
	}
	documents, err := r.parser.parseJSON(object.File, text)
	if err != nil {
		return err
	}
	documents[0].moveTo(object.Line)
	return r.readObject(place{file: object.File, document: 1}, documents[0], typeHint{})
}

func (v *value) moveTo(line int) {
	v.line = line
	for _, child := range v.children {
		child.moveTo(line)
	}
}

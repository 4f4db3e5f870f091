package policytest

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/manifest"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

const keySuffix = "_cluster_test"

func isCaseFile(name string) bool {
	extension := path.Ext(name)
	return evaluator.IsPolicyFile("a"+extension) && extension != ".rego" && strings.HasSuffix(name, "_test.cluster"+extension)
}

// Case is a cluster, and where its pods are expected to go.
type Case struct {
	Name string // <key>/<name>

	at             place
	objects        []manifest.Inline
	files          []string
	now            time.Time // zero for the present
	settings, data any
	moves          bool
	expect         []expectation
}

// place is a line of a file of cases.
type place struct {
	file string
	line int
}

func (p place) of(f fragment) place { return place{p.file, f.Line()} }

func (p place) String() string { return fmt.Sprintf("%s:%d:1", p.file, p.line) }

func (p place) errorf(format string, args ...any) error {
	err := &evaluator.FileError{Message: fmt.Sprintf(format, args...)}
	err.Pos.File, err.Pos.Line = p.file, p.line
	return err
}

func parseCases(file string, data []byte) (cases []Case, err error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, place{file: file}.errorf("%v", err)
	}
	documents, err := parseFragments(file, text)
	if err != nil {
		return nil, err
	}
	const form = "expected <name>" + keySuffix + ", holding a list of cases"
	var errs []error
	for _, document := range documents {
		members, ok := document.Members()
		if !ok {
			return nil, place{file, document.Line()}.errorf(form)
		}
		for _, member := range members {
			items, ok := member.Items()
			if !ok || len(items) == 0 || !strings.HasSuffix(member.Key(), keySuffix) {
				return nil, place{file, member.Line()}.errorf(form)
			}
			for _, item := range items {
				c := Case{at: place{file, item.Line()}}
				errs = append(errs, c.parse(item))
				c.Name = member.Key() + "/" + c.Name
				cases = append(cases, c)
			}
		}
	}
	if len(cases) == 0 {
		return nil, place{file, 1}.errorf(form)
	}
	return cases, errors.Join(errs...)
}

// fields returns a mapping's members, and refuses a key that is unknown or repeated.
func (p place) fields(f fragment, known ...string) ([]fragment, error) {
	members, ok := f.Members()
	if !ok {
		return nil, p.of(f).errorf("expected a mapping, found %s", f)
	}
	seen := map[string]bool{}
	for _, member := range members {
		if known != nil && !slices.Contains(known, member.Key()) {
			return nil, p.of(member).errorf("unknown key %.60q; use %s", member.Key(), strings.Join(known, ", "))
		}
		if seen[member.Key()] {
			return nil, p.of(member).errorf("%.60q appears twice", member.Key())
		}
		seen[member.Key()] = true
	}
	return members, nil
}

func (p place) text(f fragment) (string, error) {
	text, ok := f.Text()
	if !ok {
		return "", p.of(f).errorf("expected text, found %s", f)
	}
	return text, nil
}

// texts takes one text or a list of them. The result is not nil.
func (p place) texts(f fragment) (texts []string, err error) {
	items, ok := f.Items()
	if !ok {
		items = []fragment{f}
	}
	texts = make([]string, len(items))
	for i, item := range items {
		if texts[i], err = p.text(item); err != nil {
			return nil, err
		}
	}
	return texts, nil
}

func (p place) each(list fragment, parse func(fragment) error) error {
	items, ok := list.Items()
	if !ok {
		return p.of(list).errorf("%s needs a list, found %s", list.Key(), list)
	}
	var errs []error
	for _, item := range items {
		errs = append(errs, parse(item))
	}
	return errors.Join(errs...)
}

func (c *Case) parse(item fragment) error {
	fields, err := c.at.fields(item, "name", "objects", "files", "now", "settings", "data", "moves", "expect")
	if err != nil {
		return err
	}
	for _, field := range fields {
		if err := c.parseField(field); err != nil {
			return err
		}
	}
	switch {
	case c.Name == "":
		return c.at.errorf("the case needs a name")
	case len(c.objects)+len(c.files) == 0:
		return c.at.errorf("the case has no cluster; add objects or files")
	case len(c.expect) == 0:
		return c.at.errorf("the case expects nothing; add expect")
	}
	return nil
}

func (c *Case) parseField(field fragment) (err error) {
	switch field.Key() {
	case "name":
		c.Name, err = c.at.text(field)
	case "objects":
		err = c.at.each(field, c.addObject)
	case "expect":
		err = c.at.each(field, c.addExpectation)
	case "files":
		c.files, err = c.at.texts(field)
		for i, name := range c.files {
			if !filepath.IsAbs(name) {
				c.files[i] = filepath.Join(filepath.Dir(c.at.file), name)
			}
		}
	case "now":
		text, _ := field.Text()
		if c.now, err = time.Parse(time.RFC3339, text); err != nil {
			return c.at.of(field).errorf("now is %s; write a time such as 2030-01-31T22:00:00Z", field)
		}
	case "moves":
		var ok bool
		if c.moves, ok = field.Plain().(bool); !ok {
			return c.at.of(field).errorf("moves is %s; write true or false", field)
		}
	case "settings":
		_, err = c.at.fields(field)
		c.settings = field.Plain()
	case "data":
		_, err = c.at.fields(field)
		c.data = field.Plain()
	}
	return err
}

func (c *Case) addObject(item fragment) error {
	if _, err := c.at.fields(item); err != nil {
		return err
	}
	object, _ := item.Plain().(map[string]any)
	fillIn(object)
	c.objects = append(c.objects, manifest.Inline{File: c.at.file, Line: item.Line(), Object: object})
	return nil
}

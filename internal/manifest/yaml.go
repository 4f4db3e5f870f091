package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// section is the text of one YAML document.
type section struct {
	text []byte
	line int // of the text's first line in the file
}

// sections cuts text at document markers, as kubectl does, and drops the parts
// that hold only comments or directives. Parsing each alone keeps the parser's
// look-ahead from blaming an error on the document before it.
func sections(text []byte) []section {
	var all []section
	start, startLine, hasContent := 0, 1, false
	offset, number := 0, 0
	for line := range bytes.Lines(text) {
		number++
		content := line
		if isMarker(line) {
			if hasContent {
				all = append(all, section{text[start:offset], startLine})
			}
			start, startLine, hasContent = offset, number, false
			if content = line[3:]; line[0] == '.' {
				start += 3
			}
		}
		content = bytes.TrimSpace(content)
		hasContent = hasContent || (len(content) > 0 && content[0] != '#' && line[0] != '%')
		offset += len(line)
	}
	if hasContent {
		all = append(all, section{text[start:], startLine})
	}
	return all
}

func isMarker(line []byte) bool {
	return (bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))) &&
		(len(line) == 3 || line[3] == '\n' || line[3] == ' ' || line[3] == '\t')
}

func (p *parser) parseYAML(file string, text []byte) ([]*value, error) {
	var documents []*value
	for _, s := range sections(text) {
		at := place{file: file, document: len(documents) + 1, line: s.line}
		if len(s.text) > MaxYAMLBytes {
			return nil, at.errorf("larger than the limit of %d MiB for one YAML document; use JSON (kubectl get -o json)", MaxYAMLBytes>>20)
		}
		root, err := parseNode(s.text)
		if err != nil {
			line, cause := locateSyntaxError(s.text, err)
			return nil, at.onLine(s.line+line-1).errorf("invalid YAML: %s", cause)
		}
		converter := yamlConverter{parser: p, start: at}
		for _, node := range root.Content {
			document, err := converter.convert(node, 0)
			if err != nil {
				return nil, err
			}
			if document.shape != nullShape {
				documents = append(documents, document)
			}
		}
	}
	return documents, nil
}

// parseNode parses one document. Unlike yaml.Unmarshal, it does not ignore
// what follows the first value.
func parseNode(text []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var root, extra yaml.Node
	err := decoder.Decode(&root)
	if err == nil {
		if err = decoder.Decode(&extra); err == nil {
			err = errors.New("a second document starts without a --- line")
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return &root, nil
}

var yamlErrorPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// locateSyntaxError returns the line at fault. The library often names the
// start of the enclosing block or no line at all, so in a document of ordinary
// size this finds the fewest lines that give the same error.
func locateSyntaxError(text []byte, err error) (line int, cause string) {
	const searchLimit = 1 << 20
	line, cause = 1, err.Error()
	if match := yamlErrorPrefix.FindStringSubmatch(cause); match != nil {
		cause = cause[len(match[0]):]
		if reported, err := strconv.Atoi(match[1]); err == nil {
			line = reported
		}
	}
	if len(text) > searchLimit {
		return line, cause
	}
	ends := []int{0}
	for l := range bytes.Lines(text) {
		ends = append(ends, ends[len(ends)-1]+len(l))
	}
	line = sort.Search(len(ends), func(n int) bool {
		_, prefixErr := parseNode(text[:ends[n]])
		return prefixErr != nil && prefixErr.Error() == err.Error()
	})
	if line == len(ends) {
		return line - 1, cause
	}
	// Quoting the line shows up tabs and no-break spaces.
	return line, fmt.Sprintf("%s, in %.80q", cause, bytes.TrimSuffix(text[ends[line-1]:ends[line]], []byte("\n")))
}

// yamlConverter turns one document's nodes into values, resolving aliases and
// merge keys.
type yamlConverter struct {
	*parser
	start   place
	aliases []*yaml.Node // being expanded, outermost first
}

func (c *yamlConverter) placeOf(node *yaml.Node) place {
	return c.start.onLine(c.start.line + node.Line - 1)
}

func (c *yamlConverter) convert(node *yaml.Node, depth int) (*value, error) {
	if err := c.charge(node, depth); err != nil {
		return nil, err
	}
	v := &value{line: c.placeOf(node).line}
	switch node.Kind {
	case yaml.AliasNode:
		return c.expand(node, depth)
	case yaml.MappingNode:
		v.shape = mappingShape
		return v, c.addMembers(v, node, depth+1)
	case yaml.SequenceNode:
		v.shape = listShape
		for _, item := range node.Content {
			child, err := c.convert(item, depth+1)
			if err != nil {
				return nil, err
			}
			v.children = append(v.children, child)
		}
	default:
		if err := setScalar(v, node); err != nil {
			return nil, c.placeOf(node).errorf("%w", err)
		}
	}
	return v, nil
}

func (c *yamlConverter) charge(node *yaml.Node, depth int) error {
	if err := c.count(depth); err != nil {
		return c.placeOf(node).errorf("%w", err)
	}
	if len(c.aliases) == 0 {
		return nil
	}
	const bytesPerValue = 64 // a long text costs as much as many short values
	if c.aliasValues += 1 + len(node.Value)/bytesPerValue; c.aliasValues > MaxAliasValues {
		return c.placeOf(c.aliases[0]).errorf("aliases expand to more than the limit of %d values", MaxAliasValues)
	}
	return nil
}

func (c *yamlConverter) expand(alias *yaml.Node, depth int) (*value, error) {
	if slices.Contains(c.aliases, alias) {
		return nil, c.placeOf(alias).errorf("anchor %q contains itself", alias.Value)
	}
	c.aliases = append(c.aliases, alias)
	v, err := c.convert(alias.Alias, depth)
	c.aliases = c.aliases[:len(c.aliases)-1]
	return v, err
}

func (c *yamlConverter) addMembers(mapping *value, node *yaml.Node, depth int) error {
	var merged []*value
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			return c.placeOf(key).errorf("a key must be text; if this is a template, render it first")
		}
		child, err := c.convert(pair[1], depth)
		switch {
		case err != nil:
			return err
		case key.ShortTag() != "!!merge":
			child.key, child.line = key.Value, c.placeOf(pair[0]).line
			mapping.children = append(mapping.children, child)
		case child.shape == listShape:
			merged = append(merged, child.children...)
		default:
			merged = append(merged, child)
		}
	}
	return c.merge(mapping, merged)
}

// merge adds the members that mapping lacks. Earlier sources win.
func (c *yamlConverter) merge(mapping *value, sources []*value) error {
	if len(sources) == 0 {
		return nil
	}
	present := map[string]bool{}
	for _, child := range mapping.children {
		present[child.key] = true
	}
	for _, source := range sources {
		if source.shape != mappingShape {
			return c.start.onLine(source.line).errorf("<< needs a mapping, found %s", source)
		}
		for _, child := range source.children {
			if !present[child.key] {
				present[child.key] = true
				mapping.children = append(mapping.children, child)
			}
		}
	}
	return nil
}

func setScalar(v *value, node *yaml.Node) error {
	switch node.ShortTag() {
	case "!!null":
		v.shape = nullShape
	case "!!bool":
		v.shape, v.text = boolShape, strings.ToLower(node.Value)
	case "!!float":
		v.shape, v.text = numberShape, strings.ReplaceAll(node.Value, "_", "")
	case "!!int":
		var number any // the library knows the notations, such as 0644 and 1_000
		if err := node.Decode(&number); err != nil {
			return err
		}
		v.shape, v.text = numberShape, fmt.Sprint(number)
	default:
		v.shape, v.text, v.unquoted = stringShape, node.Value, node.Style == 0
	}
	return nil
}

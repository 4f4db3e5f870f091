package yamltree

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

func parse(text []byte) (roots []*yaml.Node, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("unreadable YAML: %v", cause)
		}
	}()
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content...)
	}
}

var errorPrefix = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)

// maxBisected is the largest text that is parsed again to place an error.
const maxBisected = 1 << 20

// locate finds the line at fault. The parser often names the start of the enclosing block, or no
// line at all, so in a text of ordinary size this looks for the fewest lines that give the same error.
func locate(text []byte, cause error) *Error {
	prefix := errorPrefix.FindStringSubmatch(cause.Error())
	reported, _ := strconv.Atoi(prefix[1])
	fault := &Error{Line: max(reported, 1), Column: 1, Message: cause.Error()[len(prefix[0]):], Syntax: true}
	if len(text) > maxBisected {
		return fault
	}
	lines := slices.Collect(bytes.Lines(text))
	i := sort.Search(len(lines)-1, func(i int) bool {
		_, err := parse(bytes.Join(lines[:i+1], nil))
		return err != nil && err.Error() == cause.Error()
	})
	fault.Line, fault.Text = i+1, strings.TrimSuffix(string(lines[i]), "\n")
	fault.Column += len(fault.Text) - len(strings.TrimLeft(fault.Text, " "))
	return fault
}

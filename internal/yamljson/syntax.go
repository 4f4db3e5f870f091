package yamljson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// parse parses one document. Unlike yaml.Unmarshal, it does not ignore what follows the first value.
func parse(document []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(document))
	var root, extra yaml.Node
	err := decoder.Decode(&root)
	if err == nil {
		err = decoder.Decode(&extra)
	}
	switch {
	case err == nil:
		return nil, errors.New("a second document starts without a --- line")
	case errors.Is(err, io.EOF):
		return &root, nil
	}
	return nil, err
}

var errorPrefix = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)

// syntaxError finds the line at fault. The library often names the start of the enclosing block, or no
// line at all, so in a document of ordinary size this looks for the fewest lines that give the same error.
func syntaxError(document []byte, err error) *Error {
	const searchLimit = 1 << 20
	prefix := errorPrefix.FindStringSubmatch(err.Error())
	message := "invalid YAML: " + err.Error()[len(prefix[0]):]
	if len(document) > searchLimit {
		reported, _ := strconv.Atoi(prefix[1])
		return &Error{Line: max(reported, 1), Message: message}
	}
	lines := slices.Collect(bytes.Lines(document))
	i := sort.Search(len(lines)-1, func(i int) bool {
		_, earlierErr := parse(bytes.Join(lines[:i+1], nil))
		return earlierErr != nil && earlierErr.Error() == err.Error()
	})
	// Quoting the line shows up tabs and no-break spaces.
	return &Error{Line: i + 1, Message: fmt.Sprintf("%s, in %.80q", message, bytes.TrimSuffix(lines[i], []byte("\n")))}
}

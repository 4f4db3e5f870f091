package yamljson

import (
	"encoding/json"
	"fmt"
)

// Describe names, for an error message, a value that was decoded from JSON with UseNumber.
func Describe(value any) string {
	switch v := value.(type) {
	case nil:
		return "nothing"
	case bool:
		return fmt.Sprint("the boolean ", v)
	case json.Number:
		return fmt.Sprintf("the number %.60s", v)
	case string:
		return fmt.Sprintf("the text %.60q", v)
	case []any:
		return "a list"
	default:
		return "a mapping"
	}
}

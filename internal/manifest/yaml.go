package manifest

import (
	"errors"
	"io"

	"github.com/policyscheduler/policy-scheduler/internal/yamljson"
)

// readYAMLDocuments reads text, which starts at from, to its end.
func (r *reader) readYAMLDocuments(from *origin, text io.Reader) error {
	linesBefore := from.at.Line - 1
	for document, err := range yamljson.Split(text, MaxYAMLBytes) {
		from.at.Document++
		from.at.Line = linesBefore + document.Line
		if errors.Is(err, yamljson.ErrTooLarge) {
			return from.at.Errorf("larger than the limit of %d MiB for one YAML document; use JSON (kubectl get -o json)",
				MaxYAMLBytes>>20)
		}
		if err != nil {
			return fileError(from.at.File, err)
		}
		asJSON, fault := r.yaml.Convert(document.Text)
		if fault != nil {
			return from.at.OnLine(from.at.Line+fault.Line-1).Errorf("%s", fault.Message)
		}
		if err := r.readDocument(*from, asJSON); err != nil {
			return err
		}
	}
	return nil
}

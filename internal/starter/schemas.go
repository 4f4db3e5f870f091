package starter

import (
	"bytes"
	_ "embed"
	"encoding/json"

	"go.yaml.in/yaml/v3"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// schemaSuffix is not .json, so neither the scheduler nor OPA loads a schema as data.
const schemaSuffix = ".jsonschema"

// SchemaFile holds the schema of the input.
const SchemaFile = "input" + schemaSuffix

//go:embed schemas.yaml
var schemaSource []byte

// schemas returns, by file name, the JSON Schemas of the input and of each kind of YAML file.
func schemas() (map[string][]byte, error) {
	fields, err := inputFields()
	if err != nil {
		return nil, err
	}
	var documents map[string]any
	if err := yaml.Unmarshal(bytes.Replace(schemaSource, []byte("INPUT_FIELDS"), fields, 1), &documents); err != nil {
		return nil, err
	}
	delete(documents, "parts")
	files := map[string][]byte{SchemaFile: evaluator.InputSchema()}
	for name, document := range documents {
		text, err := json.MarshalIndent(document, "", "  ")
		if err != nil {
			return nil, err
		}
		files[name+schemaSuffix] = append(text, '\n')
	}
	return files, nil
}

// inputFields describes what a table case may put under input. It leaves the types out,
// since a case may write a quantity as a number where a rule sees text.
func inputFields() ([]byte, error) {
	var input struct {
		Properties map[string]struct {
			Description string `json:"description"`
		} `json:"properties"`
	}
	if err := json.Unmarshal(evaluator.InputSchema(), &input); err != nil {
		return nil, err
	}
	delete(input.Properties, "params") // they go beside input
	return json.Marshal(input.Properties)
}

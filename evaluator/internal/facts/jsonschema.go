package facts

import "encoding/json"

type jsonSchema struct {
	Schema      string                 `json:"$schema,omitempty"`
	Ref         string                 `json:"$ref,omitempty"`
	Description string                 `json:"description,omitempty"`
	Type        string                 `json:"type,omitempty"`
	Properties  map[string]*jsonSchema `json:"properties,omitempty"`
	Additional  *jsonSchema            `json:"additionalProperties,omitempty"`
	Items       *jsonSchema            `json:"items,omitempty"`
	Definitions map[string]*jsonSchema `json:"definitions,omitempty"`
}

// JSONSchema describes the input for OPA's type checker and for editors.
func JSONSchema() []byte {
	definitions := map[string]*jsonSchema{}
	root := objectSchema(Schema, definitions)
	root.Schema = "http://json-schema.org/draft-07/schema#"
	root.Definitions = definitions
	text, err := json.MarshalIndent(root, "", " ")
	if err != nil {
		panic(err) // only strings and maps
	}
	return append(text, '\n')
}

func schemaOf(t *Type, definitions map[string]*jsonSchema) *jsonSchema {
	switch t.Kind {
	case Any:
		return &jsonSchema{}
	case List:
		return &jsonSchema{Type: "array", Items: schemaOf(t.Elem, definitions)}
	case Map:
		return &jsonSchema{Type: "object", Additional: schemaOf(t.Elem, definitions)}
	case Object:
		if _, seen := definitions[t.Name]; !seen {
			definitions[t.Name] = nil
			definitions[t.Name] = objectSchema(t, definitions)
		}
		return &jsonSchema{Ref: "#/definitions/" + t.Name}
	}
	return &jsonSchema{Type: t.Kind.String()}
}

func objectSchema(t *Type, definitions map[string]*jsonSchema) *jsonSchema {
	s := &jsonSchema{Type: "object", Properties: map[string]*jsonSchema{}}
	for _, f := range t.Fields {
		s.Properties[f.Name] = schemaOf(f.Type, definitions)
		s.Properties[f.Name].Description = f.Doc
	}
	return s
}

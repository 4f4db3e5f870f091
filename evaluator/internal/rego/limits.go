package rego

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// Limits on one call of a built-in, which no deadline can interrupt.
const (
	// MaxValueBytes bounds what a built-in builds and what a rule returns. A
	// string counts its bytes, and every value elementBytes more.
	MaxValueBytes = 8 << 20
	// MaxElements bounds the length of a list that a built-in builds.
	MaxElements = MaxValueBytes / elementBytes
	// MaxDigits bounds the digits of a number plus the size of its exponent.
	MaxDigits = 1000
	// MaxPatternBytes bounds a regular expression or a glob.
	MaxPatternBytes = 4 << 10
	// MaxMatchSteps bounds the length of a pattern times that of its text.
	MaxMatchSteps = 1 << 22
	// MaxAliasedYAMLBytes bounds text with aliases that a rule parses as YAML.
	MaxAliasedYAMLBytes = 1 << 10

	elementBytes    = 32
	maxMessageBytes = 1000
)

var (
	errTooLarge = fmt.Errorf("the value would be larger than %d MiB or %d elements", MaxValueBytes>>20, MaxElements)
	errTooLong  = fmt.Errorf("a number would have more than %d digits", MaxDigits)
	errTooSlow  = fmt.Errorf("the pattern is longer than %d bytes, or too long for this much text", MaxPatternBytes)
)

// limit guards a built-in. Operands of the wrong type pass, for OPA to report.
type limit struct {
	before func(args []*ast.Term) error
	// after serves built-ins whose result is cheap to make and costly to use.
	after func(result *ast.Term) error
}

var limits = map[string]limit{
	"mul":               {after: shortNumbers},
	"div":               {after: shortNumbers},
	"product":           {before: limitProduct},
	"bits.lsh":          {before: limitShift, after: shortNumbers},
	"to_number":         {before: limitNumeral, after: shortNumbers},
	"units.parse":       {before: limitNumeral, after: shortNumbers},
	"units.parse_bytes": {before: limitNumeral, after: shortNumbers},
	"json.unmarshal":    {before: grows(elementBytes / 2), after: shortNumbers},
	"yaml.unmarshal":    {before: limitYAML, after: shortNumbers},
	"yaml.is_valid":     {before: limitYAML},

	"json.patch":                {before: limitPatch},
	"net.cidr_merge":            {before: grows(4)},
	"net.cidr_contains_matches": {before: limitPairs},
	"urlquery.decode_object":    {before: grows(elementBytes)},
	"yaml.marshal":              {before: grows(elementBytes / 2)},

	"numbers.range":      {before: limitRange},
	"numbers.range_step": {before: limitRange},
	"array.concat":       {before: limitArrayConcat},
	"array.flatten":      {before: grows(1)},
	"union":              {before: grows(1)},
	"object.subset":      {before: grows(1)},
	"object.union":       {before: grows(1)},
	"object.union_n":     {before: grows(1)},
	"json.filter":        {before: grows(1)},
	"json.remove":        {before: grows(1)},

	"sprintf":                  {before: limitSprintf},
	"concat":                   {before: limitConcat},
	"replace":                  {before: limitReplace},
	"strings.replace_n":        {before: limitReplaceN},
	"split":                    {before: limitSplit},
	"strings.split_n":          {before: limitSplit},
	"indexof_n":                {before: grows(elementBytes)},
	"internal.template_string": {before: grows(1)},
	"internal.print":           {before: grows(1)},
	"json.marshal":             {before: grows(1)},
	"time.format":              {before: grows(4)},
	"base64.encode":            {before: grows(2)},
	"base64url.encode":         {before: grows(2)},
	"base64url.encode_no_pad":  {before: grows(2)},
	"hex.encode":               {before: grows(2)},
	"glob.quote_meta":          {before: grows(2)},
	"urlquery.encode":          {before: grows(3)},

	"glob.match":                       {before: matches(0, 2)},
	"regex.is_valid":                   {before: matches(0, 0)},
	"regex.match":                      {before: matches(0, 1)},
	"regex.template_match":             {before: matches(0, 1)},
	"regex.split":                      {before: limitFind},
	"regex.find_n":                     {before: limitFind},
	"regex.find_all_string_submatch_n": {before: limitFind},
	"regex.replace":                    {before: limitRegexReplace},
}

func (l limit) around(name string) topdown.BuiltinFunc {
	stock, arity := topdown.GetBuiltin(name), ast.BuiltinMap[name].Decl.Arity()
	return func(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
		if l.before != nil {
			if err := l.before(operands[:arity]); err != nil {
				return halt(call, name+": "+err.Error())
			}
		}
		if l.after == nil {
			return stock(call, operands, yield)
		}
		return stock(call, operands, func(result *ast.Term) error {
			if err := l.after(result); err != nil {
				return halt(call, name+": "+err.Error())
			}
			return yield(result)
		})
	}
}

// sizeOf measures a value with shared parts counted each time. It stops soon after passing most.
func sizeOf(value ast.Value, most int) int {
	size := elementBytes
	add := func(term *ast.Term) bool {
		size += sizeOf(term.Value, most-size)
		return size > most
	}
	switch v := value.(type) {
	case ast.String:
		size += len(v)
	case ast.Number:
		size += len(v)
	case *ast.Array:
		_ = size > most || v.Until(add)
	case ast.Set:
		_ = size > most || v.Until(add)
	case ast.Object:
		_ = size > most || v.Until(func(key, member *ast.Term) bool { return add(key) || add(member) })
	}
	return size
}

func size(term *ast.Term) int { return sizeOf(term.Value, MaxValueBytes) }

func text(term *ast.Term) string {
	s, _ := term.Value.(ast.String)
	return string(s)
}

func length(term *ast.Term) int {
	if collection, ok := term.Value.(interface{ Len() int }); ok {
		return collection.Len()
	}
	return 0
}

func fits(bytes int) error {
	if bytes > MaxValueBytes {
		return errTooLarge
	}
	return nil
}

// grows limits a built-in whose result is up to factor times its operands.
func grows(factor int) func([]*ast.Term) error {
	return func(args []*ast.Term) error {
		total := 0
		for _, arg := range args {
			total += size(arg)
		}
		return fits(total * factor)
	}
}

func limitArrayConcat(args []*ast.Term) error {
	return fits((length(args[0]) + length(args[1])) * elementBytes)
}

func limitPairs(args []*ast.Term) error {
	return fits(length(args[0]) * length(args[1]) * 3 * elementBytes)
}

// limitPatch assumes that each copy doubles the document.
func limitPatch(args []*ast.Term) error {
	total := size(args[0]) + size(args[1])
	for _, operation := range partsOf(args[1]) {
		if op := operation.Get(ast.InternedTerm("op")); op != nil && text(op) == "copy" && total <= MaxValueBytes {
			total *= 2
		}
	}
	return fits(total)
}

var yamlAnchor, yamlAlias = regexp.MustCompile(`&[\w-]`), regexp.MustCompile(`\*[\w-]`)

func limitYAML(args []*ast.Term) error {
	if s := text(args[0]); len(s) > MaxAliasedYAMLBytes && yamlAnchor.MatchString(s) && yamlAlias.MatchString(s) {
		return fmt.Errorf("text with aliases may have at most %d bytes", MaxAliasedYAMLBytes)
	}
	return grows(elementBytes / 2)(args)
}

var verb = regexp.MustCompile(`%[-+# 0-9.*\[\]]*`)

func limitSprintf(args []*ast.Term) error {
	format, values := text(args[0]), size(args[1])
	total := len(format) + values
	if err := fits(total); err != nil || !strings.ContainsAny(format, "123456789*") {
		return err
	}
	if err := fits(strings.Count(format, "%") * elementBytes); err != nil {
		return err
	}
	for _, flags := range verb.FindAllString(format, -1) {
		if strings.Contains(flags, "*") {
			return errors.New("a width must be written in the format, not passed with *")
		}
		if strings.Contains(flags, "[") { // it can repeat a value
			total += values
		}
		for field := range strings.FieldsFuncSeq(flags, func(r rune) bool { return r < '0' || r > '9' }) {
			width, _ := strconv.ParseInt(field, 10, 32) // saturates
			total += int(width)
		}
	}
	return fits(total)
}

func limitConcat(args []*ast.Term) error {
	return fits(len(text(args[0]))*length(args[1]) + size(args[1]))
}

func limitReplace(args []*ast.Term) error {
	s := text(args[0])
	return fits(len(s) + strings.Count(s, text(args[1]))*len(text(args[2])))
}

func limitReplaceN(args []*ast.Term) error {
	s := text(args[1])
	total := len(s) + size(args[0])
	if pairs, ok := args[0].Value.(ast.Object); ok && pairs.Len()*len(s) <= MaxValueBytes*elementBytes {
		pairs.Foreach(func(old, replacement *ast.Term) { total += strings.Count(s, text(old)) * len(text(replacement)) })
	} else if ok {
		return errTooLarge
	}
	return fits(total)
}

func limitSplit(args []*ast.Term) error {
	return fits(strings.Count(text(args[0]), text(args[1])) * elementBytes)
}

// matches limits a built-in that tries the operand at pattern on that at subject.
func matches(pattern, subject int) func([]*ast.Term) error {
	return func(args []*ast.Term) error {
		n := len(text(args[pattern]))
		if n > MaxPatternBytes || pattern != subject && n*len(text(args[subject])) > MaxMatchSteps {
			return errTooSlow
		}
		return nil
	}
}

func limitFind(args []*ast.Term) error {
	if err := matches(0, 1)(args); err != nil {
		return err
	}
	groups := 1 + strings.Count(text(args[0]), "(")
	return fits((len(text(args[1])) + 1) * groups * elementBytes)
}

func limitRegexReplace(args []*ast.Term) error {
	if err := matches(1, 0)(args); err != nil {
		return err
	}
	return fits((len(text(args[0])) + 1) * (len(text(args[2])) + 1))
}

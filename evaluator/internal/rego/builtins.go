package rego

import (
	"cmp"
	"errors"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"
)

// unlimited lists the allowed built-ins whose work and result are in proportion
// to their operands. The other allowed ones are the keys of limits.
var unlimited = wordSet(`
	eq assign equal neq gt gte lt lte internal.member_2 internal.member_3
	plus minus rem abs ceil floor round sum count max min sort
	bits.and bits.negate bits.or bits.rsh bits.xor
	and or intersection array.reverse array.slice graph.reachable walk
	object.filter object.get object.keys object.remove
	is_array is_boolean is_null is_number is_object is_set is_string type_name
	contains endswith startswith indexof substring lower upper format_int
	trim trim_left trim_prefix trim_right trim_space trim_suffix
	strings.any_prefix_match strings.any_suffix_match strings.count strings.reverse
	base64.decode base64.is_valid base64url.decode hex.decode urlquery.decode json.is_valid
	crypto.md5 crypto.sha1 crypto.sha256 uri.is_valid uri.parse uuid.parse
	crypto.hmac.equal crypto.hmac.md5 crypto.hmac.sha1 crypto.hmac.sha256 crypto.hmac.sha512
	net.cidr_contains net.cidr_intersects net.cidr_is_valid semver.compare semver.is_valid
	time.add_date time.clock time.date time.diff time.now_ns time.weekday
	time.parse_duration_ns time.parse_ns time.parse_rfc3339_ns
	rego.metadata.chain rego.metadata.rule print trace`)

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// visitBuiltins calls visit for each term that names a built-in, in a call or a with keyword.
func visitBuiltins(c *ast.Compiler, visit func(term **ast.Term, name string, pos *ast.Location)) {
	for _, module := range sortedModules(c.Modules) {
		location := module.Package.Location
		ast.WalkExprs(module, func(expr *ast.Expr) bool {
			// A call that OPA lifts out of a template string has no place, so it takes that of the code before it.
			if expr.Location != nil {
				location = expr.Location
			}
			var terms []**ast.Term
			if call, ok := expr.Terms.([]*ast.Term); ok {
				terms = append(terms, &call[0])
			}
			for _, with := range expr.With {
				terms = append(terms, &with.Target, &with.Value)
			}
			for _, term := range terms {
				if ref, ok := (*term).Value.(ast.Ref); ok && ast.BuiltinMap[ref.String()] != nil {
					visit(term, ref.String(), cmp.Or(expr.Location, (*term).Location, location))
				}
			}
			return false
		})
	}
}

func checkBuiltins(c *ast.Compiler) error {
	var errs []error
	seen := map[string]bool{}
	visitBuiltins(c, func(_ **ast.Term, name string, location *ast.Location) {
		if _, limited := limits[name]; limited || unlimited[name] {
			return
		}
		err := posOf(location).Errorf("the built-in %s is not allowed: a rule may not use the network, randomness, the runtime or unbounded memory", name)
		if !seen[err.Error()] {
			seen[err.Error()], errs = true, append(errs, err)
		}
	})
	return errors.Join(errs...)
}

// limitedPrefix starts the name of a built-in's limited twin. OPA prefers its
// global table to a query's, and that table is not ours to change.
const limitedPrefix = "limited:"

func limitedName(name string) string { return limitedPrefix + strings.ReplaceAll(name, ".", ":") }

func limitBuiltins(c *ast.Compiler) {
	visitBuiltins(c, func(term **ast.Term, name string, _ *ast.Location) {
		if _, ok := limits[name]; ok {
			*term = ast.RefTerm(ast.VarTerm(limitedName(name))).SetLocation((*term).Location)
		}
	})
}

var privateBuiltins = sync.OnceValue(func() map[string]*topdown.Builtin {
	builtins := map[string]*topdown.Builtin{}
	add := func(name string, decl *types.Function, f topdown.BuiltinFunc) {
		builtins[name] = &topdown.Builtin{Decl: &ast.Builtin{Name: name, Decl: decl}, Func: f}
	}
	procedure := types.NewFunction(types.Args(types.A), nil)
	add(recordKey, procedure, builtinRecordKey)
	add(recordPath, procedure, builtinRecordPath)
	add(recordCase, procedure, builtinRecordCase)
	add(checkLiteral, procedure, builtinCheckLiteral)
	add(checkCollected, procedure, builtinCheckCollected)
	for name, limit := range limits {
		add(limitedName(name), ast.BuiltinMap[name].Decl, limit.around(name))
	}
	return builtins
})

// halt ends the evaluation at once; after an ordinary error OPA carries on.
func halt(call topdown.BuiltinContext, message string) error {
	return topdown.Halt{Err: &topdown.Error{Code: topdown.BuiltinErr, Message: message, Location: call.Location}}
}

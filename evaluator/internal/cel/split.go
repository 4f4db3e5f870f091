package cel

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// dependence says what a part of an expression reads. The zero value is that of constants.
type dependence uint16

const (
	onData     dependence = 1 << iota // params or data
	onPod                             // also the variable of a loop that is the same for all nodes
	onAmounts                         // a node's maps of amounts, which come as columns
	onNode                            // any other fact of a node, or a loop over its amounts that does not read the pod
	onPair                            // a pair-scope fact, or a variable that mixes the pod and the node
	onElement                         // the variable of a loop over a node's list or map; it depends on nothing else
	loops                             // it holds a comprehension
	nodeLoops                         // it holds one that reads the node, or a variable that does
	ofElements                        // a variable of cel.bind whose value is a list of elements

	byNode = onAmounts | onNode | onPair | onElement
)

// term is what is known of one part of an expression.
type term struct {
	reads dependence
	// free holds the variables that it takes from enclosing comprehensions, with what each depends on.
	free map[string]dependence
}

// split says which parts of an expression are computed less often than for each pod and node.
type split struct {
	reads dependence // of the whole
	// constants holds the costly parts that read only params and data. Each is computed once.
	constants map[int64]bool
	// dataNames holds the names that stand for params or data, or for a variable that reads nothing else.
	dataNames map[int64]bool
	// podPaths holds the selections of the pod's fields within loops. A pass reads each once.
	podPaths map[int64]bool
	// kept holds the parts that are computed for each node, and kept until that changes.
	kept map[int64]keptTerm
	// turnLoops holds the loops that run on columns turn by turn, each with its free variables.
	turnLoops map[int64][]string
	// mixed holds the parts that read both the pod and the node.
	mixed map[int64]bool
	// ofElements tells that the whole is a list whose items are elements of a node's list or map.
	ofElements bool
	// inlined holds the names of variables that mix the pod and the node, and that no column can hold, such as a
	// filtered list of neighbors. Each is computed within the kept part around it.
	inlined map[int64]*expression
	// asColumn tells whether the whole can be computed on columns. If not, podParts holds its parts that read the pod.
	asColumn bool
	podParts []ast.Expr
}

// keptTerm describes a kept part.
type keptTerm struct {
	podParts []ast.Expr // the parts within it that read the pod. Pods that agree on those share the results
	elements []string   // its free variables that are onElement
	atOnce   bool       // the parts within it are split too, so that many of its cells can be filled on columns
	isRange  bool       // it is a list or map that a turnLoop goes over
}

type splitter struct {
	split
	checked   *ast.AST
	variables *variables
	terms     map[int64]term
}

func splitExpression(checked *ast.AST, variables *variables) split {
	s := splitter{
		split: split{
			constants: map[int64]bool{}, dataNames: map[int64]bool{}, kept: map[int64]keptTerm{},
			turnLoops: map[int64][]string{}, inlined: map[int64]*expression{}, mixed: map[int64]bool{},
			podPaths: map[int64]bool{},
		},
		checked: checked, variables: variables, terms: map[int64]term{},
	}
	s.reads = s.analyze(checked.Expr(), nil).reads
	s.ofElements = s.yieldsElements(checked.Expr())
	s.findConstants(checked.Expr())
	s.findKept(checked.Expr())
	if s.asColumn = s.servesAsColumn(checked.Expr()); !s.asColumn {
		s.split.podParts = s.podParts(checked.Expr(), nil, nil)
	}
	return s.split
}

func isAmounts(f *facts.Field) bool {
	return f.Scope == facts.NodeScope && f.Type.Kind == facts.Map && f.Type.Elem.Kind == facts.Int
}

func childrenOf(e ast.Expr) (children []ast.Expr) {
	switch e.Kind() {
	case ast.CallKind:
		return operands(e.AsCall())
	case ast.SelectKind:
		return []ast.Expr{e.AsSelect().Operand()}
	case ast.ListKind:
		return e.AsList().Elements()
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		return []ast.Expr{loop.IterRange(), loop.AccuInit(), loop.LoopCondition(), loop.LoopStep(), loop.Result()}
	}
	for _, entry := range e.AsMap().Entries() {
		children = append(children, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
	}
	return children
}

// analyze fills s.terms. scope holds the variables of the enclosing comprehensions.
func (s *splitter) analyze(e ast.Expr, scope map[string]dependence) term {
	t := term{free: map[string]dependence{}}
	add := func(child ast.Expr, scope map[string]dependence, bound ...string) dependence {
		own := s.analyze(child, scope)
		t.reads |= own.reads
		for name, reads := range own.free {
			if !slices.Contains(bound, name) {
				t.free[name] |= reads
			}
		}
		return own.all()
	}
	switch e.Kind() {
	case ast.IdentKind:
		if reads, isLocal := scope[e.AsIdent()]; isLocal {
			t.free[e.AsIdent()] = reads
			if reads == onElement {
				t.reads = onNode
			}
		} else {
			name := strings.TrimPrefix(e.AsIdent(), ".") // a leading dot passes over locals
			t.reads = s.readsOfName(name)
			s.dataNames[e.ID()] = t.reads == onData
			if i, isVariable := s.variables.index[name]; isVariable && t.reads&onPod != 0 && t.reads&onNode != 0 {
				s.inlined[e.ID()] = s.variables.list[i]
			}
		}
	case ast.ComprehensionKind:
		loop, inner := e.AsComprehension(), map[string]dependence{}
		over, initial := add(loop.IterRange(), scope), add(loop.AccuInit(), scope)
		maps.Copy(inner, scope)
		item, bound := over&^ofElements|onPod, initial&^ofElements|onPod
		if _, isMacro := formOf(e); isMacro && s.yieldsElements(loop.IterRange()) {
			item = onElement
		}
		if s.yieldsElements(loop.AccuInit()) {
			bound |= ofElements
		}
		inner[loop.IterVar()], inner[loop.IterVar2()], inner[loop.AccuVar()] = item, item, bound
		if loop.AccuVar() == accumulator {
			inner[accumulator] |= onPair
			t.reads |= loops
		}
		for _, part := range []ast.Expr{loop.LoopCondition(), loop.LoopStep(), loop.Result()} {
			add(part, inner, loop.IterVar(), loop.IterVar2(), loop.AccuVar())
		}
		if s.isAmountsMap(loop.IterRange()) && t.reads&onPod == 0 { // then it is worth keeping
			t.reads |= onNode
		}
		if t.reads&onNode != 0 && loop.AccuVar() == accumulator {
			t.reads |= nodeLoops
		}
	default:
		for _, child := range childrenOf(e) {
			add(child, scope)
		}
		if t.all()&(onAmounts|onPod|onPair) == onAmounts && s.makesText(e) { // then it is worth keeping
			t.reads |= onNode
		}
	}
	if all := t.all(); all&onPair != 0 || all&onPod != 0 && all&byNode != 0 {
		s.mixed[e.ID()] = true
	}
	if operand := e.AsSelect().Operand(); e.Kind() == ast.SelectKind && len(scope) > 0 && t.all() == onPod && len(t.free) == 0 {
		s.podPaths[e.ID()] = s.podPaths[operand.ID()] || facts.Schema.Field(operand.AsIdent()) != nil
		delete(s.podPaths, operand.ID())
	}
	s.terms[e.ID()] = t
	return t
}

// isNodeRange reports whether e, as a loop's range, follows from the node alone and is quick to compute.
func (s *splitter) isNodeRange(e ast.Expr) bool {
	t := s.terms[e.ID()]
	return t.reads&onNode != 0 && t.all()&(onPod|onPair|nodeLoops) == 0
}

// yieldsElements reports whether a loop over e meets only elements, as one over neighbors.filter(...) does.
func (s *splitter) yieldsElements(e ast.Expr) bool {
	if s.isNodeRange(e) {
		return true
	}
	if reads, isLocal := s.terms[e.ID()].free[e.AsIdent()]; isLocal {
		return reads&ofElements != 0
	}
	if i, isVariable := s.variables.index[e.AsIdent()]; isVariable {
		return s.variables.list[i].split.ofElements
	}
	form, _ := formOf(e)
	return form.item != nil && s.terms[form.item.ID()].free[form.item.AsIdent()] == onElement
}

func (s *splitter) makesText(e ast.Expr) bool {
	return e.Kind() == ast.CallKind && callsEach(e.AsCall().FunctionName()) && s.checked.GetType(e.ID()).Kind() == types.StringKind
}

func (s *splitter) isAmountsMap(e ast.Expr) bool {
	return e.Kind() == ast.IdentKind && s.terms[e.ID()].reads == onAmounts && facts.Schema.Field(e.AsIdent()) != nil
}

// all returns what the term depends on, also through its free variables.
func (t term) all() dependence {
	all := t.reads
	for _, reads := range t.free {
		all |= reads
	}
	return all
}

func (s *splitter) readsOfName(name string) dependence {
	if i, isVariable := s.variables.index[name]; isVariable {
		variable := s.variables.list[i].split
		reads := variable.reads &^ loops
		if reads&onPod != 0 && reads&byNode != 0 && (variable.asColumn || reads&onPair != 0) {
			return onPair | reads&onNode
		}
		return reads
	}
	switch field := facts.Schema.Field(name); {
	case name == dataName || name == "params":
		return onData
	case field == nil: // a type
		return 0
	case field.Scope == facts.PodScope:
		return onPod
	case isAmounts(field):
		return onAmounts
	case field.Scope == facts.NodeScope:
		return onNode
	}
	return onPair
}

func (s *splitter) findConstants(e ast.Expr) {
	t := s.terms[e.ID()]
	if t.all()&^(onData|loops) != 0 {
		for _, child := range childrenOf(e) {
			s.findConstants(child)
		}
		return
	}
	isLookUp := e.Kind() != ast.CallKind || opaqueArguments(e.AsCall().FunctionName(), 0)
	if t.reads&loops != 0 || t.reads&onData != 0 && !isLookUp {
		s.constants[e.ID()] = true
	}
}

// findKept picks the parts to keep for each node: the largest that do not read the pod, and where
// columns cannot go further, the smallest that do. A loop is kept too, since pods often agree on what it reads of them.
func (s *splitter) findKept(e ast.Expr) {
	t := s.terms[e.ID()]
	form, isLoop := formOf(e)
	switch {
	case t.all()&onNode == 0:
		return
	case t.reads&onNode != 0 && s.isWorthKeeping(e):
		over := e.AsComprehension().IterRange()
		overData := isLoop && s.terms[over.ID()].all()&byNode == 0
		kept := keptTerm{podParts: s.podParts(e, t.free, nil), elements: t.elements()}
		kept.atOnce = overData || t.reads&nodeLoops != 0 && t.all()&onPod != 0
		if s.kept[e.ID()] = kept; !kept.atOnce {
			return
		}
	}
	if !isLoop {
		for _, child := range childrenOf(e) {
			s.findKept(child)
		}
		return
	}
	s.turnLoops[e.ID()] = slices.Sorted(maps.Keys(t.free))
	if over := e.AsComprehension().IterRange(); s.isNodeRange(over) {
		s.kept[over.ID()] = keptTerm{elements: s.terms[over.ID()].elements(), isRange: true}
	} else {
		s.findKept(over)
	}
	if form.test != nil {
		s.findKept(form.test)
	}
	if form.item != nil && !s.yieldsElements(e) {
		s.findKept(form.item)
	}
}

func (s *splitter) isWorthKeeping(e ast.Expr) bool {
	t := s.terms[e.ID()]
	_, isLoop := formOf(e)
	switch {
	case !s.canKeep(e):
		return false
	case t.all()&onPod == 0:
		return true
	case t.all()&onElement != 0 && t.reads&nodeLoops != 0: // that would be a column for each pod and turn
		return false
	}
	return isLoop || !s.runsOnColumns(e)
}

func (t term) elements() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.free)), func(name string) bool { return t.free[name] != onElement })
}

// isScalar reports whether a column can hold the values of e.
func (s *splitter) isScalar(e ast.Expr) bool {
	t := s.checked.GetType(e.ID())
	if t.TypeName() == types.OptionalType.TypeName() && len(t.Parameters()) == 1 && t.Parameters()[0].Kind() != types.DynKind {
		t = t.Parameters()[0]
	}
	switch t.Kind() {
	case types.IntKind, types.DoubleKind, types.BoolKind, types.StringKind, types.DynKind:
		return true
	}
	return opaqueTypes[t.TypeName()] != unknownCell
}

func (s *splitter) isDynOfNode(e ast.Expr) bool {
	return s.terms[e.ID()].reads&onNode != 0 && s.checked.GetType(e.ID()).Kind() == types.DynKind
}

func (s *splitter) canKeep(e ast.Expr) bool {
	t := s.terms[e.ID()]
	for _, reads := range t.free {
		if reads&byNode != 0 && reads != onElement {
			return false
		}
	}
	return t.reads&onPair == 0 && s.isScalar(e)
}

// runsOnColumns reports whether e can take as columns those of its children that read the node.
func (s *splitter) runsOnColumns(e ast.Expr) bool {
	switch e.Kind() {
	case ast.CallKind:
		name := e.AsCall().FunctionName()
		each := callsEach(name) && s.isScalar(e) && !slices.ContainsFunc(childrenOf(e), s.isDynOfNode) // it may be a list
		if name == operators.In {
			item, collection := childrenOf(e)[0], childrenOf(e)[1]
			return s.isRecord(item) && s.servesAsColumn(collection) && !s.isDynOfNode(collection) // it may be a list
		}
		matches := hasComputedPattern(e.AsCall()) && s.terms[childrenOf(e)[1].ID()].all()&byNode == 0
		if !onColumns[name] && !matches && !slices.Contains(passThrough, name) && !each {
			return false
		}
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		overNode := s.terms[loop.IterRange().ID()].reads&onNode != 0 || s.isAmountsMap(loop.IterRange())
		return !overNode && s.servesAsColumn(loop.AccuInit())
	case ast.ListKind:
	default:
		return false
	}
	return !slices.ContainsFunc(childrenOf(e), func(child ast.Expr) bool { return !s.servesAsColumn(child) })
}

// isRecord reports whether e is a string, or a literal list or map of strings.
func (s *splitter) isRecord(e ast.Expr) bool {
	isOther := func(e ast.Expr) bool { return s.checked.GetType(e.ID()).Kind() != types.StringKind }
	if e.Kind() == ast.ListKind || e.Kind() == ast.MapKind {
		return !slices.ContainsFunc(childrenOf(e), isOther)
	}
	return !isOther(e)
}

// passThrough lists the functions that only choose between their arguments.
var passThrough = []string{operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.Conditional, "dyn"}

func (s *splitter) servesAsColumn(e ast.Expr) bool {
	return s.terms[e.ID()].reads&onNode == 0 || s.isScalar(e) || s.runsOnColumns(e)
}

// podParts appends the largest parts of e that depend on the pod, not on the node, and on no variables but outer.
func (s *splitter) podParts(e ast.Expr, outer map[string]dependence, parts []ast.Expr) []ast.Expr {
	t := s.terms[e.ID()]
	if s.inlined[e.ID()] != nil {
		return append(parts, e)
	}
	closed := true
	for name, reads := range t.free {
		if known, isOuter := outer[name]; !isOuter || known != reads {
			closed = false
		}
	}
	if closed && t.all()&byNode == 0 {
		if t.all()&onPod != 0 {
			parts = append(parts, e)
		}
		return parts
	}
	for i, child := range childrenOf(e) {
		const firstInLoop = 2
		if loop := e.AsComprehension(); e.Kind() == ast.ComprehensionKind && i == firstInLoop {
			outer = maps.Clone(outer)
			for _, shadowed := range []string{loop.IterVar(), loop.IterVar2(), loop.AccuVar()} {
				delete(outer, shadowed)
			}
		}
		parts = s.podParts(child, outer, parts)
	}
	return parts
}

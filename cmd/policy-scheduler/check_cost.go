package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/policytest"
	"github.com/policyscheduler/policy-scheduler/internal/report"
	"github.com/policyscheduler/policy-scheduler/internal/rulecost"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
	"github.com/policyscheduler/policy-scheduler/internal/source"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

const (
	maxGeneratedNodes = 10_000
	// notedRatio is the cost from which a rule gets a note.
	notedRatio = 4
)

// costFlags are those of check --cost. The ones that name a cluster are simulate's.
type costFlags struct {
	wanted bool
	nodes  int
	world  worldFlags
	// generated tells that the flags name no cluster.
	generated bool
	names     []string // of the flags that need --cost
}

func (f *costFlags) register(set *pflag.FlagSet) {
	f.names = []string{"nodes"}
	set.BoolVar(&f.wanted, "cost", false, "measure each rule's CPU time, and find the expression that takes it")
	set.IntVar(&f.nodes, "nodes", 1000, "with --cost, the `number` of nodes to generate")

	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.world.register(all)
	f.world.set = set
	all.Lookup("filename").Usage = "with --cost, `path` of a file or folder with the cluster to run on; repeatable"
	all.Lookup("live").Usage = "with --cost, run on the kubeconfig's cluster, and lay any -f over it"
	all.Lookup("policy-configmaps").Usage = "with --cost, lay the cluster's ConfigMaps of policies underneath"
	all.Lookup("config").Usage = "KubeSchedulerConfiguration `file`, to check the policies against its profiles"
	set.AddFlag(all.Lookup("config"))
	set.AddFlag(all.Lookup("scheduler-name"))
	shared := []string{"filename", "live", "kubeconfig", "context", "now", "policy-configmaps", "policy-namespace"}
	all.VisitAll(func(flag *pflag.Flag) {
		if slices.Contains(shared, flag.Name) || strings.HasPrefix(flag.Name, "prometheus-") {
			set.AddFlag(flag)
			f.names = append(f.names, flag.Name)
		}
	})
}

func (f *costFlags) complete() error {
	set := f.world.set
	f.generated = len(f.world.paths) == 0 && !f.world.live
	for _, name := range f.names {
		if err := needs(set, name, "cost"); err != nil {
			return err
		}
	}
	switch {
	case f.nodes < 1 || f.nodes > maxGeneratedNodes:
		return fmt.Errorf("--nodes: %d is out of range; use 1 to %d", f.nodes, maxGeneratedNodes)
	case set.Changed("nodes") && !f.generated:
		return errors.New("--nodes is for a generated cluster, and does not go with -f or --live")
	case !f.world.live:
		return cmp.Or(needs(set, "kubeconfig", "live"), needs(set, "context", "live"))
	}
	return nil
}

// costReport is the result of --cost.
type costReport struct {
	Generated bool       `json:"generated"`
	Nodes     int        `json:"nodes"`
	Rules     []ruleCost `json:"rules"`
}

type ruleCost struct {
	rulecost.Cost
	Expression *policytest.Finding `json:"expression,omitempty"`
}

// load reads the cluster that the flags name, if any, since its policies lie underneath those that are checked.
func (f *costFlags) load(ctx context.Context, own pathFlags, std streams) (*loaded, error) {
	f.world.policies.dirs, f.world.policies.builtin = own.dirs, own.builtin
	if !f.generated {
		return f.world.loadObjects(ctx, std)
	}
	return &loaded{progress: report.NewProgress(std.err), sources: source.Options{Builtin: own.builtin, Dirs: own.dirs}}, nil
}

func (f *costFlags) generate(w *loaded, policies []evaluator.PolicyInfo) error {
	now, err := f.world.clock()
	if err != nil {
		return err
	}
	w.Objects, w.Options.Now = rulecost.Generate(f.nodes, policies), func() time.Time { return now }
	w.Gaps.Any = true // it has no objects for feeds
	w.feedServers, err = feedServers(nil, f.world.policies.prometheus)
	return err
}

// readFeeds fills the suites' feeds, and warns of those that stay empty. As in simulate, the data of a --policy-dir
// can take a feed's place, though here it otherwise lies underneath.
func (f *costFlags) readFeeds(ctx context.Context, w *loaded, suites []*policytest.Suite, std streams) error {
	given, err := source.Bundles(ctx, source.Options{Dirs: f.world.policies.dirs})
	if err != nil {
		return err
	}
	for _, suite := range suites {
		if err := suite.ReplaceFeeds(given); err != nil {
			return err
		}
		if err := w.readFeeds(ctx, suite.Set, std); err != nil {
			return err
		}
		report.Warnings(std.err, simulate.MissingWarnings(w.MissingFeeds(suite.Set, suite.Policies())))
	}
	w.warnOfSkippedKinds(std)
	return nil
}

// measure runs each policy with only the shipped ones, since the filters of others could keep pods from it.
func (f *costFlags) measure(ctx context.Context, w *loaded, suites []*policytest.Suite, result *checkResult, std streams) error {
	if f.generated {
		if err := f.generate(w, result.Policies); err != nil {
			return err
		}
	}
	if err := f.readFeeds(ctx, w, suites, std); err != nil {
		return err
	}
	defer w.progress.Clear()
	trial, err := rulecost.NewTrial(ctx, w.Objects, w.evaluatorFor)
	if err != nil {
		return fmt.Errorf("--cost: %w", err)
	}
	result.Costs = &costReport{Generated: f.generated, Nodes: trial.Nodes(), Rules: []ruleCost{}}
	done := 0
	for _, suite := range suites {
		for _, policy := range suite.Policies() {
			w.progress.Step("Measuring policies", done, len(result.Policies))
			done++
			set, err := suite.Only(ctx, policy.Name)
			if err != nil {
				return failureError{err}
			}
			costs, err := trial.Measure(ctx, set, policy)
			if err != nil {
				return failureError{err}
			}
			for _, cost := range costs {
				result.addCost(suite, cost)
			}
		}
	}
	return nil
}

// evaluatorFor is a rulecost.NewEvaluator with the world's feeds and clock.
func (w *loaded) evaluatorFor(state *evaluator.Cluster, set *evaluator.PolicySet, opts evaluator.Options) *evaluator.Evaluator {
	world := w.World
	opts.Now = world.Options.Now
	world.Policies, world.Options = set, opts
	return world.NewEvaluator(state)
}

func (r *checkResult) addCost(suite *policytest.Suite, cost rulecost.Cost) {
	row := ruleCost{Cost: cost}
	if at := cost.Hotspot; at != nil {
		message := fmt.Sprintf("%s of %s costs %.1f times the shipped rules: %s",
			cost.Rule, cost.Policy, cost.Ratio, cmp.Or(at.Message, "this expression takes the most time"))
		row.Expression = new(suite.NoteAt(&evaluator.FileError{Pos: at.Pos, Message: message}))
		if cost.Ratio >= notedRatio {
			r.Notes = append(r.Notes, *row.Expression)
		}
	}
	r.Costs.Rules = append(r.Costs.Rules, row)
}

func (c *costReport) print(out io.Writer) {
	if len(c.Rules) == 0 {
		fmt.Fprintln(out, "There is no rule to measure, since the paths define no policy.")
		return
	}
	cluster := countOf(c.Nodes, "node", "nodes")
	if c.Generated {
		cluster = fmt.Sprintf("%s with %d pods each", countOf(c.Nodes, "generated node", "generated nodes"), rulecost.PodsPerNode)
	}
	fmt.Fprintf(out, "CPU time for a pod on %s, as a ratio to that of all shipped rules:\n", cluster)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "POLICY\tRULE\tRATIO\tMS\tWORST MS\tMOST TIME IN")
	var remarks []string
	for _, r := range c.Rules {
		fmt.Fprintf(table, "%s\t%s\t%s\n", textfile.Printable(r.Policy), r.Rule, r.cells())
		if r.Error != "" {
			remarks = append(remarks, fmt.Sprintf("%s of %s failed, so its figures are not those of a rule that works: %s", r.Rule, r.Policy, r.Error))
		}
	}
	_ = table.Flush() // like the lines around it, which are not checked either
	for _, task := range slices.Sorted(maps.Keys(taskRemarks)) {
		if slices.ContainsFunc(c.Rules, func(r ruleCost) bool { return r.Task == task }) {
			remarks = append(remarks, string(task)+": "+taskRemarks[task])
		}
	}
	if c.Generated {
		remarks = append(remarks, "A rule that needs certain labels, owners or names may do less here than in your cluster; give that with -f or --live.")
	}
	for _, remark := range remarks {
		fmt.Fprintln(out, textfile.Printable(remark))
	}
}

// taskRemarks explain the rows that are not about placing a pod.
var taskRemarks = map[evaluator.Task]string{
	evaluator.Preempting: "for a pod that must evict others, as a ratio to the shipped rules' time for such a pod.",
	evaluator.Reclaiming: "for a pod that must evict its equals, as a ratio to the shipped rules' time for a pod that preempts.",
	evaluator.Moving:     "for one running pod or its node, as a ratio to the shipped rules' time to place a pod.",
}

// cells returns the columns from RATIO on.
func (r ruleCost) cells() string {
	switch {
	case r.Disabled:
		return "-\t-\t-\tnot measured: its settings disable it"
	case r.Pods == 0:
		return "-\t-\t-\tnot measured: no pod reached it"
	}
	place := "-"
	if r.Hotspot != nil {
		place = textfile.Printable(r.Hotspot.Pos.String())
	}
	if r.Task != evaluator.Placing {
		place += " (" + string(r.Task) + ")"
	}
	if len(r.Without) > 0 {
		place += " (run without " + strings.Join(r.Without, ", ") + ")"
	}
	return fmt.Sprintf("%.2f\t%.2f\t%.1f\t%s", r.Ratio, r.Millis, r.WorstMillis, place)
}

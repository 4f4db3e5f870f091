package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/source"
	"github.com/policyscheduler/policy-scheduler/internal/source/configmap"
)

// podNamespaceFile is where the kubelet tells a pod its namespace.
const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// policyFlags are the flags of every command that evaluates policies.
type policyFlags struct {
	dirs       []string
	builtin    bool
	configMaps bool
	namespace  string
	grace      time.Duration
	required   []string
	timeout    time.Duration
	plain      bool
	scoreAll   bool                 // set by --fail-on=error
	prometheus feed.PrometheusFlags // registered only by the commands that read feeds
	record     bool
}

// register adds the scheduler's flags.
func (f *policyFlags) register(set *pflag.FlagSet) {
	f.registerShared(set)
	set.BoolVar(&f.record, "record-decisions", true,
		"give each bound pod the annotation "+evaluator.DecisionAnnotation+", with the scores that chose its node")
}

func (f *policyFlags) registerShared(set *pflag.FlagSet) {
	set.StringArrayVar(&f.dirs, "policy-dir", nil, "`folder` of policies, settings and data; repeatable, and later policies replace earlier ones by name")
	set.BoolVar(&f.builtin, "builtin-policies", true, "start from the shipped policies")
	set.BoolVar(&f.configMaps, "policy-configmaps", true, "read the cluster's ConfigMaps labelled "+configmap.Label+"=true")
	set.StringVar(&f.namespace, "policy-namespace", "", "`namespace` of those ConfigMaps (default: this pod's own, or kube-system outside a cluster)")
	set.DurationVar(&f.grace, "policy-grace", 5*time.Second,
		"time for which a running scheduler keeps an old filter after it, or something that it read, vanishes")
	set.StringSliceVar(&f.required, "require", nil,
		"place no pod unless these policies are enforced and these keys exist, as `NAME,data.KEY`; repeatable")
	set.DurationVar(&f.timeout, "policy-timeout", 2*time.Second, "CPU time that one policy may take for one pod")
	set.BoolVar(&f.plain, "plain-evaluation", false, "evaluate every rule afresh on every node; slow, for checking the cache")
}

// registerForCommand is register for the commands that look at a scheduler's policies from outside.
func (f *policyFlags) registerForCommand(set *pflag.FlagSet) {
	f.registerShared(set)
	set.Lookup("policy-namespace").Usage = "`namespace` of those ConfigMaps (default: the one that the installed scheduler reads)"
}

// sourceOptions names the sources that the flags ask for. client is nil without a cluster.
func (f *policyFlags) sourceOptions(profiles []evaluator.Profile, client kubernetes.Interface) (source.Options, error) {
	if f.timeout <= 0 {
		return source.Options{}, fmt.Errorf("--policy-timeout: %s must be positive", f.timeout)
	}
	if f.grace < 0 {
		return source.Options{}, fmt.Errorf("--policy-grace: %s must not be negative", f.grace)
	}
	required, err := parseRequired(f.required)
	if err != nil {
		return source.Options{}, err
	}
	if f.namespace != "" {
		if err := checkNamespace("--policy-namespace", f.namespace); err != nil {
			return source.Options{}, err
		}
	}
	opts := source.Options{Builtin: f.builtin, Dirs: f.dirs, Profiles: profiles, Grace: f.grace, Required: required}
	if client != nil && f.configMaps {
		opts.ConfigMaps = &configmap.Cluster{Client: client, Namespace: cmp.Or(f.namespace, ownNamespace(podNamespaceFile))}
	}
	return opts, nil
}

func parseRequired(given []string) ([]string, error) {
	var required []string
	for _, item := range given {
		name := strings.TrimSpace(item)
		if name == "" || name == "data." {
			return nil, fmt.Errorf("--require: %q names nothing; give a policy's name or data.KEY", item)
		}
		required = append(required, name)
	}
	return required, nil
}

func checkNamespace(flag, name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%s: %q is not a namespace's name; use up to 63 lower-case letters, digits and dashes", flag, name)
	}
	return nil
}

func ownNamespace(file string) string {
	if os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return metav1.NamespaceSystem
	}
	text, _ := os.ReadFile(file) // a pod need not mount its service account
	return cmp.Or(strings.TrimSpace(string(text)), metav1.NamespaceSystem)
}

func (f *policyFlags) options() evaluator.Options {
	return evaluator.Options{Plain: f.plain, ScoreAll: f.scoreAll, Timeout: f.timeout, Now: time.Now, RecordChoice: f.record}
}

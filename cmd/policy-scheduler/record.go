package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/internal/kubeversion"
	"github.com/policyscheduler/policy-scheduler/internal/recording"
)

// recordFlags are the scheduler's flags for recording.
type recordFlags struct {
	dir, maxSize string
	keep         []string
}

func (f *recordFlags) register(set *pflag.FlagSet) {
	set.StringVar(&f.dir, "record", "",
		"write the cluster's history and each revision's policies to this `folder`, for replay")
	set.StringVar(&f.maxSize, "record-max-size", "1Gi", "stop recording when the folder has this `size`")
	registerRecordKeep(set, &f.keep)
}

func registerRecordKeep(set *pflag.FlagSet, keep *[]string) {
	set.StringSliceVar(keep, "record-keep", nil,
		"record the fields and annotations of these `names`, though they might hold a secret and no rule reads them")
}

// open returns nil if there is nothing to record.
func (f *recordFlags) open(effective *schedulerv1.KubeSchedulerConfiguration, log *slog.Logger) (*recording.Recorder, error) {
	size, err := resource.ParseQuantity(f.maxSize)
	if err != nil || size.Value() <= 0 {
		return nil, fmt.Errorf("--record-max-size: %q is not a size such as 500Mi or 10Gi", f.maxSize)
	}
	if f.dir == "" {
		return nil, nil
	}
	config, err := profilesOf(effective)
	if err != nil {
		return nil, err
	}
	recorder, err := recording.NewRecorder(recording.Options{Dir: f.dir, MaxBytes: size.Value(), Keep: f.keep,
		Config: config}, log)
	if err != nil {
		return nil, fmt.Errorf("--record: %w", err)
	}
	return recorder, nil
}

// profilesOf returns a configuration file with only what shapes the policies.
func profilesOf(effective *schedulerv1.KubeSchedulerConfiguration) ([]byte, error) {
	return yaml.Marshal(struct {
		metav1.TypeMeta `json:",inline"`
		Profiles        []schedulerv1.KubeSchedulerProfile `json:"profiles"`
	}{effective.TypeMeta, effective.Profiles})
}

const snapshotHelp = `Writes the cluster's objects, the policies and the values of their feeds to a folder.
The other commands then take that folder with -f, and need no cluster.

Like a recording, it leaves out env, command, args, most annotations and other fields
that could hold a secret, unless a rule reads them or --record-keep names them.`

const snapshotExamples = `  policy-scheduler snapshot monday/
  policy-scheduler simulate -f monday/ --drain topology.kubernetes.io/zone=b`

func newSnapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "snapshot FOLDER",
		Short:   "Save one instant of the cluster, with its policies and feeds, for the other commands",
		Long:    snapshotHelp,
		Example: snapshotExamples,
	}
	f := &worldFlags{withAdmission: true}
	var opts recording.Options
	set := flagsOf(cmd)
	registerRecordKeep(set, &opts.Keep)
	f.register(set)
	for _, name := range []string{"output", "seed"} {
		set.Lookup(name).Hidden = true // it decides nothing, and prints no report
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || f.set.Changed("output") {
			return usageError(cmd, "name the one folder to write, as an argument")
		}
		opts.Dir = args[0]
		return runSnapshot(cmd.Context(), f, opts, streamsOf(cmd))
	}
	return cmd
}

func runSnapshot(ctx context.Context, f *worldFlags, opts recording.Options, std streams) error {
	if recording.Find(opts.Dir) != nil {
		return fmt.Errorf("%s already has a snapshot or a recording; name another folder", opts.Dir)
	}
	world, err := f.load(ctx, std)
	if err != nil {
		return err
	}
	// A ConfigMap of the files is a source of policies, which are stored apart, or else none of the scheduler's
	// business.
	objects := slices.DeleteFunc(slices.Clone(world.Objects), func(o runtime.Object) bool {
		_, isConfigMap := o.(*corev1.ConfigMap)
		return isConfigMap
	})
	snapshot := recording.Snapshot{At: world.Options.Now(), Objects: objects, Policies: world.Policies}
	if world.KubernetesVersion != (kubeversion.Version{}) {
		snapshot.Kubernetes = world.KubernetesVersion.String()
	}
	for _, content := range world.Feeds.Contents(world.Policies, world.Objects) {
		if !world.LacksFeed(content.Feed) {
			snapshot.Feeds = append(snapshot.Feeds, content.FeedUpdate)
		}
	}
	if world.Gaps.Any {
		snapshot.Files = &recording.Files{AssumedNamespaces: slices.Sorted(maps.Keys(world.Gaps.Namespaces))}
	}
	settings, err := f.config.Load()
	if err != nil {
		return err
	}
	opts.Config, err = profilesOf(f.config.Effective(settings))
	if err := cmp.Or(err, snapshot.Write(opts)); err != nil {
		return failureError{fmt.Errorf("write the snapshot: %w", err)}
	}
	_, err = fmt.Fprintf(std.out, "Wrote %d objects and revision %s of the policies to %s\n", len(objects),
		world.Policies.Revision(), opts.Dir)
	return printed(err)
}

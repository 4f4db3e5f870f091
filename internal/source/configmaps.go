package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// selector picks sources and their stored copies.
const selector = Label + " in (true," + copyLabelValue + ")"

// ConfigMapOptions say where a cluster's policies are.
type ConfigMapOptions struct {
	Client    kubernetes.Interface
	Namespace string
	// Follow leaves the ConfigMaps to Watch, so that Open sends no request.
	// It excludes Options.ConfigMapObjects and Options.Candidate.
	Follow bool
	// Instance names this replica in events. Follow needs it.
	Instance string
}

// configMap is what a layer knows of its ConfigMap. The Registry's lock guards it.
type configMap struct {
	object      *corev1.ConfigMap // as last seen
	stored      *storedCopy       // its copy as last seen, or nil
	loading     bool              // the layer's state describes an earlier content
	copyProblem string            // why its stored copy could not be used
}

// readConfigMaps adds the ConfigMaps of a cluster, which may be nil, and of files.
func (r *Registry) readConfigMaps(ctx context.Context, cluster *ConfigMapOptions, fromFiles []*corev1.ConfigMap) error {
	given := map[string]*corev1.ConfigMap{}
	var sources []*corev1.ConfigMap
	for _, object := range fromFiles {
		if !IsPolicyConfigMap(object) {
			continue
		}
		if given[object.Name] != nil {
			return fmt.Errorf("%s: two ConfigMaps of policies have this name", sourceName(object))
		}
		given[object.Name], sources = object, append(sources, object)
	}
	copies := map[string]*storedCopy{}
	if cluster != nil {
		list, err := cluster.Client.CoreV1().ConfigMaps(cluster.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return fmt.Errorf("list the ConfigMaps of policies in %s (--policy-configmaps=false does without them): %w", cluster.Namespace, err)
		}
		var live []*corev1.ConfigMap
		for i := range list.Items {
			if object := &list.Items[i]; !IsPolicyConfigMap(object) {
				copies[object.Name] = decodeCopy(object)
			} else if given[object.Name] == nil {
				live = append(live, object)
			}
		}
		slices.SortFunc(live, byAge)
		sources = append(live, sources...)
	}
	layers, err := r.adopt(ctx, sources, func(object *corev1.ConfigMap) *storedCopy {
		if given[object.Name] != nil {
			return nil
		}
		return copies[copyName(object)]
	})
	for _, l := range layers {
		if given[l.configMap.object.Name] != nil && l.failure != "" {
			err = errors.Join(err, errors.New(l.failure))
		}
	}
	return err
}

func byAge(a, b *corev1.ConfigMap) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), compareVersions(a.ResourceVersion, b.ResourceVersion))
}

// compareVersions orders two resourceVersions of ConfigMaps, which are decimal numbers.
func compareVersions(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// adopt adds the ConfigMaps that exist at the start, oldest first. Their stored
// copies go in first, so that each keeps the names that it had before a restart.
func (r *Registry) adopt(ctx context.Context, sources []*corev1.ConfigMap, copyOf func(*corev1.ConfigMap) *storedCopy) ([]*layer, error) {
	type outcome struct {
		newest, stored *content
		err, copyErr   error
	}
	outcomes := make([]outcome, len(sources))
	var loading sync.WaitGroup
	for i, object := range sources {
		o, stored := &outcomes[i], copyOf(object)
		loading.Go(func() {
			o.stored, o.copyErr = restore(ctx, object, stored, nil)
			o.newest, o.err = loadConfigMap(ctx, object, o.stored)
		})
	}
	loading.Wait()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	layers := make([]*layer, len(sources))
	for i, object := range sources {
		layers[i] = r.addConfigMap(object)
		r.offerCopy(layers[i], outcomes[i].stored, outcomes[i].copyErr)
	}
	r.settle()
	for i, l := range layers {
		r.offer(l, outcomes[i].newest, outcomes[i].err)
	}
	r.settle()
	return layers, nil
}

// addConfigMap makes an empty layer, in its place by name. It needs the lock.
func (r *Registry) addConfigMap(object *corev1.ConfigMap) *layer {
	r.arrivals++
	l := &layer{name: sourceName(object), configMap: &configMap{object: object}, arrival: r.arrivals}
	at := slices.IndexFunc(r.layers, func(other *layer) bool { return other.configMap != nil && other.name > l.name })
	if at < 0 {
		at = len(r.layers)
	}
	r.layers = slices.Insert(r.layers, at, l)
	return l
}

// offerCopy takes the outcome of restore. It needs the lock.
func (r *Registry) offerCopy(l *layer, stored *content, err error) {
	if err != nil {
		l.configMap.copyProblem = err.Error()
		r.log.Warn("Cannot use a ConfigMap's stored policies", "source", l.name, "err", err)
	} else if stored != nil {
		l.fallback, l.configMap.copyProblem = stored, ""
	}
}

// loadConfigMap compiles and tests a ConfigMap, unless previous has passed with the same files.
func loadConfigMap(ctx context.Context, object *corev1.ConfigMap, previous *content) (*content, error) {
	src, err := readConfigMap(object)
	if err != nil {
		return nil, err
	}
	if previous != nil && sameFiles(previous.files, src.Files) {
		return &content{files: previous.files, bundle: previous.bundle, version: object.ResourceVersion}, nil
	}
	c, err := load(ctx, src, previous)
	if err == nil {
		c.version = object.ResourceVersion
	}
	return c, err
}

// restore compiles a stored copy, if there is one. Its tests passed before it was stored.
func restore(ctx context.Context, source *corev1.ConfigMap, stored *storedCopy, previous *content) (*content, error) {
	if stored == nil {
		return nil, nil
	}
	if stored.err != nil {
		return nil, stored.err
	}
	c, err := compile(ctx, evaluator.Source{Name: sourceName(source), Files: stored.files}, previous)
	if err != nil {
		return nil, fmt.Errorf("the stored copy %s does not compile: %w", stored.object.Name, err)
	}
	c.version = stored.version
	return c, nil
}

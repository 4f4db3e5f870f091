package autoscale

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

const (
	requestTimeout = 15 * time.Second
	workers        = 8
	// These say how often Karpenter's NodePools and NodeClaims are read. There is a claim for each node.
	nodePoolPoll, nodeClaimPoll = 30 * time.Second, 10 * time.Minute
	// seenKey holds the examples, in the ConfigMap that remembers them.
	seenKey = "pools.json.gz"
)

// Client is the Writer for an API server. It also reads what a Controller needs besides the scheduler's watches.
type Client struct {
	client    kubernetes.Interface
	opts      Options
	log       *slog.Logger
	nodePools atomic.Pointer[[]NodePool]
	drifted   atomic.Pointer[map[string]bool] // by node

	writes  context.Context
	abort   context.CancelFunc
	turns   chan struct{} // holds a token for each write in flight
	running sync.WaitGroup
}

// Connect reads the pools that were seen before and Karpenter's NodePools, and sets opts up to use the Client.
// It waits while the API server is in trouble, since a pool that is not read would be forgotten for good.
// Any other failure is logged.
func Connect(ctx context.Context, client kubernetes.Interface, opts *Options, log *slog.Logger) *Client {
	c := &Client{client: client, opts: *opts, log: log, turns: make(chan struct{}, workers)}
	c.writes, c.abort = context.WithCancel(context.WithoutCancel(ctx))
	// The only error is that of ctx, which the caller sees too.
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (done bool, _ error) {
		configMap, err := c.getSeen(ctx)
		done = err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err)
		if err == nil {
			opts.Seen, err = unpackSeen(configMap.BinaryData[seenKey])
		}
		if ignoreNotFound(err) != nil {
			log.Warn("Cannot read the pools that were seen before", "configMap", opts.Namespace+"/"+c.seenName(),
				"willRetry", !done, "error", err)
		}
		return done, nil
	})
	c.nodePools.Store(new([]NodePool))
	c.drifted.Store(new(map[string]bool))
	c.readNodePools(ctx)
	opts.Writer, opts.NodePools = c, func() []NodePool { return *c.nodePools.Load() }
	opts.Drifted = func(node string) bool { return (*c.drifted.Load())[node] }
	return c
}

// Run follows Karpenter's objects until ctx ends, and then cancels the writes in flight.
func (c *Client) Run(ctx context.Context) {
	var claims sync.WaitGroup
	claims.Go(func() { wait.UntilWithContext(ctx, c.readNodeClaims, nodeClaimPoll) })
	wait.UntilWithContext(ctx, c.readNodePools, nodePoolPoll)
	c.abort()
	claims.Wait()
}

// Wait returns once no write is in flight. Call it after the last write has begun.
func (c *Client) Wait() { c.running.Wait() }

func (c *Client) readNodePools(ctx context.Context) {
	list := struct{ Items []NodePool }{Items: []NodePool{}}
	if c.listKarpenter(ctx, "nodepools", &list) {
		c.nodePools.Store(&list.Items)
	}
}

func (c *Client) readNodeClaims(ctx context.Context) {
	var list struct {
		Items []struct {
			Status struct {
				NodeName   string
				Conditions []metav1.Condition
			}
		}
	}
	if !c.listKarpenter(ctx, "nodeclaims", &list) {
		return
	}
	drifted := map[string]bool{}
	for _, claim := range list.Items {
		if meta.IsStatusConditionTrue(claim.Status.Conditions, "Drifted") {
			drifted[claim.Status.NodeName] = true
		}
	}
	c.drifted.Store(&drifted)
}

// listKarpenter reports whether it has read a list of Karpenter's objects.
func (c *Client) listKarpenter(ctx context.Context, resource string, list any) bool {
	if c.opts.Kind != Karpenter {
		return false
	}
	text, err := c.client.CoreV1().RESTClient().Get().AbsPath("/apis/karpenter.sh/v1", resource).
		Param("resourceVersion", "0").SetHeader("Accept", "application/json").Timeout(requestTimeout).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(text, list)
	}
	if err != nil && ctx.Err() == nil {
		c.log.Warn("Cannot read Karpenter's objects; will retry", "resource", resource, "error", err)
	}
	return err == nil
}

func (c *Client) write(done func(error), request func(context.Context) error) {
	c.running.Go(func() {
		c.turns <- struct{}{}
		defer func() { <-c.turns }()
		ctx, cancel := context.WithTimeout(c.writes, requestTimeout)
		defer cancel()
		done(request(ctx))
	})
}

// CreatePlaceholder implements Writer.
func (c *Client) CreatePlaceholder(pod *corev1.Pod, done func(error)) {
	c.write(done, func(ctx context.Context) error {
		pods := c.client.CoreV1().Pods(pod.Namespace)
		stored, err := pods.Create(ctx, pod.DeepCopy(), metav1.CreateOptions{})
		if err != nil {
			return err
		}
		if !IsPlaceholder(stored) {
			return fmt.Errorf("admission has changed the placeholder's schedulerName to %s", stored.Spec.SchedulerName)
		}
		if priority := stored.Spec.Priority; c.opts.Kind == ClusterAutoscaler && priority != nil && *priority < expendable {
			return fmt.Errorf("the placeholder got the PriorityClass %s, for which Cluster Autoscaler buys nothing; "+
				"give this pod a class of its own", stored.Spec.PriorityClassName)
		}
		patch, err := json.Marshal(struct {
			Status corev1.PodStatus `json:"status"`
		}{corev1.PodStatus{Conditions: pod.Status.Conditions}})
		if err == nil {
			_, err = pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		}
		return err
	})
}

// DeletePlaceholder implements Writer.
func (c *Client) DeletePlaceholder(pod *corev1.Pod, done func(error)) {
	c.write(done, func(ctx context.Context) error {
		return ignoreNotFound(c.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}))
	})
}

// PatchNode implements Writer.
func (c *Client) PatchNode(node *corev1.Node, patch NodePatch, done func(error)) {
	c.write(done, func(ctx context.Context) error { return patchNode(ctx, c.client, node, patch) })
}

func patchNode(ctx context.Context, client kubernetes.Interface, node *corev1.Node, patch NodePatch) error {
	var body struct {
		Metadata struct {
			NodePatch
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
	}
	body.Metadata.NodePatch, body.Metadata.ResourceVersion = patch, node.ResourceVersion
	text, err := json.Marshal(body)
	if err == nil {
		_, err = client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, text, metav1.PatchOptions{})
	}
	return err
}

func (c *Client) seenName() string { return seenName(c.opts.Name) }

func seenName(scheduler string) string { return scheduler + "-seen-pools" }

// Remember implements Writer.
func (c *Client) Remember(seen []Seen, done func(error)) {
	c.write(done, func(ctx context.Context) error {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		if err := errors.Join(json.NewEncoder(packer).Encode(seen), packer.Close()); err != nil {
			return err
		}
		configMap := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: c.seenName()}, BinaryData: map[string][]byte{seenKey: packed.Bytes()},
		}
		configMaps := c.client.CoreV1().ConfigMaps(c.opts.Namespace)
		_, err := configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
		if apierrors.IsNotFound(err) {
			_, err = configMaps.Create(ctx, configMap, metav1.CreateOptions{})
		}
		return err
	})
}

func (c *Client) getSeen(ctx context.Context) (*corev1.ConfigMap, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return c.client.CoreV1().ConfigMaps(c.opts.Namespace).Get(ctx, c.seenName(), metav1.GetOptions{})
}

func unpackSeen(packed []byte) (seen []Seen, err error) {
	text, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		err = json.NewDecoder(text).Decode(&seen)
	}
	return seen, err
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TestRuleMoves moves the rule that closes a pool, and its data, between the folder and ConfigMaps.
// Each move has a moment in which no source has all of it. The pool must stay closed throughout.
func TestRuleMoves(t *testing.T) {
	r := newRun(t, 0)
	original := r.probe()
	m := &mover{run: r, random: rand.New(rand.NewPCG(3, 4))}
	t.Cleanup(func() { must(t, m.deleteConfigMaps(context.WithoutCancel(t.Context()))) })
	r.begin()

	var moves atomic.Int64
	var enough atomic.Bool
	done := make(chan error, 1)
	go func() {
		var err error
		for err == nil && !enough.Load() && t.Context().Err() == nil {
			err = m.move(t.Context(), int(moves.Add(1)))
		}
		done <- err
	}()
	r.flow(r.pods * 3 / 4)
	await(t, func() error { return unless(moves.Load() > kindsOfMove, "only %d moves were made", moves.Load()) }, r.leader.Process)
	enough.Store(true)
	must(t, <-done)

	must(t, r.writePolicy(policyClosing(r.closedPool)))
	must(t, m.deleteConfigMaps(t.Context()))
	await(t, func() error { return unless(r.probe() == original, "the moved rule is still kept") })
	log := r.leader.Log()
	for _, match := range regexp.MustCompile(`revision="?([0-9a-f]{12})`).FindAllStringSubmatch(log, -1) {
		r.closed[match[1]] = r.closedPool
	}
	gaps := strings.Count(log, "Old filters are kept in force")
	if gaps == 0 {
		t.Error("the scheduler saw no moment without the rule")
	}
	r.end("%d moves, %d revisions with kept filters", moves.Load(), gaps)
}

// mover knows where the rule is. It starts in the folder, with the pool written into it.
type mover struct {
	*run
	random       *rand.Rand
	rules, lists string // the ConfigMaps that hold the rule and its data; empty while it is in the folder
	key          string
	names        int
}

const kindsOfMove = 5

// move makes each kind of move in turn, and then picks them at random.
func (m *mover) move(ctx context.Context, number int) error {
	kind := number - 1
	if number > kindsOfMove {
		kind = m.random.IntN(kindsOfMove)
	}
	switch {
	case m.rules == "" && kind == 0:
		return m.emptyFolder(ctx)
	case m.rules == "":
		return m.leaveFolder(ctx)
	case kind <= 2:
		return m.renameConfigMaps(ctx)
	case kind == 3:
		return m.renameKey(ctx)
	default:
		return m.returnToFolder(ctx)
	}
}

// inSteps runs steps with pauses in which the scheduler sees each on its own. In all they are well within the grace period.
func inSteps(ctx context.Context, steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
		sleep(ctx, 400*time.Millisecond)
	}
	return nil
}

func (m *mover) removeFile() error { return os.Remove(filepath.Join(m.policyDir, "pools.rego")) }

func (m *mover) restoreFile() error { return m.writePolicy(policyClosing(m.closedPool)) }

func (m *mover) emptyFolder(ctx context.Context) error {
	return inSteps(ctx, m.removeFile, m.restoreFile)
}

func (m *mover) leaveFolder(ctx context.Context) error {
	m.key = m.newName("key")
	return inSteps(ctx, m.removeFile, func() error { return m.createRules(ctx) }, func() error { return m.createLists(ctx) })
}

func (m *mover) returnToFolder(ctx context.Context) error {
	return inSteps(ctx, func() error { return m.deleteConfigMaps(ctx) }, m.restoreFile)
}

func (m *mover) renameConfigMaps(ctx context.Context) error {
	return inSteps(ctx, func() error { return m.deleteConfigMaps(ctx) },
		func() error { return m.createRules(ctx) }, func() error { return m.createLists(ctx) })
}

// renameKey changes the data's key and its reader, in either order.
func (m *mover) renameKey(ctx context.Context) error {
	m.key = m.newName("key")
	objects := []*corev1.ConfigMap{m.rulesObject(), m.listsObject()}
	first := m.random.IntN(2)
	update := func(object *corev1.ConfigMap) func() error {
		return func() error {
			_, err := m.cp.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Update(ctx, object, metav1.UpdateOptions{})
			return err
		}
	}
	return inSteps(ctx, update(objects[first]), update(objects[1-first]))
}

func (m *mover) newName(prefix string) string {
	m.names++
	return fmt.Sprint(prefix, m.names)
}

func policyConfigMap(name, file, text string) *corev1.ConfigMap {
	metadata := metav1.ObjectMeta{Name: name, Labels: map[string]string{"policy-scheduler/policies": "true"}}
	return &corev1.ConfigMap{ObjectMeta: metadata, Data: map[string]string{file: text}}
}

func (m *mover) rulesObject() *corev1.ConfigMap {
	text := strings.Replace(policyClosing(m.closedPool), fmt.Sprintf("== %q", m.closedPool), "in data."+m.key, 1)
	return policyConfigMap(m.rules, "pools.rego", text)
}

func (m *mover) listsObject() *corev1.ConfigMap {
	return policyConfigMap(m.lists, "lists.yaml", fmt.Sprintf("%s: [%s]\n", m.key, m.closedPool))
}

func (m *mover) createRules(ctx context.Context) error {
	m.rules = m.newName("rules")
	_, err := m.cp.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(ctx, m.rulesObject(), metav1.CreateOptions{})
	return err
}

func (m *mover) createLists(ctx context.Context) error {
	m.lists = m.newName("lists")
	_, err := m.cp.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(ctx, m.listsObject(), metav1.CreateOptions{})
	return err
}

func (m *mover) deleteConfigMaps(ctx context.Context) error {
	var errs []error
	for _, name := range []string{m.rules, m.lists} {
		if name != "" {
			errs = append(errs, m.cp.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Delete(ctx, name, metav1.DeleteOptions{}))
		}
	}
	m.rules = ""
	m.lists = ""
	return errors.Join(errs...)
}

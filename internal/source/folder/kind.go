// Package folder reads policies from folders, and notices when they change.
package folder

import (
	"context"
	"sync"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

// Kind returns the source of policies that is these folders, in order. One that is broken at the start is an error.
func Kind(dirs []string) layers.Kind { return &kind{dirs: dirs} }

type kind struct {
	dirs   []string
	opened []openedDir
}

type openedDir struct {
	layer *layers.Layer
	src   evaluator.Source // as Open read it
}

func (k *kind) Open(ctx context.Context, slot *layers.Slot) error {
	for _, dir := range k.dirs {
		src, err := Read(dir)
		if err != nil {
			return err
		}
		if !HasPolicyFiles(src.Files) {
			slot.Log().Warn("A policy folder has no policy files yet", "source", src.Name)
		}
		layer, err := slot.AddPermanent(ctx, src)
		if err != nil {
			return err
		}
		k.opened = append(k.opened, openedDir{layer, src})
	}
	return nil
}

func (k *kind) Follow(ctx context.Context, slot *layers.Slot) {
	var running sync.WaitGroup
	for _, dir := range k.opened {
		w := &dirWatch{dir: dir.src.Name, files: dir.src.Files, pace: defaultPace, log: slot.Log()}
		w.offer = func(src evaluator.Source, err error) { slot.Reload(ctx, dir.layer, src, err) }
		running.Go(func() { w.run(ctx) })
	}
	running.Wait()
}

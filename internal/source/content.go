package source

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// testLimit is the time that all of one source's tests may take.
const testLimit = 10 * time.Second

// content is one version of a source, compiled. It is read-only once offered.
type content struct {
	files   []evaluator.File
	bundle  *evaluator.Bundle
	version string // a ConfigMap's resourceVersion when it had these files
}

// load compiles a source, reusing what it can of previous, and runs its tests.
func load(ctx context.Context, src evaluator.Source, previous *content) (*content, error) {
	c, err := compile(ctx, src, previous)
	if err != nil {
		return nil, err
	}
	if err := runTests(ctx, src.Name, c.bundle); err != nil {
		return nil, err
	}
	return c, nil
}

func compile(ctx context.Context, src evaluator.Source, previous *content) (*content, error) {
	var known *evaluator.Bundle
	if previous != nil {
		known = previous.bundle
	}
	bundle, err := evaluator.Load(ctx, src, known)
	if err != nil {
		return nil, err
	}
	return &content{files: src.Files, bundle: bundle}, nil
}

// runTests gives the tests only their own source's data, so that every replica
// reaches the same verdict whatever the other sources hold at the time.
func runTests(ctx context.Context, name string, bundle *evaluator.Bundle) error {
	ctx, cancel := context.WithTimeout(ctx, testLimit)
	defer cancel()
	var errs []error
	for _, result := range bundle.Test(ctx) {
		switch {
		case result.Err == nil:
		case strings.Contains(result.Err.Error(), result.Name):
			errs = append(errs, result.Err)
		default:
			errs = append(errs, fmt.Errorf("%s: test %s failed: %s", result.Pos, result.Name, strings.TrimPrefix(result.Err.Error(), result.Pos+": ")))
		}
	}
	if ctx.Err() != nil {
		errs = slices.Insert(errs, 0, fmt.Errorf("%s: its tests did not end within %s", name, testLimit))
	}
	return errors.Join(errs...)
}

// sameRules reports whether two versions differ in nothing but data files.
func sameRules(a, b []evaluator.File) bool {
	return sameFiles(slices.DeleteFunc(slices.Clone(a), isData), slices.DeleteFunc(slices.Clone(b), isData))
}

func isData(file evaluator.File) bool {
	extension := path.Ext(file.Name)
	stem := strings.TrimSuffix(path.Base(file.Name), extension)
	return extension != ".rego" && stem != "settings" && !strings.HasSuffix(stem, ".cel")
}

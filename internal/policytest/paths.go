// Package policytest checks and tests the policies at the paths that a user names.
package policytest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source/folder"
)

// Suite is one source, with the whole-cluster cases that were found beside it.
type Suite struct {
	Source evaluator.Source
	// Bundle and Set are nil if Err is not. Set has the bundle over those underneath.
	Bundle *evaluator.Bundle
	Set    *evaluator.PolicySet
	Cases  []Case
	// Err holds the mistakes in the files.
	Err error
	// Coverage, if the caller sets it, gains the suite's files at the end of Test.
	Coverage *Coverage

	folder    bool
	caseFiles []evaluator.File
	bundles   []*evaluator.Bundle
	warnings  []evaluator.Warning
}

// Open compiles the files and folders at paths, over the bundles underneath. If each path is a folder that
// stands alone, each is a suite; otherwise all form one. Its error is about a path that cannot be read.
func Open(ctx context.Context, paths []string, underneath []*evaluator.Bundle) ([]*Suite, error) {
	var suites []*Suite
	for _, name := range paths {
		s, err := read(name)
		if err != nil {
			return nil, err
		}
		suites = append(suites, s)
	}
	mistakes, independent := 0, true
	for _, s := range suites {
		if independent = independent && (s.folder || len(suites) == 1); independent {
			s.compile(ctx, underneath)
			independent = len(suites) == 1 || s.Err != nil || s.definesPolicies()
			mistakes += len(Flatten(s.Err))
		}
	}
	if len(suites) == 1 || independent && mistakes == 0 {
		return suites, ctx.Err()
	}
	// A folder that fails alone either needs the others or is broken. The fewer errors tell which.
	whole := merge(suites)
	if whole.compile(ctx, underneath); independent && mistakes <= len(Flatten(whole.Err)) {
		return suites, ctx.Err()
	}
	return []*Suite{whole}, ctx.Err()
}

func (s *Suite) definesPolicies() bool {
	policies, _ := s.Bundle.Defines()
	return len(policies) > 0
}

func (s *Suite) compile(ctx context.Context, underneath []*evaluator.Bundle) {
	bundle, err := evaluator.Load(ctx, s.Source, nil)
	var set *evaluator.PolicySet
	if err == nil {
		s.bundles = append(slices.Clone(underneath), bundle)
		set, err = evaluator.Link(s.bundles, nil)
	}
	errs := []error{err}
	for _, file := range s.caseFiles {
		cases, err := parseCases(nameOf(file), file.Data)
		s.Cases, errs = append(s.Cases, cases...), append(errs, err)
	}
	if s.Err = errors.Join(errs...); s.Err == nil {
		s.Bundle, s.Set, s.warnings = bundle, set, slices.Clone(set.WarningDetails())
	}
}

// merge joins paths as opa test does. A file that is named twice counts once.
func merge(suites []*Suite) *Suite {
	whole, seen := &Suite{}, map[string]bool{}
	add := func(to *[]evaluator.File, files []evaluator.File) {
		for _, file := range files {
			if absolute, err := filepath.Abs(nameOf(file)); err != nil || !seen[absolute] {
				seen[absolute], *to = true, append(*to, file)
			}
		}
	}
	var names []string
	for _, s := range suites {
		names = append(names, s.Source.Name)
		add(&whole.Source.Files, s.Source.Files)
		add(&whole.caseFiles, s.caseFiles)
	}
	whole.Source.Name = strings.Join(names, " + ")
	return whole
}

// nameOf returns what errors call a file.
func nameOf(file evaluator.File) string { return path.Join(file.Root, file.Name) }

func read(name string) (*Suite, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, pathError(name, err)
	}
	s := &Suite{folder: info.IsDir(), Source: evaluator.Source{Name: filepath.Clean(name)}}
	if s.folder {
		return s, s.readFolder(s.Source.Name)
	}
	base := filepath.Base(name)
	if !isCaseFile(base) && !evaluator.IsPolicyFile(base) {
		return nil, fmt.Errorf("%s: not a policy, test or data file; those end in .rego, .yaml, .yml or .json", name)
	}
	file, err := readFile(filepath.Dir(name), base)
	if isCaseFile(base) {
		s.caseFiles = append(s.caseFiles, file)
	} else {
		s.Source.Files = append(s.Source.Files, file)
	}
	return s, err
}

func (s *Suite) readFolder(dir string) (err error) {
	if s.Source, err = folder.Read(dir); err != nil {
		return err
	}
	for i := range s.Source.Files {
		s.Source.Files[i].Root = dir
	}
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := name != "." && (strings.HasPrefix(path.Base(name), ".") || path.Base(name) == "lost+found")
		switch {
		case err != nil:
			return pathError(filepath.Join(dir, name), err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir() || !isCaseFile(name):
			return nil
		}
		file, err := readFile(dir, name)
		s.caseFiles = append(s.caseFiles, file)
		return err
	})
	if err == nil && len(s.Source.Files)+len(s.caseFiles) == 0 {
		return fmt.Errorf("%s: the folder has no policy, test or data file", dir)
	}
	return err
}

func readFile(root, name string) (evaluator.File, error) {
	file := evaluator.File{Root: root, Name: name}
	if info, err := os.Stat(nameOf(file)); err == nil && !info.Mode().IsRegular() {
		return file, fmt.Errorf("%s: not a regular file", nameOf(file))
	}
	in, err := os.Open(nameOf(file))
	if err != nil {
		return file, pathError(nameOf(file), err)
	}
	defer func() { _ = in.Close() }()
	if file.Data, err = io.ReadAll(io.LimitReader(in, evaluator.MaxFileSize+1)); err != nil {
		return file, pathError(nameOf(file), err)
	}
	if len(file.Data) > evaluator.MaxFileSize {
		return file, fmt.Errorf("%s: the file is larger than the limit of %d MiB", nameOf(file), evaluator.MaxFileSize>>20)
	}
	return file, nil
}

// pathError drops the name of the system call, which tells a user nothing.
func pathError(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", name, err)
}

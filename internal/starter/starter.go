// Package starter writes a first policy with its tests.
package starter

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/policies"
)

//go:embed rego cel common
var templates embed.FS

type file struct {
	path string
	data []byte
}

// Write makes dir if need be, fills it for language, rego or cel, and returns the files' paths.
// If one of them exists, or on any other error, it leaves no new file.
func Write(dir, language string) (written []string, err error) {
	if language != "rego" && language != "cel" {
		return nil, fmt.Errorf("unknown language %q; use rego or cel", language)
	}
	var files []file
	for _, folder := range []string{language, "common"} {
		entries, _ := templates.ReadDir(folder) // an embedded file system cannot fail
		for _, entry := range entries {
			data, _ := templates.ReadFile(path.Join(folder, entry.Name()))
			files = append(files, file{filepath.Join(dir, entry.Name()), data})
		}
	}
	schemaFiles, err := schemas()
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(schemaFiles)) {
		files = append(files, file{filepath.Join(dir, name), schemaFiles[name]})
	}
	if language == "rego" {
		files = append(files, libraries(filepath.Join(dir, "lib"))...)
	}

	// Look first, since a scheduler may be watching the folder.
	for _, f := range files {
		if _, err := os.Lstat(f.path); err == nil {
			return nil, fmt.Errorf("%s: %w; nothing was written", f.path, fs.ErrExist)
		}
	}
	for _, f := range files {
		if err := f.create(); err != nil {
			for _, name := range written {
				err = errors.Join(err, os.Remove(name))
			}
			return nil, err
		}
		written = append(written, f.path)
	}
	return written, nil
}

// libraries returns the shipped libraries as files of a folder. Stock OPA needs them beside the rules that import them.
func libraries(dir string) (files []file) {
	entries, _ := fs.ReadDir(policies.Files, ".") // an embedded file system cannot fail
	for _, entry := range entries {
		if name, isLibrary := strings.CutPrefix(entry.Name(), "lib_"); isLibrary {
			data, _ := fs.ReadFile(policies.Files, entry.Name())
			files = append(files, file{filepath.Join(dir, name), data})
		}
	}
	return files
}

func (f file) create() error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o777); err != nil {
		return err
	}
	out, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = out.Write(f.data)
	if err = errors.Join(err, out.Close()); err != nil {
		return errors.Join(err, os.Remove(f.path))
	}
	return nil
}

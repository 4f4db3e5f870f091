package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// reader fills an inventory from files.
type reader struct {
	stdin     io.Reader
	inventory *inventory
	warnings  *warnings
	parser    parser
	bytesLeft int64
	seen      map[string]bool // real paths, so that links and overlapping arguments read nothing twice
}

func newReader(stdin io.Reader) *reader {
	return &reader{
		stdin:     stdin,
		inventory: newInventory(),
		warnings:  newWarnings(),
		bytesLeft: MaxInputBytes,
		seen:      map[string]bool{},
	}
}

func (r *reader) readPath(path string) error {
	if path == Stdin {
		return r.readStream("standard input", r.stdin, false)
	}
	info, err := os.Stat(path)
	if err != nil {
		return fileError(path, err)
	}
	if !info.IsDir() {
		return r.readFile(path, info, false)
	}
	found, err := r.readFolder(path)
	if err == nil && !found {
		return fmt.Errorf("%s: the folder has no .yaml, .yml or .json file", path)
	}
	return err
}

// readFolder reads in name order and follows links. It passes over dot-names,
// which are editors' files, version control and a mounted ConfigMap's copies.
func (r *reader) readFolder(dir string) (found bool, err error) {
	if !r.firstVisit(dir) {
		return true, nil
	}
	children, err := os.ReadDir(dir)
	if err != nil {
		return false, fileError(dir, err)
	}
	for _, child := range children {
		if strings.HasPrefix(child.Name(), ".") {
			continue
		}
		foundHere, err := r.readFolderEntry(filepath.Join(dir, child.Name()))
		if err != nil {
			return false, err
		}
		found = found || foundHere
	}
	return found, nil
}

func (r *reader) readFolderEntry(path string) (found bool, err error) {
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return r.readFolder(path)
	case !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
		return false, nil
	case err != nil:
		return false, fileError(path, err)
	case !info.Mode().IsRegular():
		return false, fmt.Errorf("%s: not a regular file", path)
	}
	return true, r.readFile(path, info, true)
}

func (r *reader) firstVisit(path string) bool {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	first := !r.seen[path]
	r.seen[path] = true
	return first
}

func (r *reader) readFile(path string, info fs.FileInfo, inFolder bool) error {
	if !r.firstVisit(path) {
		return nil
	}
	if info.Size() > r.bytesLeft {
		return tooLarge(path)
	}
	file, err := os.Open(path)
	if err != nil {
		return fileError(path, err)
	}
	defer func() { _ = file.Close() }()
	return r.readStream(path, file, inFolder)
}

// readStream reads one file's objects. A file found in a folder may hold
// something else, such as Helm values; one that the user named may not.
func (r *reader) readStream(name string, in io.Reader, inFolder bool) error {
	data, err := io.ReadAll(io.LimitReader(in, r.bytesLeft+1))
	if err != nil {
		return fileError(name, err)
	}
	if r.bytesLeft -= int64(len(data)); r.bytesLeft < 0 {
		return tooLarge(name)
	}
	if data, err = textfile.Decode(data); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	// Files joined with cat keep their byte order marks.
	data = bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n"))

	documents, err := r.parser.parse(name, data)
	if err != nil {
		return err
	}
	if len(documents) == 0 {
		r.warnings.add("empty file", name+": found no documents")
	}
	for i, document := range documents {
		at := place{file: name, document: i + 1, line: document.line}
		if inFolder && !looksLikeObject(document) {
			r.warnings.add("not an object", at.String()+": skipped: not a Kubernetes object")
		} else if err := r.readObject(at, document, typeHint{}); err != nil {
			return err
		}
	}
	return nil
}

func tooLarge(name string) error {
	return fmt.Errorf("%s: the input is larger than the limit of %d MiB", name, MaxInputBytes>>20)
}

// fileError drops the name of the system call, which tells a user nothing.
func fileError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}

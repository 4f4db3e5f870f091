package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/internal/kubeversion"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
	"github.com/policyscheduler/policy-scheduler/internal/yamljson"
)

// reader fills an inventory from files.
type reader struct {
	stdin        io.Reader // nil if the path Stdin is an ordinary file's
	inventory    *inventory.Inventory
	warnings     *inventory.Warnings
	yaml         yamljson.Converter
	shared       sharedMaps
	slim         func(*corev1.Pod)   // may be nil
	version      kubeversion.Version // zero unless the caller names one
	namespace    string              // for objects that name none; empty for the default
	now          time.Time           // see Options
	rollouts     bool                // see Options
	wholeCluster bool                // see Options
	unused       unused
	bytesLeft    int64
	seen         map[string]bool // real paths, so that links and overlapping arguments read nothing twice

	skippedIn map[string]bool // the files of which something was skipped as no object
	foreign   []foreignWorkload
}

func newReader(stdin io.Reader) *reader {
	return &reader{
		stdin:     stdin,
		inventory: inventory.New(apiserver.SetDefaults),
		warnings:  inventory.NewWarnings(),
		shared:    newSharedMaps(),
		bytesLeft: MaxInputBytes,
		seen:      map[string]bool{},
		skippedIn: map[string]bool{},
	}
}

func (r *reader) readPath(path string) error {
	if path == Stdin && r.stdin != nil {
		return r.readStream(fileOrigin("standard input"), r.stdin)
	}
	info, err := os.Stat(path)
	if err != nil {
		return fileError(path, err)
	}
	if !info.IsDir() {
		return r.readFile(fileOrigin(path), info)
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
	from := fileOrigin(path)
	from.mayBeOther = true
	objectsBefore := len(r.inventory.Entries)
	err = r.readFile(from, info)
	if err != nil && len(r.inventory.Entries) == objectsBefore && r.bytesLeft >= 0 {
		err = r.forgiveOther(path, err)
	}
	return true, err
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

func (r *reader) readFile(from origin, info fs.FileInfo) error {
	path := from.at.File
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
	return r.readStream(from, file)
}

// readStream reads the documents of one file, which are JSON values, YAML documents,
// or the first followed by the second.
func (r *reader) readStream(from origin, in io.Reader) error {
	limited := &io.LimitedReader{R: in, N: r.bytesLeft + 1}
	text := bufio.NewReaderSize(textfile.NewReader(bufio.NewReaderSize(limited, lookAhead)), lookAhead)
	head, _ := text.Peek(lookAhead) // an error comes again when the text is read
	head = bytes.TrimSpace(head)
	var rest io.Reader = text
	var err error
	if startsAsJSON(head) {
		rest, err = r.readJSONDocuments(&from, text)
	}
	if err == nil {
		err = r.readYAMLDocuments(&from, rest)
	}
	r.bytesLeft = limited.N - 1
	if r.bytesLeft < 0 {
		return tooLarge(from.at.File)
	}
	if err == nil && from.at.Document == 0 {
		if warning := from.at.File + ": found no documents"; from.mayBeOther || len(head) > 0 {
			r.warnings.Add("empty file", warning)
		} else {
			r.warnings.LeaveOut(inventory.EmptyFile, "empty named file", warning)
		}
	}
	return err
}

func tooLarge(name string) error {
	return fmt.Errorf("%s: the input is larger than the limit of %d GiB", name, MaxInputBytes>>30)
}

// fileError drops the name of the system call, which tells a user nothing.
func fileError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}

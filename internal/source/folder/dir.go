package folder

import (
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
)

// Limits on one folder. All are checked before any file is read.
const (
	MaxFiles     = 2000     // policy and data files
	maxTotalSize = 64 << 20 // of those files
	maxEntries   = 50_000   // of any kind, so that a wrong path such as / fails quickly
)

// dataLink is the link that the kubelet swaps to update a mounted ConfigMap.
const dataLink = "..data"

// Read returns the policy and data files under dir, sorted by name. It
// follows symbolic links, and skips dot-names and editors' backups. A mounted
// ConfigMap is read as one version, even while the kubelet replaces it.
// It also returns the start of each other file that looks like a policy, so that evaluator.Load can warn of it.
func Read(dir string) (evaluator.Source, error) { return readDir(dir, unwatched{}) }

// An observer hears of each place before it is read, so that a watch which it
// sets up misses no change. Paths are absolute and free of links.
type observer interface {
	folder(path string) // everything in it matters
	entry(path string)  // only this name in its folder matters
}

type unwatched struct{}

func (unwatched) folder(string) {}
func (unwatched) entry(string)  {}

func readDir(dir string, o observer) (evaluator.Source, error) {
	if dir == "" {
		return evaluator.Source{}, errors.New("the path of a policy folder is empty")
	}
	const attempts = 5
	for attempt := 1; ; attempt++ {
		s := scan{root: filepath.Clean(dir), observer: o, links: map[string]string{}}
		files, err := s.read()
		if s.linksMoved() {
			err = fmt.Errorf("%s: its links keep changing while it is read", s.root)
		} else if !errors.Is(err, fs.ErrNotExist) { // else an editor may have been saving
			return evaluator.Source{Name: s.root, Files: files}, err
		}
		if attempt == attempts {
			return evaluator.Source{Name: s.root}, err
		}
	}
}

// scan is one reading of a folder.
type scan struct {
	root     string // as the user spelled it
	observer observer
	links    map[string]string // the links followed, and their targets
	found    []foundFile
	others   []foundFile // the first MaxFiles regular files that are neither policies nor data
	entries  int
	size     int64
}

type foundFile struct{ name, path string }

func (s *scan) read() ([]evaluator.File, error) {
	absolute, err := filepath.Abs(s.root)
	if err != nil {
		return nil, s.fail("", err)
	}
	top, info, err := s.resolve("", absolute)
	if err != nil {
		return nil, s.fail("", err)
	}
	if !info.IsDir() {
		return nil, s.fail("", errors.New("not a folder; name the folder that holds the policies"))
	}
	if err := s.walk("", top, nil); err != nil {
		return nil, err
	}
	files := make([]evaluator.File, len(s.found))
	for i, file := range s.found {
		data, err := readFile(file.path)
		if err != nil {
			return nil, s.fail(file.name, err)
		}
		files[i] = evaluator.File{Name: file.name, Data: data}
	}
	for _, file := range s.others {
		start, _ := readStart(file.path, evaluator.SniffSize) // if it cannot be read, its name still counts
		if evaluator.LooksLikePolicy(file.name, start) {
			files = append(files, evaluator.File{Name: file.name, Data: start})
		}
	}
	slices.SortFunc(files, func(a, b evaluator.File) int { return strings.Compare(a.Name, b.Name) })
	return files, nil
}

// walk lists dir, whose name in the source is name.
func (s *scan) walk(name, dir string, ancestors []string) error {
	if slices.Contains(ancestors, dir) {
		return nil // a link back to a folder that is being read
	}
	ancestors = append(ancestors, dir)
	s.observer.folder(dir)
	if _, err := os.Lstat(filepath.Join(dir, dataLink)); err == nil {
		if dir, _, err = s.resolve(dir, dataLink); err != nil {
			return s.fail(name, err)
		}
		s.observer.folder(dir)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return s.fail(name, err)
	}
	s.entries += len(entries)
	if s.entries > maxEntries {
		return s.fail("", fmt.Errorf("the folder has more than %d entries; keep policies in a folder of their own", maxEntries))
	}
	for _, entry := range entries {
		if err := s.visit(path.Join(name, entry.Name()), dir, entry, ancestors); err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) visit(name, dir string, entry fs.DirEntry, ancestors []string) error {
	wanted := evaluator.IsPolicyFile(name)
	if Skipped(entry.Name()) {
		return nil
	}
	if entry.Type().IsRegular() && !wanted {
		s.noteOther(name, filepath.Join(dir, entry.Name()))
		return nil
	}
	target, info, err := s.resolve(dir, entry.Name())
	switch {
	case err != nil && (wanted || path.Ext(name) == ""):
		// A broken link to a policy, or to what may be a folder of them, must not drop rules quietly.
		return s.fail(name, err)
	case err == nil && info.IsDir():
		return s.walk(name, target, ancestors)
	case !wanted:
		if err == nil && info.Mode().IsRegular() {
			s.noteOther(name, target)
		}
		return nil
	case !info.Mode().IsRegular():
		return s.fail(name, errors.New("not a regular file"))
	case info.Size() > evaluator.MaxFileSize:
		return s.fail(name, errTooLarge)
	}
	s.found = append(s.found, foundFile{name, target})
	if len(s.found) > MaxFiles {
		return s.fail("", fmt.Errorf("the folder has more than %d policy and data files", MaxFiles))
	}
	s.size += info.Size()
	if s.size > maxTotalSize {
		return s.fail("", fmt.Errorf("the policy and data files add up to more than %d MiB", maxTotalSize>>20))
	}
	return nil
}

func (s *scan) noteOther(name, path string) {
	if len(s.others) < MaxFiles {
		s.others = append(s.others, foundFile{name, path})
	}
}

// HasPolicyFiles reports whether evaluator.Load would read any of the files.
func HasPolicyFiles(files []evaluator.File) bool {
	return slices.ContainsFunc(files, func(file evaluator.File) bool { return evaluator.IsPolicyFile(file.Name) })
}

// Skipped reports whether a name is left out of a source. It covers hidden names, editors' backups and the
// folder that fsck keeps at the top of a volume. Most backups, such as x.rego.bak, already fail IsPolicyFile.
func Skipped(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") || name == "lost+found" ||
		(strings.HasPrefix(name, "#") && strings.HasSuffix(name, "#"))
}

// fail names the file as the user knows it, not by the end of its links.
func (s *scan) fail(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", filepath.Join(s.root, name), err)
}

var errTooLarge = fmt.Errorf("the file is larger than the limit of %d bytes", evaluator.MaxFileSize)

func readStart(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

func readFile(path string) ([]byte, error) {
	data, err := readStart(path, evaluator.MaxFileSize+1)
	if len(data) > evaluator.MaxFileSize { // it grew after it was listed
		return nil, errTooLarge
	}
	return data, err
}

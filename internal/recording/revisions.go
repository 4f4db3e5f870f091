package recording

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

const (
	revisionFile = "revision.json"
	configFile   = "scheduler-config.yaml"
)

// Revision is one revision of the policies. Its folder has it as revision.json, a sub-folder
// for each source, and the scheduler's profiles as scheduler-config.yaml.
type Revision struct {
	Revision string `json:"revision"`
	// Sources are in the order of their layering.
	Sources []RevisionSource `json:"sources"`
	// KeptFrom, if set, is the revision before. Some of its rules ran beside these, for the grace period.
	KeptFrom string `json:"keptFrom,omitempty"`
	// Config is the path of the profiles, or empty if there are none.
	Config string `json:"-"`
}

// RevisionSource is the shipped policies, a folder or a ConfigMap.
type RevisionSource struct {
	Name string `json:"name"`
	// Folder is relative to the revision's in revision.json. Recording.Revision makes it a whole path.
	Folder string `json:"folder"`
}

var notInFolderName = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// revisionFiles returns the content of a revision's folder, by path.
func revisionFiles(set *evaluator.PolicySet, previous string, config []byte) map[string][]byte {
	sources, keeps := set.Sources()
	revision := Revision{Revision: set.Revision(), Sources: []RevisionSource{}}
	if keeps {
		revision.KeptFrom = previous
	}
	files := map[string][]byte{}
	for i, source := range sources {
		label := strings.Trim(notInFolderName.ReplaceAllString(source.Name, "-"), "-.")
		folder := fmt.Sprintf("%d-%.100s", i+1, label)
		count := len(files)
		for _, file := range source.Files {
			if evaluator.IsPolicyFile(file.Name) {
				files[path.Join(folder, file.Name)] = file.Data
			}
		}
		if len(files) > count {
			revision.Sources = append(revision.Sources, RevisionSource{Name: source.Name, Folder: folder})
		}
	}
	text, _ := json.MarshalIndent(revision, "", "  ") // of strings, which cannot fail
	files[revisionFile] = append(text, '\n')
	if config != nil {
		files[configFile] = config
	}
	return files
}

// writeRevision makes a revision's folder appear whole, unless it is there already.
func writeRevision(dir, revision string, files map[string][]byte, room *allowance) error {
	target := filepath.Join(dir, revisionsDir, revision)
	if _, err := os.Stat(target); err == nil {
		return nil
	}
	draft, err := os.MkdirTemp(filepath.Dir(target), ".draft-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	for name, text := range files {
		local, err := filepath.Localize(name)
		if err != nil {
			return fmt.Errorf("policy file %q: %w", name, err)
		}
		local = filepath.Join(draft, local)
		if err := room.take(len(text)); err != nil {
			return err
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(local), dirMode),
			os.WriteFile(local, text, fileMode)); err != nil {
			return err
		}
	}
	err = errors.Join(os.Chmod(draft, dirMode), os.Rename(draft, target))
	if errors.Is(err, fs.ErrExist) { // another replica was first
		return nil
	}
	return err
}

// Revision reads where the files of a revision are.
func (r *Recording) Revision(revision string) (*Revision, error) {
	folder := filepath.Join(r.dir, revisionsDir, revision)
	file := filepath.Join(folder, revisionFile)
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) || !filepath.IsLocal(revision) {
		return nil, fmt.Errorf("%s: the recording has no files of revision %q of the policies", r.dir, revision)
	} else if err != nil {
		return nil, err
	}
	found := &Revision{}
	if err := json.Unmarshal(text, found); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	for i, source := range found.Sources {
		if !filepath.IsLocal(source.Folder) {
			return nil, fmt.Errorf("%s: the folder %q is outside the revision", file, source.Folder)
		}
		found.Sources[i].Folder = filepath.Join(folder, source.Folder)
	}
	if _, err := os.Stat(filepath.Join(folder, configFile)); err == nil {
		found.Config = filepath.Join(folder, configFile)
	}
	return found, nil
}

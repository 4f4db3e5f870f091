package folder

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxLinkHops is Linux's limit for one path.
const maxLinkHops = 40

// resolve returns where path leads from the folder dir. It differs from
// filepath.EvalSymlinks in telling the observer of every link on the way, since
// a change to any of them changes the answer, and of the end, even if missing.
func (s *scan) resolve(dir, path string) (string, fs.FileInfo, error) {
	at, rest := splitPath(dir, path)
	for hops := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		if err != nil {
			s.observer.entry(next)
			info, err = os.Lstat(next) // it may have come just before the watch
		}
		if err != nil {
			return "", nil, err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		hops++
		if hops > maxLinkHops {
			return "", nil, errors.New("its symbolic links form a loop")
		}
		target, err := s.follow(next)
		if err != nil {
			return "", nil, err
		}
		var parts []string
		at, parts = splitPath(at, target)
		rest = append(parts, rest...)
	}
	s.observer.entry(at)
	info, err := os.Lstat(at)
	return at, info, err
}

// splitPath returns the folder where path starts, and its steps from there.
func splitPath(dir, path string) (string, []string) {
	const separator = string(filepath.Separator)
	if filepath.IsAbs(path) {
		volume := filepath.VolumeName(path)
		dir, path = volume+separator, path[len(volume):]
	}
	return dir, strings.Split(path, separator)
}

// follow reads each link once in a scan, so that all files come from one version.
func (s *scan) follow(link string) (string, error) {
	if target, ok := s.links[link]; ok {
		return target, nil
	}
	s.observer.entry(link)
	target, err := os.Readlink(link)
	if err == nil {
		s.links[link] = target
	}
	return target, err
}

// linksMoved reports whether a link was swapped during the scan. Its old
// target may then have been half deleted by the time that it was listed.
func (s *scan) linksMoved() bool {
	for link, target := range s.links {
		if now, err := os.Readlink(link); err != nil || now != target {
			return true
		}
	}
	return false
}

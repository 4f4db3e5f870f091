package configmap

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

// A ConfigMap's last good content is stored in a second ConfigMap, its copy.
// Every version of the format must keep the name, the label and formatAnnotation.
const (
	copyLabelValue    = "last-good" // of Label, so that one watch gives sources and copies in step
	copyInfix         = "-last-good-"
	formatAnnotation  = "policy-scheduler/format"
	versionAnnotation = "policy-scheduler/source-version"
	copyFormat        = 1
	archiveKey        = "files.tar.gz" // compressed, so that a full source fits
	maxArchiveSize    = 8 << 20        // unpacked: 1 MiB of content, and headers for folder.MaxFiles
)

var errNewerFormat = errors.New("a newer policy-scheduler wrote it")

// copyName depends on the UID, so that a ConfigMap's own copy can be told from a namesake's.
func copyName(source *corev1.ConfigMap) string {
	sum := sha256.Sum256([]byte(source.UID))
	return fmt.Sprintf("%s%s%x", shortName(source), copyInfix, sum[:5])
}

// shortName leaves room for a suffix.
func shortName(object *corev1.ConfigMap) string {
	return strings.TrimRight(object.Name[:min(len(object.Name), 200)], ".-")
}

// storedCopy is a copy as read from the cluster.
type storedCopy struct {
	object  *corev1.ConfigMap
	files   []evaluator.File
	version string // the source's resourceVersion when it had these files
	err     error  // why it cannot be used
}

// newerThan reports whether there is a copy, and it is of a later version than c, which may be nil.
func (s *storedCopy) newerThan(c *layers.Content) bool {
	return s != nil && (c == nil || laterVersion(s.version, c.Version) && !layers.SameFiles(s.files, c.Files))
}

func encodeCopy(source *corev1.ConfigMap, c *layers.Content) (*corev1.ConfigMap, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	for _, file := range c.Files {
		if err := archive.WriteHeader(&tar.Header{Name: file.Name, Mode: 0o644, Size: int64(len(file.Data))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(file.Data); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(archive.Close(), zipper.Close()); err != nil {
		return nil, err
	}
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name: copyName(source), Namespace: source.Namespace,
			Labels:          map[string]string{Label: copyLabelValue},
			Annotations:     map[string]string{formatAnnotation: strconv.Itoa(copyFormat), versionAnnotation: c.Version},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: source.Name, UID: source.UID}},
		},
		BinaryData: map[string][]byte{archiveKey: packed.Bytes()},
	}, nil
}

func decodeCopy(object *corev1.ConfigMap) *storedCopy {
	stored := &storedCopy{object: object, version: object.Annotations[versionAnnotation]}
	var err error
	format, _ := strconv.Atoi(object.Annotations[formatAnnotation]) // 0 if it is no number
	switch {
	case format > copyFormat:
		stored.err = fmt.Errorf("the stored copy %s has format %d, so %w; upgrade, or delete the copy",
			object.Name, format, errNewerFormat)
	case format < 1:
		err = fmt.Errorf("the annotation %s is not a version", formatAnnotation)
	default:
		stored.files, err = unpack(object.BinaryData[archiveKey])
	}
	if err != nil {
		stored.err = fmt.Errorf("the stored copy %s is corrupt: %w", object.Name, err)
	}
	return stored
}

func unpack(packed []byte) (files []evaluator.File, err error) {
	unzipper, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(io.LimitReader(unzipper, maxArchiveSize+1)) // to the end, where the checksum is
	if err != nil {
		return nil, err
	}
	errSize := fmt.Errorf("it unpacks to more than %d MiB", maxArchiveSize>>20)
	if len(plain) > maxArchiveSize {
		return nil, errSize
	}
	archive := tar.NewReader(bytes.NewReader(plain))
	for room := int64(maxArchiveSize); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		room -= header.Size
		if room < 0 { // a sparse file is larger than its archive
			return nil, errSize
		}
		data, err := io.ReadAll(archive)
		if err != nil {
			return nil, err
		}
		files = append(files, evaluator.File{Name: header.Name, Data: data})
	}
}

package config

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/internal/config/profiles"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

const (
	maxFileSize = 1 << 20
	fileKind    = "KubeSchedulerConfiguration"
)

// readFile decodes strictly. Its errors name the field; the caller adds the file.
func readFile(path string) (*schedulerv1.KubeSchedulerConfiguration, error) {
	text, err := readText(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, err
	}
	document, err := onlyDocument(text)
	if err != nil {
		return nil, err
	}
	if err := checkOutline(document); err != nil {
		return nil, err
	}
	var file schedulerv1.KubeSchedulerConfiguration
	unknown, err := strictjson.UnmarshalStrict(document, &file)
	if err := cmp.Or(profiles.ExplainMismatch(err), errors.Join(unknown...)); err != nil {
		return nil, err
	}
	return &file, checkSupported(&file)
}

func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, errors.New("the file is larger than 1 MiB")
	}
	return textfile.Decode(data)
}

// onlyDocument returns the file's one YAML document as JSON.
func onlyDocument(text []byte) ([]byte, error) {
	var found []byte
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
		part, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		document, err := yaml.YAMLToJSONStrict(part)
		switch {
		case err != nil:
			// Only the whole text gives the right line number.
			_, inWhole := yaml.YAMLToJSONStrict(text)
			return nil, cmp.Or(inWhole, err)
		case string(document) == "null":
		case found != nil:
			return nil, errors.New("the file has several YAML documents; keep only the " + fileKind)
		default:
			found = document
		}
	}
	if !bytes.HasPrefix(found, []byte("{")) {
		return nil, errors.New("the file does not hold a " + fileKind)
	}
	return found, nil
}

// checkOutline finds the mistakes that strict decoding would report without
// naming their cause: another kind of object, and a malformed duration.
func checkOutline(document []byte) error {
	var outline struct {
		metav1.TypeMeta
		LeaderElection map[string]json.RawMessage `json:"leaderElection"`
	}
	if err := json.Unmarshal(document, &outline); err != nil {
		return profiles.ExplainMismatch(err)
	}
	if outline.Kind != fileKind {
		return fmt.Errorf("kind: found %q; use %s", outline.Kind, fileKind)
	}
	if version := schedulerv1.SchemeGroupVersion.String(); outline.APIVersion != version {
		return fmt.Errorf("apiVersion: found %q; use %s", outline.APIVersion, version)
	}
	for _, field := range []string{"leaseDuration", "renewDeadline", "retryPeriod"} {
		if raw, ok := outline.LeaderElection[field]; ok && new(metav1.Duration).UnmarshalJSON(raw) != nil {
			return fmt.Errorf("leaderElection.%s: %s is not a duration such as 15s", field, raw)
		}
	}
	return nil
}

// checkSupported refuses what would change placement and cannot be honoured.
// Fields that only tune kube-scheduler's speed are accepted and have no effect.
func checkSupported(file *schedulerv1.KubeSchedulerConfiguration) error {
	if len(file.Extenders) > 0 {
		return errors.New("extenders: not supported; write the rule as a policy")
	}
	if file.Parallelism != nil && *file.Parallelism < 1 {
		return fmt.Errorf("parallelism: %d is too small; use 1 or more", *file.Parallelism)
	}
	return checkPercentage(file.PercentageOfNodesToScore)
}

func checkPercentage(percentage *int32) error {
	if percentage != nil && (*percentage < 0 || *percentage > 100) {
		return fmt.Errorf("percentageOfNodesToScore: %d is out of range; use 0 to 100", *percentage)
	}
	return nil
}

// profileNames returns nothing for a lone profile without a name. kube-scheduler
// would call it default-scheduler, and we would then compete for every pod.
func profileNames(all []schedulerv1.KubeSchedulerProfile) ([]string, error) {
	var names []string
	for i, profile := range all {
		var err error
		switch name := profile.SchedulerName; {
		case name == nil && len(all) == 1:
		case name == nil:
			err = errors.New("missing; each of several profiles needs a name")
		case slices.Contains(names, *name):
			err = fmt.Errorf("%q is used twice", *name)
		default:
			names, err = append(names, *name), checkName(*name)
		}
		if err != nil {
			return nil, fmt.Errorf("profiles[%d].schedulerName: %w", i, err)
		}
	}
	return names, nil
}

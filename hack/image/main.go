// Command image packs Linux binaries of the scheduler, one for each platform, into an OCI image.
// It needs no container engine and no base image. hack/image.sh builds the binaries and runs it.
//
//	image -o FOLDER [-push NAME] BINARY...
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

type options struct {
	folder   string
	push     string
	version  string
	binaries []string
}

func main() {
	var opts options
	flag.StringVar(&opts.folder, "o", "dist/image", "`folder` that gets the image, as an OCI layout")
	flag.StringVar(&opts.push, "push", "", "also push the image under this `name`; without a tag, the version is the tag")
	flag.StringVar(&opts.version, "version", "devel", "the version that the image is labelled with")
	flag.Parse()
	opts.binaries = flag.Args()
	if err := run(context.Background(), opts, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options, out io.Writer) error {
	if len(opts.binaries) == 0 {
		return errors.New("name at least one binary")
	}
	index, err := buildIndex(opts.binaries, opts.version)
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if err := writeLayout(opts.folder, index, tagFor(opts.version)); err != nil {
		return fmt.Errorf("writing %s: %w", opts.folder, err)
	}
	fmt.Fprintf(out, "%s (OCI layout, %s)\n", opts.folder, digest)
	if opts.push == "" {
		return nil
	}

	// Strict validation refuses a name with no registry, which would otherwise mean Docker Hub.
	tag, err := name.NewTag(withTag(opts.push, tagFor(opts.version)), name.StrictValidation)
	if err != nil {
		return fmt.Errorf("IMAGE: %q is not REGISTRY/REPOSITORY or REGISTRY/REPOSITORY:TAG: %w", opts.push, err)
	}
	err = remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if err != nil {
		return fmt.Errorf("pushing %s: %w", tag, err)
	}
	fmt.Fprintf(out, "%s@%s (pushed)\n", tag, digest)
	return nil
}

// writeLayout makes index the only image that the layout in folder names.
func writeLayout(folder string, index v1.ImageIndex, tag string) error {
	written, err := layout.Write(folder, empty.Index)
	if err != nil {
		return err
	}
	return written.AppendIndex(index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": tag}))
}

// tagFor replaces the one character of a version that a tag may not have, as Helm does.
func tagFor(version string) string { return strings.ReplaceAll(version, "+", "_") }

// withTag adds tag to an image's name that has none. A colon before the last slash is a registry's port.
func withTag(image, tag string) string {
	if strings.Contains(path.Base(image), ":") {
		return image
	}
	return image + ":" + tag
}

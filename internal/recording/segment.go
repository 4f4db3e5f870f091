package recording

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// endReserve is the room that is kept under the cap for a segment's last line.
const endReserve = 1 << 10

var errCapReached = errors.New("the size cap was reached")

// allowance is how many more bytes a recording may take.
type allowance struct{ left int64 }

func (a *allowance) take(bytes int) error {
	if int64(bytes) > a.left {
		return errCapReached
	}
	a.left -= int64(bytes)
	return nil
}

// file is an *os.File.
type file interface {
	io.WriterAt
	Truncate(size int64) error
	Sync() error
	Close() error
}

// segmentWriter gathers lines, and writes them as one gzip member at each flush.
type segmentWriter struct {
	file    file
	room    *allowance
	size    int64 // of the whole members in the file
	pending bytes.Buffer
	packed  bytes.Buffer
	packer  *gzip.Writer
}

func (w *segmentWriter) add(l line) error { return json.NewEncoder(&w.pending).Encode(l) }

// flush loses the gathered lines if it fails, and leaves the file as it was.
func (w *segmentWriter) flush() error {
	if w.pending.Len() == 0 {
		return nil
	}
	w.packed.Reset()
	if w.packer == nil {
		w.packer = gzip.NewWriter(nil)
	}
	w.packer.Reset(&w.packed)
	_, _ = w.pending.WriteTo(w.packer) // into memory, which cannot fail
	_ = w.packer.Close()
	if err := w.room.take(w.packed.Len()); err != nil {
		return err
	}
	if _, err := w.file.WriteAt(w.packed.Bytes(), w.size); err != nil {
		_ = w.file.Truncate(w.size) // if this fails too, readers pass over the torn member
		return err
	}
	w.size += int64(w.packed.Len())
	return nil
}

// close writes the last line, in the place of any that are gathered.
func (w *segmentWriter) close(last line) error {
	w.pending.Reset()
	w.room.left += endReserve
	return errors.Join(w.add(last), w.flush(), w.file.Sync(), w.file.Close())
}

// errStop ends readSegment early, with no error.
var errStop = errors.New("stop")

// readSegment calls visit with each line of the whole members of a file. A last member that is torn is passed over.
func readSegment(path string, visit func(*line) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	in := bufio.NewReader(f)
	var unpacker gzip.Reader
	var member bytes.Buffer
	number := 0
	for {
		member.Reset()
		err := unpacker.Reset(in)
		if err == nil {
			unpacker.Multistream(false)
			_, err = member.ReadFrom(io.LimitReader(&unpacker, maxMemberBytes+1))
		}
		atEnd := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || err != nil && onlyZerosLeft(in)
		switch {
		case number == 0 && errors.Is(err, gzip.ErrHeader):
			return fmt.Errorf("%s: not a recording: it is not packed with gzip", path)
		case number == 0 && atEnd:
			return fmt.Errorf("%s: %w", path, errTornAtStart)
		case atEnd:
			return nil
		case err != nil:
			return fmt.Errorf("%s: the file is damaged after line %d: %w", path, number, err)
		case member.Len() > maxMemberBytes:
			return fmt.Errorf("%s: the part after line %d is larger than the limit of %d MiB", path, number,
				maxMemberBytes>>20)
		}
		for text := range bytes.Lines(member.Bytes()) {
			number++
			var l line
			err := json.Unmarshal(text, &l)
			if number == 1 {
				err = checkFormat(l)
			}
			if err == nil {
				err = visit(&l)
			}
			if errors.Is(err, errStop) {
				return nil
			} else if err != nil {
				return fmt.Errorf("%s:%d: %w", path, number, err)
			}
		}
	}
}

var errTornAtStart = errors.New("the file is torn: it ends before the cluster's first state does")

// onlyZerosLeft tells the end of a file that was not written out before the power failed.
func onlyZerosLeft(in io.ByteReader) bool {
	for zeros := 0; ; zeros++ {
		if b, err := in.ReadByte(); err != nil || b != 0 {
			return zeros > 0 && errors.Is(err, io.EOF)
		}
	}
}

func checkFormat(first line) error {
	switch {
	case first.Format != formatName:
		return fmt.Errorf("not a recording: the first line does not name the format %q", formatName)
	case first.Version < 1 || first.Version > formatVersion:
		return fmt.Errorf("the recording has format version %d, and this program reads up to %d; use release %q or a later one",
			first.Version, formatVersion, first.Program)
	}
	return nil
}

// isFull reports whether an error tells of the cap, or of a disk with no room.
func isFull(err error) bool {
	return errors.Is(err, errCapReached) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

package file

import (
	"bytes"
	"io/fs"
	"os"
	"time"
)

// How long content must stay the same before it is taken to be complete.
const (
	// An overwrite empties a file before it fills it.
	emptySettles = 10 * quietPeriod
	// A script may write a file in several steps.
	overwriteSettles = time.Second
	// The start of the previous content is just what an unfinished overwrite looks like.
	shortenedSettles = 3 * time.Second
)

// writers is what the system tells of the programs that have a file open for writing.
type writers int

const (
	writersUnknown writers = iota
	noWriters
	someWriters
)

// A snapshot is one reading of the file.
type snapshot struct {
	data    []byte
	info    fs.FileInfo
	writers writers // asked only if mayBeCutOff
}

// mayBeCutOff reports whether the start of a document like this could pass for a
// whole one. That is so for YAML. It is not for JSON, which must close its brackets.
func mayBeCutOff(data []byte) bool {
	text := bytes.TrimLeft(data, "\ufeff \t\r\n")
	return len(text) > 0 && !bytes.ContainsAny(text[:1], "[{/")
}

// unsettledFor returns how much longer the content must stay as it has been since
// the given time. The previous snapshot is the one last returned by Read, or nil.
func (s snapshot) unsettledFor(previous *snapshot, since time.Time) time.Duration {
	switch {
	case len(s.data) == 0:
		return emptySettles - time.Since(since)
	case !mayBeCutOff(s.data) || !s.info.Mode().IsRegular() || previous != nil && bytes.Equal(previous.data, s.data):
		return 0
	case s.writers == someWriters:
		return quietPeriod
	case s.writers == noWriters && (previous == nil || !os.SameFile(previous.info, s.info)):
		return 0 // a finished file was renamed into place
	case previous == nil:
		return overwriteSettles - max(time.Since(since), time.Since(s.info.ModTime()))
	case bytes.HasPrefix(previous.data, s.data):
		return shortenedSettles - time.Since(since)
	}
	return overwriteSettles - time.Since(since)
}

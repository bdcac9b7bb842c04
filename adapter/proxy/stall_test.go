package proxy

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

func TestUploadStaysEndedOnceTheServerHasClosedIt(t *testing.T) {
	u := &upload{ReadCloser: io.NopCloser(strings.NewReader("body"))}
	if _, err := io.ReadAll(u); err != nil {
		t.Fatal(err)
	}
	u.ReadCloser = io.NopCloser(iotest.ErrReader(http.ErrBodyReadAfterClose))
	if _, err := io.ReadAll(u); err != nil || u.broken.Load() {
		t.Errorf("got %v, want a clean end", err)
	}
}

// Package respond watches how a handler answers.
package respond

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"net/http"
)

// A Writer notes a response's status, and keeps the abilities of the writer that
// it wraps: streaming, sendfile, deadlines and upgrades.
type Writer struct {
	http.ResponseWriter
	OnHijack func() // may be nil

	status int
}

// CopyBack undoes the harm of serving a copy of a request. Outer middleware looks
// in the original for the pattern that matched, and the server for the form whose
// temporary files it must remove.
func CopyBack(original, served *http.Request) {
	if original.Pattern != served.Pattern || original.MultipartForm != served.MultipartForm {
		original.Pattern, original.MultipartForm = served.Pattern, served.MultipartForm
	}
}

// Status returns the first final status that the handler gave, or 200.
func (w *Writer) Status() int { return cmp.Or(w.status, http.StatusOK) }

// WriteHeader implements [http.ResponseWriter].
func (w *Writer) WriteHeader(status int) {
	if w.status == 0 && status >= http.StatusOK {
		w.status = status
	}
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap serves [http.ResponseController].
func (w *Writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Flush implements [http.Flusher].
func (w *Writer) Flush() { _ = w.FlushError() }

// FlushError serves [http.ResponseController].
func (w *Writer) FlushError() error { return http.NewResponseController(w.ResponseWriter).Flush() }

// Hijack implements [http.Hijacker].
func (w *Writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffer, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil && w.OnHijack != nil {
		w.OnHijack()
	}
	return conn, buffer, err
}

// ReadFrom implements [io.ReaderFrom].
func (w *Writer) ReadFrom(r io.Reader) (int64, error) { return io.Copy(w.ResponseWriter, r) }

// WriteString implements [io.StringWriter].
func (w *Writer) WriteString(s string) (int, error) { return io.WriteString(w.ResponseWriter, s) }

// CloseNotify is what Gin's streams still ask of every writer.
func (w *Writer) CloseNotify() <-chan bool {
	if notifier, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}

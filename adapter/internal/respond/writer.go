// Package respond watches how a handler answers.
package respond

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"net/http"
)

// A Call is told how its response goes.
type Call interface {
	Replied()
	Upgraded()
	RetryForbidden() bool
}

// RetryHeader is documented in package adapter.
const RetryHeader = "Sluice-Retry"

// A Writer notes a response's status, and keeps the abilities of the writer that
// it wraps: streaming, sendfile, deadlines and upgrades.
type Writer struct {
	http.ResponseWriter
	Call Call

	status  int32
	written int32 // stops counting past buffered
}

// buffered is about how much of a body the server and the kernel take without
// waiting for the client. A longer body is a stream, whose pace the client sets.
const buffered = 32 << 10

// Writing is to be called before n bytes of the body are written.
func (w *Writer) Writing(n int) {
	if w.written > buffered {
		return
	}
	if w.written += int32(min(n, buffered+1)); w.written > buffered {
		w.Call.Replied()
	}
}

// Flushing is to be called before the response is flushed.
func (w *Writer) Flushing() { w.Writing(buffered + 1) }

// Write implements [http.ResponseWriter].
func (w *Writer) Write(data []byte) (int, error) {
	w.Writing(len(data))
	return w.ResponseWriter.Write(data)
}

// Status returns the first final status that the handler gave, or 200.
func (w *Writer) Status() int { return cmp.Or(int(w.status), http.StatusOK) }

// WriteHeader implements [http.ResponseWriter].
func (w *Writer) WriteHeader(status int) {
	if w.status == 0 && status >= http.StatusOK {
		w.status = int32(status)
	}
	if status >= http.StatusBadRequest && w.Call.RetryForbidden() {
		w.Header().Set(RetryHeader, "no")
	}
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap serves [http.ResponseController].
func (w *Writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Flush implements [http.Flusher].
func (w *Writer) Flush() { _ = w.FlushError() }

// FlushError serves [http.ResponseController].
func (w *Writer) FlushError() error {
	w.Flushing()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Hijack implements [http.Hijacker].
func (w *Writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffer, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.Call.Upgraded()
	}
	return conn, buffer, err
}

// ReadFrom implements [io.ReaderFrom].
func (w *Writer) ReadFrom(r io.Reader) (int64, error) {
	n := int64(buffered + 1) // a body of unknown length is a stream
	if limited, ok := r.(*io.LimitedReader); ok {
		n = min(n, limited.N)
	}
	w.Writing(int(n))
	return io.Copy(w.ResponseWriter, r)
}

// WriteString implements [io.StringWriter].
func (w *Writer) WriteString(s string) (int, error) {
	w.Writing(len(s))
	return io.WriteString(w.ResponseWriter, s)
}

// CloseNotify is what Gin's streams still ask of every writer.
func (w *Writer) CloseNotify() <-chan bool {
	if notifier, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}

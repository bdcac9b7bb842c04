package web

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
)

const (
	// MaxReaders is how many requests one [Buffered] handler serves at once.
	MaxReaders = 64
	// sendTimeout is how long a client has to read a response.
	sendTimeout = 30 * time.Second
)

// Buffered protects a process from the readers of a large response. It runs next
// for one request at a time, into a compressed buffer, and only then sends. A
// client that stops reading therefore holds the compressed bytes, and not the
// hundred times more that it took to make them. It is cut off after 30 seconds.
func Buffered(next http.Handler) http.Handler {
	readers, turn := make(chan struct{}, MaxReaders), make(chan struct{}, 1)
	render := func(r *http.Request) *recording {
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
			return record(next, r)
		case <-r.Context().Done():
			return nil
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case readers <- struct{}{}:
			defer func() { <-readers }()
			if response := render(r); response != nil {
				response.send(w, r)
			}
		default:
			w.Header().Set("Retry-After", "1")
			http.Error(w, "too many clients are reading this at once", http.StatusServiceUnavailable)
		}
	})
}

// A recording is a response whose body is kept compressed.
type recording struct {
	io.Writer // compresses into body

	header http.Header
	status int
	body   bytes.Buffer
}

func (c *recording) Header() http.Header    { return c.header }
func (c *recording) WriteHeader(status int) { c.status = status }

var compressors = sync.Pool{New: func() any {
	compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return compressor
}}

func record(h http.Handler, r *http.Request) *recording {
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	c := &recording{Writer: compressor, header: make(http.Header), status: http.StatusOK}
	compressor.Reset(&c.body)
	h.ServeHTTP(c, r)
	_ = compressor.Close() // writes to memory
	c.Writer = nil
	return c
}

func (c *recording) send(w http.ResponseWriter, r *http.Request) {
	// A server's own WriteTimeout, if it is shorter, stays.
	server, _ := r.Context().Value(http.ServerContextKey).(*http.Server)
	if server == nil || server.WriteTimeout <= 0 || server.WriteTimeout > sendTimeout {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(sendTimeout)) // not every writer has one
	}
	maps.Copy(w.Header(), c.header)
	w.Header().Add("Vary", "Accept-Encoding")
	var body io.Reader = &c.body
	if acceptsGzip(r) {
		w.Header().Set("Content-Encoding", "gzip")
	} else {
		body, _ = gzip.NewReader(body) // record wrote it
	}
	w.WriteHeader(c.status)
	_, _ = io.Copy(w, body) // fails only if the client has gone
}

// acceptsGzip reports whether the request lists gzip, with a weight above 0.
func acceptsGzip(r *http.Request) bool {
	for coding := range strings.SplitSeq(r.Header.Get("Accept-Encoding"), ",") {
		if name, params, _ := mime.ParseMediaType(coding); name == "gzip" {
			weight, _ := strconv.ParseFloat(cmp.Or(params["q"], "1"), 64)
			return weight > 0
		}
	}
	return false
}

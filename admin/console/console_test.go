package console

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/internal/admintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fixture is a console on a rule file.
type fixture struct {
	*Console
	t      *testing.T
	path   string
	source string // the file's name as a source
	logs   *admintest.Process
}

func ruleFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "rules.json")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func start(t *testing.T, path string, options Options) *fixture {
	t.Helper()
	source, err := datasource.Open(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = source.Close() })
	f := &fixture{t: t, path: path, source: source.Name(), logs: admintest.Start(t)}
	options.Logger = f.logs.Logger
	f.Console, err = New([]*datasource.Source{source}, &options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func (f *fixture) stored() string {
	data, err := os.ReadFile(f.path)
	require.NoError(f.t, err)
	return string(data)
}

// newRequest is what the console's own page sends from the same machine.
func newRequest(method, path string, e edit, header http.Header) *http.Request {
	body, _ := json.Marshal(e)
	r := httptest.NewRequest(method, "http://127.0.0.1:9091/"+path, bytes.NewReader(body))
	r.RemoteAddr = "127.0.0.1:5000"
	r.Header.Set("Content-Type", "application/json")
	maps.Copy(r.Header, header)
	return r
}

func (f *fixture) send(r *http.Request) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	f.ServeHTTP(response, r)
	return response
}

func answerTo[T any](f *fixture, r *http.Request) (answer T) {
	f.t.Helper()
	response := f.send(r)
	require.Equal(f.t, http.StatusOK, response.Code, "%s: %s", r.URL, response.Body)
	require.NoError(f.t, json.Unmarshal(response.Body.Bytes(), &answer))
	return answer
}

func get[T any](f *fixture, path string) T {
	f.t.Helper()
	return answerTo[T](f, newRequest(http.MethodGet, path, edit{}, nil))
}

func post[T any](f *fixture, path string, e edit) T {
	f.t.Helper()
	return answerTo[T](f, newRequest(http.MethodPost, path, e, nil))
}

// begin returns an edit that replaces the stored document with text.
func (f *fixture) begin(text string) edit {
	f.t.Helper()
	stored, err := f.documents[0].read(f.t.Context())
	require.NoError(f.t, err)
	current, err := f.documents[0].textOf(stored)
	require.NoError(f.t, err)
	return edit{documentText: documentText{f.source, text, current.Revision}, Original: current.Text}
}

// A member is an instance that follows a rule file.
type member struct {
	*admintest.Process
	server  *httptest.Server
	address string
	binding *datasource.Binding
}

func startMember(t *testing.T, path string) *member {
	t.Helper()
	m := &member{Process: admintest.Start(t)}
	m.binding = m.Follow(path)
	m.server = httptest.NewServer(admin.New(m.Engine, admin.WithSources(m.binding)))
	t.Cleanup(m.server.Close)
	m.address = m.server.Listener.Addr().String()
	return m
}

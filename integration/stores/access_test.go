package stores

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/internal/testserver"
)

const (
	tokenTTL    = 3 * time.Second
	wrongSecret = "0bad5ec4-0000-4000-8000-0bad5ec40000"
)

func credentials(t *site) {
	dir := t.TempDir()
	copies := datasource.WithCopyDir(dir)
	t, link := t.behindProxy()
	wrong := t.with(func(s *site) {
		s.password = wrongSecret
		if s.params.Has("token") {
			s.params.Set("token", wrongSecret)
		}
	})
	anonymous := t.with(func(s *site) {
		s.user = ""
		s.params.Del("token")
	})

	f := t.follow(1, copies, datasource.WithPollInterval(time.Hour))
	shown := []any{f.Status()}
	if t.store.loginExpires {
		time.Sleep(2 * tokenTTL) // with no polls to keep it alive, the token expires
		t.publish(2)
		t.recovers(f, 2)
		if strings.Contains(f.Log(), "level=WARN") {
			t.Error("an expired token showed as trouble")
		}
		link.Cut() // the next watch needs a new token too
		f.AwaitHealth(datasource.Unreachable)
		link.Heal()
		f.AwaitHealth(datasource.OK)
		t.watchBrings(f, 1)
	}
	t.must(f.Close())

	for _, denied := range []*site{wrong, anonymous} {
		failed, bindErr := denied.bind()
		_, writeErr := denied.open().Write(t.Context(), datasourcetest.Limit(9), f.Status().Revision)
		if !errors.Is(bindErr, datasource.ErrDenied) || !errors.Is(writeErr, datasource.ErrDenied) && !errors.Is(writeErr, datasource.ErrReadOnly) {
			t.Errorf("Bind: %v\nWrite: %v\nwant ErrDenied of both", bindErr, writeErr)
		}
		shown = append(shown, bindErr, writeErr, failed.Log())
	}

	onCopy, err := wrong.bind(copies)
	t.must(err)
	awaitReads(onCopy, 4) // by now the backoff has grown
	began, before := time.Now(), link.Writes()
	status := awaitReads(onCopy, 2)
	if rate := float64(link.Writes()-before) / time.Since(began).Seconds(); rate > 15 {
		t.Errorf("a denied binding sends %.0f packets a second", rate)
	}
	if status.Health != datasource.Denied || !status.FromCopy {
		t.Errorf("status %+v, want denied and on the copy", status)
	}
	onCopy.WantLimits(1)

	link.Cut()
	_, downErr := t.bind()
	shown = append(shown, f.Log(), onCopy.Log(), status, downErr, t.open())
	files, err := os.ReadDir(dir)
	t.must(err)
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(dir, file.Name()))
		t.must(err)
		shown = append(shown, file.Name(), string(content))
	}
	t.wantNoSecret(fmt.Sprintf("%+v", shown))
}

func (t *site) wantNoSecret(text string) {
	t.Helper()
	for _, secret := range []string{t.server.Password, t.server.Token, wrongSecret} {
		for _, form := range []string{secret, url.QueryEscape(secret), url.PathEscape(secret), url.User(secret).String()} {
			if secret != "" && strings.Contains(text, form) {
				t.Errorf("the secret %q shows in:\n%s", form, text)
			}
		}
	}
}

func mutualTLS(t *site) {
	f := t.follow(1)
	t.write(2, f.Status().Revision)
	f.AwaitLimit(2)

	for what, change := range map[string]func(*site){
		"another authority":     func(s *site) { s.params.Set("tls-ca", testserver.NewCerts(t.T).CAFile) },
		"no client certificate": func(s *site) { s.params.Del("tls-cert"); s.params.Del("tls-key") },
		"no TLS":                func(s *site) { clear(s.params) },
	} {
		_, err := t.with(change).open().Read(t.Context())
		if err == nil || errors.Is(err, datasource.ErrNotFound) {
			t.Errorf("Read with %s: %v, want a failure to connect", what, err)
		}
		t.Logf("%s: %v", what, err)
	}
	_, err := t.with(func(s *site) { s.params.Set("tls-key", s.params.Get("tls-ca")) }).key().Open()
	if err == nil || !strings.Contains(err.Error(), "client certificate") {
		t.Errorf("Open with a bad key file: %v, want an error about the client certificate", err)
	}
}

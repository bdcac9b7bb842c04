package nacos_test

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/internal/testserver"
)

const tokenTTL = 14 * time.Second

func TestSecuredServer(t *testing.T) {
	testserver.SkipIfNacosSDKRaces(t)
	t.Parallel()
	// With this, Nacos 3 answers the login route of Nacos 2 with status 410.
	onlyV3 := testserver.WithArgs("--nacos.core.api.compatibility.client.enabled=false")
	run(t, testserver.Nacos(t, testserver.WithTokenTTL(tokenTTL), testserver.WithMutualTLS(), onlyV3), map[string]func(config){
		"LoginIsTheAuthor":     loginIsTheAuthor,
		"OutlivesItsToken":     outlivesItsToken,
		"BadCredentials":       badCredentials,
		"UserAddedLater":       userAddedLater,
		"BadCertificates":      badCertificates,
		"RenewedCertificate":   renewedCertificate,
		"LoginFailureIsOutage": loginFailureIsOutage,
	})
}

// as returns the config as seen with other credentials or certificates.
func (c config) as(user, password string, certs *testserver.Certs) config {
	c.Server = &testserver.Server{Addr: c.Server.Addr, User: user, Password: password, TLS: certs}
	return c
}

func outlivesItsToken(c config) {
	doc, src := c.seed(limit(1)), c.direct()
	c.awaitStored(src, limit(1))
	f := c.follow(src)
	time.Sleep(tokenTTL + time.Second) // the server's clock can't be faked
	c.eventually("a write", func() error {
		_, err := src.Write(c.Context(), limit(2), doc.Revision)
		return err
	})
	f.AwaitLimit(2)
	f.WantLimits(1, 2)
}

func loginIsTheAuthor(c config) {
	c.seedDescribed(limit(1))
	src := c.direct()
	c.eventually("a write", func() error { return c.publish(src, limit(2), nil) })
	c.wantMetadata(described)
	if versions, err := src.History(c.Context(), 1); err != nil || len(versions) != 1 || versions[0].Author != c.Server.User {
		c.Errorf("History = %+v, %v; want a version by %s", versions, err, c.Server.User)
	}
}

// By default Nacos 3 asks for a login on its admin API only.
func TestOnlyTheAdminAPIIsSecured(t *testing.T) {
	testserver.SkipIfNacosSDKRaces(t)
	if os.Getenv("CI") == "" {
		t.Skip("it starts a server of its own; set CI to run it")
	}
	c := newConfig(t, testserver.Nacos(t, testserver.WithAuth(), testserver.WithArgs("--nacos.core.auth.enabled=false")))
	c.seedDescribed(limit(1))
	for advice, src := range map[string]*datasource.Source{
		"set NACOS_USERNAME":    c.as("", "", nil).direct(),
		"refused the user name": c.as(c.Server.User, "wrong", nil).direct(),
	} {
		c.awaitStored(src, limit(1))
		wantError(t, c.publish(src, limit(2), nil), "description", advice)
		_, err := src.History(t.Context(), 1)
		wantError(t, err, advice)
	}
	c.must(c.publish(c.direct(), limit(2), nil))
	c.wantMetadata(described)
}

func badCredentials(c config) {
	const wrong = "wr0ng-s3cret"
	c.seed(limit(1))
	c.must(c.Server.AddNacosUser("powerless", wrong))
	for name, other := range map[string]config{
		"no credentials": c.as("", "", c.Server.TLS),
		"wrong password": c.as(c.Server.User, wrong, c.Server.TLS),
		"unknown user":   c.as("nobody", wrong, c.Server.TLS),
		"no permission":  c.as("powerless", wrong, c.Server.TLS),
	} {
		src := other.direct()
		c.eventually("a denial with "+name, func() error {
			_, errRead := src.Read(c.Context())
			_, errWrite := src.Write(c.Context(), limit(2), datasource.Absent)
			both := errors.Join(errRead, errWrite, errors.New("(want both denied)"))
			if strings.Contains(both.Error(), wrong) {
				c.Fatalf("%s: the password shows in %q", name, both)
			}
			if !errors.Is(errRead, datasource.ErrDenied) || !errors.Is(errWrite, datasource.ErrDenied) {
				return both
			}
			c.Logf("%s: %v", name, errRead)
			return nil
		})
	}
}

func userAddedLater(c config) {
	src := c.as("latecomer", "s3cret", c.Server.TLS).direct()
	says := func(text string) func() error {
		return func() error {
			if _, err := src.Read(c.Context()); !strings.Contains(err.Error(), text) {
				return err
			}
			return nil
		}
	}
	c.eventually("a refused login", says("refused the user name"))
	c.must(c.Server.AddNacosUser("latecomer", "s3cret"))
	c.eventually("a login, and so a refusal for want of permission", says("authorization failed"))
}

func badCertificates(c config) {
	c.seed(limit(1))
	good, strange := c.Server.TLS, testserver.NewCerts(c.T)
	for name, certs := range map[string]*testserver.Certs{
		"no TLS":                nil,
		"unknown server":        {CAFile: strange.CAFile, CertFile: good.CertFile, KeyFile: good.KeyFile},
		"unknown client":        {CAFile: good.CAFile, CertFile: strange.CertFile, KeyFile: strange.KeyFile},
		"no client certificate": {CAFile: good.CAFile},
	} {
		err := c.readError(c.as(c.Server.User, c.Server.Password, certs).direct())
		c.Logf("%s: %v", name, err)
		wantError(c.T, err, "cannot reach the gRPC port")
	}
}

// The SDK would exit the process over any of these files.
func renewedCertificate(c config) {
	if runtime.GOOS != "linux" {
		c.Skip("only on Linux is the SDK given a copy")
	}
	c.seed(limit(1))
	good, own := c.Server.TLS, testserver.NewCerts(c.T)
	own.CAFile = good.CAFile
	renew := func(from, to string) error {
		pem, err := os.ReadFile(from)
		return errors.Join(err, os.WriteFile(to, pem, 0o600))
	}
	link := testserver.NewNacosProxy(c.T, c.Server.Addr)
	src := c.open(c.as(c.Server.User, c.Server.Password, own).url(link.Addr))
	wantError(c.T, c.readError(src), "cannot reach the gRPC port")

	c.must(renew(good.CertFile, own.CertFile))
	wantError(c.T, c.readError(src), "cannot reach the gRPC port") // with the old key
	c.must(renew(good.KeyFile, own.KeyFile))
	c.awaitStored(src, limit(1))

	c.must(errors.Join(os.Truncate(own.KeyFile, 0), os.Remove(own.CertFile)))
	link.Cut()
	link.Heal()
	c.must(c.Put(limit(2)))
	c.awaitStored(src, limit(2))
}

// The server refuses a client that could not log in, but not for its credentials.
func loginFailureIsOutage(c config) {
	err := c.readError(c.open(c.url(c.Server.Addr) + "&context-path=/elsewhere"))
	wantError(c.T, err, "/elsewhere/", "status 404")
	if errors.Is(err, datasource.ErrDenied) {
		c.Errorf("%v counts as a denial", err)
	}
}

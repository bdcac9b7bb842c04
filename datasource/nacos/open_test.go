package nacos_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nacos-group/nacos-sdk-go/v2/common/logger"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/nacos"
	"github.com/sluice/sluice/internal/testserver"
)

func TestNames(t *testing.T) {
	for url, want := range map[string]string{
		"nacos://a/rules":                          "nacos://a:8848/rules?group=DEFAULT_GROUP&namespace=public",
		"nacos://a/rules?namespace=public&group=":  "nacos://a:8848/rules?group=DEFAULT_GROUP&namespace=public",
		"nacos://u:p@b:1,[::1]/x.json?namespace=n": "nacos://[::1]:8848,b:1/x.json?group=DEFAULT_GROUP&namespace=n",
		"nacos://a/规则?group=G&tls=true":            "nacos://a:8848/%E8%A7%84%E5%88%99?group=G&namespace=public",
	} {
		src, err := datasource.Open(t.Context(), url) // contacts nothing
		if err != nil {
			t.Fatal(err)
		}
		if src.Name() != want {
			t.Errorf("%s is named %s, want %s", url, src.Name(), want)
		}
		if err := src.Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestBadURLs(t *testing.T) {
	certs := testserver.NewCerts(t)
	for url, want := range map[string]string{
		"nacos:///rules":                        "no host",
		"nacos://a/two/parts":                   "data ID",
		"nacos://a/" + strings.Repeat("x", 257): "data ID must be 1 to 256",
		"nacos://a/rules?group=my%20group":      "group",
		"nacos://a/rules?namespace=a/b":         "namespace",
		"nacos://a/rules?tenant=n":              "unknown parameter",
		"nacos://a:65000/rules":                 "grpc-port",
		"nacos://a:0/rules":                     "1 to 65535",
		"nacos://a/rules?grpc-port=x":           "grpc-port",
		"nacos://user@a/rules":                  "NACOS_PASSWORD",
		"nacos://a/rules?plain-login=maybe":     "true or false",
		// The SDK would ignore the first two, and exit the process over the third.
		"nacos://a/rules?tls-ca=no-such-file":                                    "no-such-file",
		"nacos://a/rules?tls-cert=" + certs.CertFile:                             "both",
		"nacos://a/rules?tls-cert=" + certs.CAFile + "&tls-key=" + certs.KeyFile: "does not match",
	} {
		_, err := datasource.Open(t.Context(), url)
		wantError(t, err, want)
	}
}

func TestEnvironment(t *testing.T) {
	t.Setenv("NACOS_PASSWORD", "s3cret")
	config{T: t}.open("nacos://user@a/rules")

	t.Setenv("nacos_remote_client_rpc_tls_enable", "true")
	t.Setenv("nacos_remote_client_rpc_tls_trustCollectionChainPath", "no-such-file")
	_, err := datasource.Open(t.Context(), "nacos://user@a/rules")
	wantError(t, err, "no-such-file")
}

func TestNewRefusesOtherClients(t *testing.T) {
	_, err := nacos.New(nil, "rules", "")
	wantError(t, err, "clients.NewConfigClient")
}

func TestAbsentServer(t *testing.T) {
	testserver.SkipIfNacosSDKRaces(t)
	defer logger.SetLogger(zap.NewNop().Sugar())
	core, programsLog := observer.New(zap.ErrorLevel)
	logger.SetLogger(zap.New(core).Sugar())

	c := config{T: t}
	grpcAddr, err := net.ResolveTCPAddr("tcp", testserver.FreeAddr(t))
	c.must(err)
	src := c.open(fmt.Sprintf("nacos://user:s3cret@%s/rules?grpc-port=%d", testserver.FreeAddr(t), grpcAddr.Port))
	wantError(t, c.readError(src), "cannot reach the gRPC port of Nacos "+grpcAddr.String())
	_, err = src.Write(t.Context(), limit(1), datasource.Absent)
	wantError(t, err, "nothing was stored")

	if logged := fmt.Sprint(programsLog.All()); !strings.Contains(logged, "login") || strings.Contains(logged, "s3cret") {
		t.Errorf("the program's own SDK logger should get the failed login, without the password: %s", logged)
	}
	for _, name := range []string{"log", "cache"} {
		if _, err := os.Stat(filepath.Join(filepath.Dir(os.Args[0]), name)); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the SDK made its %s directory: %v", name, err)
		}
	}
}

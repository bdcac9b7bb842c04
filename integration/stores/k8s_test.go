package stores

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/datasource"
	"github.com/sluice/sluice/datasource/datasourcetest"
	"github.com/sluice/sluice/datasource/driver"
	_ "github.com/sluice/sluice/datasource/k8s"
	"github.com/sluice/sluice/internal/testserver"
)

// A site's name is CONFIGMAP or CONFIGMAP.KEY.
var kubernetesStore = store{
	scheme: "k8s",
	start:  testserver.Kubernetes,
	proxy:  testserver.NewProxy,
	put: func(server *testserver.Server, namespace, name string, data []byte) error {
		namespace = cmp.Or(namespace, "default")
		configMap, key := splitName(name)
		if data == nil {
			_, err := server.CallKubernetes(http.MethodDelete, configMapPath(namespace, configMap), "")
			return err
		}
		if _, err := server.CallKubernetes(http.MethodPatch, "/api/v1/namespaces/"+namespace+"?fieldManager=test",
			"{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}"); err != nil {
			return err
		}
		// Each key has a manager of its own, so that applying one keeps the others.
		manifest, _ := json.Marshal(map[string]any{
			"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]string{"name": configMap}, "data": map[string]string{key: string(data)},
		})
		_, err := server.CallKubernetes(http.MethodPatch, configMapPath(namespace, configMap)+"?force=true&fieldManager="+key, string(manifest))
		return err
	},
	spell: func(u *url.URL, params url.Values) {
		configMap, key := splitName(u.Path[1:])
		u.Path = path.Join("/", cmp.Or(params.Get("namespace"), "default"), configMap, key)
		params.Del("namespace")
	},
	ownTests: map[string]func(*site){
		"EmptyValue":        emptyValueIsRefused,
		"PollsAreCheap":     pollsAreCheap(500_000),
		"EveryKind":         everyKind(3), // a watch, and two for reads
		"ShippedRoles":      kubernetesShippedRoles,
		"BusyNeighbours":    kubernetesBusyNeighbours,
		"Refusals":          kubernetesRefusals,
		"BinaryData":        kubernetesBinaryData,
		"WrongKindOfServer": wrongKindOfServer("not a reply of the Kubernetes API"),
		"ClosesWhileFrozen": closesWhileFrozen,
	},
	skip:     map[string]string{"MutualTLS": "the API server never demands a certificate; TestHTTP has the same client with one"},
	heavy:    true,
	tooLarge: 1<<20 + 1,
}

func TestKubernetes(t *testing.T) {
	s := kubernetesStore
	s.start = func(tb testing.TB, _ ...testserver.Option) *testserver.Server {
		server := testserver.Kubernetes(tb)
		// A URL with no host must find this server, and never the cluster that the tests may run in.
		host, port, _ := net.SplitHostPort(server.Addr)
		tb.Setenv("KUBERNETES_SERVICE_HOST", host)
		tb.Setenv("KUBERNETES_SERVICE_PORT", port)
		return server
	}
	s.test(t)
}

func configMapPath(namespace, name string) string {
	return "/api/v1/namespaces/" + namespace + "/configmaps/" + name
}

func (t *site) kube(method, path, body string) []byte {
	t.Helper()
	reply, err := t.server.CallKubernetes(method, path, body)
	t.must(err)
	return reply
}

// applyToConfigMap labels the site's ConfigMap, and sets the given fields, written in YAML.
func (t *site) applyToConfigMap(fields string) error {
	_, err := t.server.CallKubernetes(http.MethodPatch, configMapPath("default", t.name)+"?force=true&fieldManager=neighbour",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: "+t.name+", labels: {team: shop}}, "+fields+"}")
	return err
}

// This follows role.yaml as a pod would, with a service account's token that is then replaced.
func kubernetesShippedRoles(t *site) {
	const accounts, rbac = "/api/v1/namespaces/shop/serviceaccounts", "/apis/rbac.authorization.k8s.io/v1/namespaces/shop/"
	t = t.inNamespace("shop").with(func(s *site) { s.name = "orders-rules" })
	t.publish(1)
	shipped, err := os.ReadFile("../../datasource/k8s/role.yaml")
	t.must(err)
	for manifest := range strings.SplitSeq(string(shipped), "\n---\n") {
		if strings.Contains(manifest, "kind: RoleBinding") {
			t.kube(http.MethodPost, rbac+"rolebindings", manifest)
			t.kube(http.MethodPost, rbac+"rolebindings", strings.NewReplacer("-reader", "-publisher", "name: orders\n", "name: ci\n").Replace(manifest+"\n"))
		} else {
			t.kube(http.MethodPost, rbac+"roles", manifest)
		}
	}
	dir := t.TempDir()
	podOf := func(account string) *site {
		t.kube(http.MethodPost, accounts, "metadata: {name: "+account+"}")
		var issued struct{ Status struct{ Token string } }
		t.must(json.Unmarshal(t.kube(http.MethodPost, accounts+"/"+account+"/token", "spec: {}"), &issued))
		file := filepath.Join(dir, account)
		t.must(os.WriteFile(file+".new", []byte(issued.Status.Token), 0o600))
		t.must(os.Rename(file+".new", file))
		return t.through("").with(func(s *site) {
			s.params = url.Values{"namespace": {"shop"}, "token-file": {file}, "tls-ca": {t.server.TLS.CAFile}}
		})
	}

	pod, publisher := podOf("orders"), podOf("ci")
	unpolled, err := pod.bind(datasource.Optional(), datasource.WithPollInterval(time.Hour))
	t.must(err)
	unpolled.AwaitLimit(1)
	t.watchBrings(unpolled, 2)
	_, err = pod.open().Write(t.Context(), datasourcetest.Limit(9), unpolled.Status().Revision)
	t.wantError(err, datasource.ErrDenied, "patch")
	publisher.write(3, unpolled.Status().Revision)
	unpolled.AwaitLimit(3)

	// The open watch would go on without rights, so only a read can notice.
	f := pod.follow(3, datasource.WithPollInterval(quickPoll))
	t.kube(http.MethodDelete, accounts+"/orders", "")
	f.AwaitHealth(datasource.Denied)
	podOf("orders")
	t.publish(4)
	f.AwaitLimit(4)
	f.WantLimits(3, 4)
}

func kubernetesBusyNeighbours(t *site) {
	f := t.follow(1)
	var neighbour sync.WaitGroup
	neighbour.Go(func() {
		for n := range 30 {
			if err := t.applyToConfigMap(fmt.Sprintf(`data: {other: "%d"}`, n)); err != nil {
				t.Error(err)
			}
		}
	})
	defer neighbour.Wait()
	src, revision := t.open(), f.Status().Revision
	for n := 2; n <= 10; n++ {
		var err error
		revision, err = src.Write(t.Context(), datasourcetest.Limit(n), revision)
		t.must(err)
	}
	neighbour.Wait()
	f.AwaitLimit(10)

	t.must(src.Delete(t.Context(), revision))
	f.Await("no rules", func(s datasource.Status) bool { return s.Rules == 0 })
	stored := t.kube(http.MethodGet, configMapPath("default", t.name), "")
	if !bytes.Contains(stored, []byte(`"data":{"other":"29"}`)) || !bytes.Contains(stored, []byte(`"team":"shop"`)) {
		t.Errorf("the other key or the label was lost: %s", stored)
	}
}

func kubernetesRefusals(t *site) {
	write := func(at *site, data []byte) error {
		_, err := at.open().Write(t.Context(), data, datasource.Absent)
		return err
	}
	nowhere := t.inNamespace("mistyped")
	t.wantError(nowhere.readError(), datasource.ErrNotFound, `namespace "mistyped"`)
	t.wantError(write(nowhere, datasourcetest.Limit(1)), driver.ErrNotStored, "mistyped", "not found")

	// The limit is on all keys together.
	t.must(write(t, padded(1, 600_000)))
	second := t.with(func(s *site) { s.name += ".second" })
	t.wantError(write(second, padded(1, 600_000)), datasource.ErrTooLarge)

	t.must(t.applyToConfigMap("immutable: true"))
	t.wantError(write(second, datasourcetest.Limit(1)), driver.ErrNotStored, "immutable")

	t.wantError(t.with(func(s *site) { clear(s.params) }).readError(), nil, "needs TLS")
}

// kubectl stores a file that is not UTF-8, as Windows PowerShell saves it, under binaryData.
func kubernetesBinaryData(t *site) {
	utf16 := []byte{0xFF, 0xFE}
	for _, b := range datasourcetest.Limit(5) {
		utf16 = append(utf16, b, 0)
	}
	_, err := t.open().Write(t.Context(), utf16, datasource.Absent)
	t.must(err)
	f, err := t.bind()
	t.must(err)
	t.write(6, f.Status().Revision)
	f.AwaitLimit(6)
	f.WantLimits(5, 6)
}

package stores

import (
	"testing"

	_ "github.com/sluice/sluice/datasource/nacos"
	"github.com/sluice/sluice/internal/testserver"
)

// What is peculiar to Nacos is tested beside its driver. So is an expired
// login, which takes longer than these scenarios allow.
var nacosStore = store{
	scheme: "nacos",
	start:  testserver.Nacos,
	proxy:  testserver.NewNacosProxy,
	put: func(server *testserver.Server, namespace, key string, data []byte) error {
		config := testserver.NacosConfig{Server: server, Namespace: namespace, DataID: key}
		if data == nil {
			return config.Delete()
		}
		return config.Put(data)
	},
	tooLarge:  10 << 20,
	lingering: testserver.NacosSDKGoroutines,
}

func TestNacos(t *testing.T) {
	testserver.SkipIfNacosSDKRaces(t)
	nacosStore.test(t)
}

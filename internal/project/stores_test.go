package project

import (
	"strings"
	"testing"
)

func TestAProgramLinksOnlyTheStoresThatItImports(t *testing.T) {
	clients := map[string]string{
		"nacos": "nacos-sdk-go", "etcd": "go.etcd.io", "consul": "hashicorp/consul", "redis": "go-redis",
		"zookeeper": "go-zookeeper", "k8s": "", "apollo": "", "http": "", // these three need only net/http
	}
	for store := range clients {
		linked := goList(t, "-deps", "./datasource", "./datasource/"+store)
		for other, client := range clients {
			if other != store && (strings.Contains(linked, "/datasource/"+other+"\n") || client != "" && strings.Contains(linked, client)) {
				t.Errorf("a program that imports the %s driver links %s", store, other)
			}
		}
		if strings.Contains(linked, "k8s.io") {
			t.Errorf("the %s driver links Kubernetes' libraries", store)
		}
	}
}

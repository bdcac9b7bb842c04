package main

// The stores that every command can open. Files need no import.
import (
	_ "github.com/sluice/sluice/datasource/apollo"
	_ "github.com/sluice/sluice/datasource/consul"
	_ "github.com/sluice/sluice/datasource/etcd"
	_ "github.com/sluice/sluice/datasource/http"
	_ "github.com/sluice/sluice/datasource/k8s"
	_ "github.com/sluice/sluice/datasource/nacos"
	_ "github.com/sluice/sluice/datasource/redis"
	_ "github.com/sluice/sluice/datasource/zookeeper"
)

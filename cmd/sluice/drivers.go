package main

// The stores that every command can open. Files need no import.
import (
	_ "github.com/sluice/sluice/datasource/consul"
	_ "github.com/sluice/sluice/datasource/etcd"
	_ "github.com/sluice/sluice/datasource/nacos"
)

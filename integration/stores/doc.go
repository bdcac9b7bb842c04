// Package stores tests the rule sources against real etcd, Consul and Nacos
// servers. The scenarios are written once; each store adds a description of
// itself, and the tests of what is peculiar to it.
package stores

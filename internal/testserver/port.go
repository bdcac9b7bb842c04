package testserver

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// Ports come in blocks from below the range that systems give to outgoing
// connections. Listening on a block's last port claims it against other test
// processes, so a stopped server finds its port still free.
const (
	firstPort = 12000
	blocks    = 1800
	blockSize = 10
)

// FreeAddr returns a loopback address on which nothing listens, and which no
// other test is given until this one ends.
func FreeAddr(tb testing.TB) string {
	tb.Helper()
	return address(reservePorts(tb))
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

// reservePorts returns the first port of a free block. The blocks at the given
// offsets from it are reserved too.
func reservePorts(tb testing.TB, offsets ...int) int {
	tb.Helper()
search:
	for _, block := range rand.Perm(blocks) {
		port := firstPort + block*blockSize
		for _, offset := range append([]int{0}, offsets...) {
			if !claimBlock(tb, port+offset) {
				continue search
			}
		}
		return port
	}
	tb.Fatal("no free loopback port")
	return 0
}

func claimBlock(tb testing.TB, first int) bool {
	for port := first + blockSize - 1; port >= first; port-- {
		l, err := net.Listen("tcp", address(port))
		if err != nil {
			return false
		}
		if port == first+blockSize-1 {
			tb.Cleanup(func() { _ = l.Close() })
		} else {
			_ = l.Close()
		}
	}
	return true
}

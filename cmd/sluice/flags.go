package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// onlyFlags refuses arguments, which are most likely a second source after one --rules.
func onlyFlags(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return errors.New("this command takes only flags; repeat --rules for each source")
	}
	return nil
}

// listenAddress is a flag for where to listen. Empty is nowhere.
type listenAddress string

var errNoListen = usageError{errors.New("--listen is empty")}

func (a *listenAddress) Set(text string) error {
	if text = onLoopback(text); text != "" {
		_, port, _ := net.SplitHostPort(text)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return errors.New("want PORT or HOST:PORT, with a port up to 65535")
		}
	}
	*a = listenAddress(text)
	return nil
}

func (a *listenAddress) String() string { return string(*a) }
func (a *listenAddress) Type() string   { return "address" }

// onLoopback puts a bare port on loopback, and leaves any other address alone.
func onLoopback(address string) string {
	if _, err := strconv.Atoi(address); err == nil {
		return "127.0.0.1:" + address
	}
	return address
}

// networks is a flag that collects IP addresses and CIDR blocks.
type networks []netip.Prefix

func (n *networks) Set(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		text = strings.TrimSpace(text)
		prefix, err := netip.ParsePrefix(text)
		if ip, notIP := netip.ParseAddr(text); notIP == nil {
			prefix, err = ip.Unmap().Prefix(ip.Unmap().BitLen())
		}
		if err != nil {
			return errors.New("that is not an IP address or a block such as 10.0.0.0/8")
		}
		*n = append(*n, prefix)
	}
	return nil
}

func (n *networks) String() string { return strings.Trim(fmt.Sprint(*n), "[]") }
func (n *networks) Type() string   { return "networks" }

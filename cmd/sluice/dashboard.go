package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/admin/dashboard"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// dashboardFlags link a command to the Sentinel Dashboard.
type dashboardFlags struct {
	address, app string
	sources      []string
	options      dashboard.Options
}

func (f *dashboardFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.address, "dashboard", "", "register with the Sentinel Dashboard at this `ADDR`")
	flags.StringVar(&f.app, "dashboard-app", "", "application `NAME` in the Dashboard (default: the namespace, or sluice)")
	flags.StringVar(&f.options.Listen, "dashboard-listen", "", "`IP[:PORT]` at which the Dashboard calls back (default: 127.0.0.1, from port 8719 up)")
	flags.Var((*networks)(&f.options.Peers), "dashboard-peer", "`IP` or CIDR network that may call back; required off loopback (repeats)")
	flags.TextVar(&f.options.Advertise, "dashboard-advertise", netip.AddrPort{}, "`IP:PORT` that the Dashboard is told to call, where NAT lies between")
	flags.BoolVar(&f.options.Gateway, "dashboard-gateway", false, "have the Dashboard show its gateway pages")
	flags.BoolVar(&f.options.Writes, "dashboard-writes", false, "let the Dashboard edit rules; needs --dashboard-source")
	flags.StringArrayVar(&f.sources, "dashboard-source", nil, "`KIND=SOURCE`: which of --rules takes the Dashboard's edits of a kind (repeats)")
}

// startDashboard links the service to --dashboard, if it was given.
func (s *service) startDashboard() error {
	f := &s.flags.admin.dashboard
	if f.address == "" {
		if f.app != "" || f.options.Listen != "" || f.options.Writes || len(f.options.Peers)+len(f.sources) > 0 {
			return usageError{errors.New("the --dashboard-… flags need --dashboard")}
		}
		return nil
	}
	options := f.options
	options.Logger, options.Sources = s.log, make(map[core.Kind]*datasource.Binding)
	for _, named := range f.sources {
		kind, source, _ := strings.Cut(named, "=")
		at := slices.Index(s.flags.rules, source)
		if at < 0 || options.Sources[core.Kind(kind)] != nil {
			return usageError{errors.New("--dashboard-source takes KIND=SOURCE, once for a kind, with SOURCE spelt as in --rules")}
		}
		options.Sources[core.Kind(kind)] = s.bindings[at]
	}
	link, err := dashboard.Connect(s.engine, f.address, cmp.Or(f.app, s.flags.namespace, "sluice"), &options)
	if err != nil {
		return fmt.Errorf("--dashboard: %w", err)
	}
	s.own(link)
	return nil
}

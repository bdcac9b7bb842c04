package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/admin/dashboard"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

// dashboardKinds are the kinds of rule that the Dashboard can edit.
var dashboardKinds = []core.Kind{
	core.KindFlow, core.KindDegrade, core.KindParamFlow, core.KindAuthority, core.KindSystem, core.KindGatewayFlow, core.KindAPIGroup,
}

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
	flags.StringArrayVar(&f.sources, "dashboard-source", nil, "`KIND=SOURCE`: which of --rules takes the Dashboard's edits of a kind; one with {kind} needs no KIND= (repeats)")
}

// connectDashboard links the service to --dashboard. It returns nil if that was not given.
func (f *serviceFlags) connectDashboard(s *service) (link io.Closer, err error) {
	d := &f.admin.dashboard
	if d.address == "" {
		if d.app != "" || d.options.Listen != "" || d.options.Writes || len(d.options.Peers)+len(d.sources) > 0 {
			return nil, usageError{errors.New("the --dashboard-… flags need --dashboard")}
		}
		return nil, nil
	}
	options := d.options
	options.Logger = s.log
	if options.Sources, err = d.sourcesOfKinds(f.rules, s.Sources()); err != nil {
		return nil, err
	}
	if link, err = dashboard.Connect(s.Engine(), d.address, cmp.Or(d.app, f.namespace, "sluice"), &options); err != nil {
		return nil, fmt.Errorf("--dashboard: %w", err)
	}
	return link, nil
}

// sourcesOfKinds returns the binding that takes the edits of each kind. urls names the bindings.
func (f *dashboardFlags) sourcesOfKinds(urls []string, bindings []*datasource.Binding) (map[core.Kind]*datasource.Binding, error) {
	errWrong := usageError{errors.New("--dashboard-source takes KIND=SOURCE or a SOURCE with {kind}, once for a kind, with SOURCE spelt as in --rules")}
	sources := make(map[core.Kind]*datasource.Binding)
	for _, value := range f.sources {
		var kind string
		if !slices.Contains(urls, value) {
			kind, value, _ = strings.Cut(value, "=")
		}
		at := slices.Index(urls, value)
		if at < 0 {
			return nil, errWrong
		}
		documents := bindings[at].Split()
		if len(documents) > 1 {
			documents = slices.DeleteFunc(documents, func(b *datasource.Binding) bool {
				return kind != string(b.Kind()) && (kind != "" || !slices.Contains(dashboardKinds, b.Kind()))
			})
		}
		if len(documents) == 0 {
			return nil, errWrong
		}
		for _, document := range documents {
			kind := cmp.Or(core.Kind(kind), document.Kind())
			if kind == "" || sources[kind] != nil {
				return nil, errWrong
			}
			sources[kind] = document
		}
	}
	return sources, nil
}

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cluster"
	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// quotaTimeout is how long the command waits for Redis, which may be far from a laptop.
const quotaTimeout = 2 * time.Second

type quotaFlags struct {
	rules            []string
	redis, namespace string
	resource, name   string
	reset, json      bool
}

// quotaUsage is one line of the command's output.
type quotaUsage struct {
	Resource     string `json:"resource"`
	Name         string `json:"name"`
	Shadow       bool   `json:"shadow,omitempty"`
	Limit        int64  `json:"limit"`
	Used         int64  `json:"used"`
	Remaining    int64  `json:"remaining"`
	ResetSeconds int64  `json:"resetSeconds"` // until the next units come back; 0 if none are used
}

func newQuotaCommand() *cobra.Command {
	var f quotaFlags
	cmd := &cobra.Command{
		Use:   "quota --redis URL --namespace NAME --rules SOURCE... [VALUE...]",
		Short: "Read or reset one customer's count under a quota",
		Long: `Read or reset one customer's count under a quota.

Give one VALUE for each selector of the quota's "by", in its order. The command lists
every quota that takes so many; --resource and --name narrow that. With --reset it sets
the count to 0 for the whole fleet, and needs them to leave exactly one quota.

SLUICE_RULES, SLUICE_REDIS and SLUICE_APP stand in for flags that are left out.` + sourceHelp,
		Example: `  sluice quota --redis redis://127.0.0.1:6379 --namespace orders --rules quotas.yaml key-123
  sluice quota --redis redis://127.0.0.1:6379 --namespace orders --rules quotas.yaml \
    --resource /login --reset 203.0.113.7`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.rules, "rules", nil, "`SOURCE` of the quota rules that the fleet runs (repeats)")
	flags.StringVar(&f.redis, "redis", "", "`URL` of the fleet's Redis")
	flags.StringVar(&f.namespace, "namespace", "", "`NAME` of the fleet")
	flags.StringVar(&f.resource, "resource", "", "only quotas on this `RESOURCE`")
	flags.StringVar(&f.name, "name", "", "only quotas with this `NAME`; one without a name goes by its period, such as day")
	flags.BoolVar(&f.reset, "reset", false, "set the count to 0")
	flags.BoolVar(&f.json, "json", false, "print JSON")
	return cmd
}

func (f *quotaFlags) run(cmd *cobra.Command, values []string) error {
	if len(f.rules) == 0 {
		f.rules = strings.Fields(os.Getenv("SLUICE_RULES"))
	}
	f.redis, f.namespace = cmp.Or(f.redis, os.Getenv("SLUICE_REDIS")), cmp.Or(f.namespace, os.Getenv("SLUICE_APP"))
	if len(f.rules) == 0 || f.redis == "" || f.namespace == "" {
		return usageError{errors.New("give --redis, --namespace and --rules, as the fleet has them")}
	}
	quotas, err := f.choose(cmd, len(values))
	if err != nil {
		return err
	}

	// As a broker the command is no member, so it changes nobody's share.
	options := cluster.Options{Timeout: quotaTimeout, Broker: true, NoState: true, Logger: slog.New(slog.DiscardHandler)}
	fleet, err := cluster.OpenWith(cmd.Context(), f.redis, f.namespace, options)
	if err != nil {
		return err
	}
	defer fleet.Close()
	usages := make([]quotaUsage, len(quotas))
	for i, rule := range quotas {
		if usages[i], err = f.ask(cmd, fleet, rule, values); err != nil {
			return err
		}
	}
	if fleet.Health().FleetSize == 0 {
		notef(cmd, "no instance is running in the namespace %q; if the counts look wrong, check its name", f.namespace)
	}
	return f.print(cmd, usages)
}

// choose returns the quotas that the flags and the number of values leave.
func (f *quotaFlags) choose(cmd *cobra.Command, values int) ([]core.QuotaRule, error) {
	all, err := readQuotas(cmd, f.rules)
	if err != nil {
		return nil, err
	}
	chosen := slices.DeleteFunc(slices.Clone(all), func(r core.QuotaRule) bool {
		return len(r.By) != values || cmp.Or(f.resource, r.Resource) != r.Resource || cmp.Or(f.name, r.PolicyName()) != r.PolicyName()
	})
	switch {
	case len(all) == 0:
		return nil, errors.New("the rules have no quota in force")
	case len(chosen) == 0:
		return nil, usageError{fmt.Errorf(`no quota fits these arguments; name the customer with one VALUE for each part of `+
			`the quota's "by" (you gave %d). The rules have:%s`, values, listQuotas(all))}
	case len(chosen) > 1 && f.reset:
		return nil, usageError{fmt.Errorf("--reset is for one quota; choose it with --resource and --name, from:%s", listQuotas(chosen))}
	}
	return chosen, nil
}

// readQuotas returns the quotas that are not off, one for each counter.
func readQuotas(cmd *cobra.Command, sources []string) (quotas []core.QuotaRule, err error) {
	seen := map[string]bool{}
	for _, source := range sources {
		inputs, err := readInputs(cmd, source, kindFlag{})
		if err != nil {
			return nil, err
		}
		for _, in := range inputs {
			rules, err := converter.Decode(in.Data, in.options()...)
			if err != nil {
				return nil, err
			}
			for _, rule := range rules.Quota {
				if limit, _ := core.SharedLimitOf(rule); rule.Mode != core.Off && !seen[limit.Name] {
					quotas, seen[limit.Name] = append(quotas, rule), true
				}
			}
		}
	}
	return quotas, nil
}

func listQuotas(quotas []core.QuotaRule) (list string) {
	for _, rule := range quotas {
		rule.Overrides = nil // there may be thousands
		list += "\n  " + rule.String()
	}
	return list
}

func (f *quotaFlags) ask(cmd *cobra.Command, fleet *cluster.Cluster, rule core.QuotaRule, values []string) (quotaUsage, error) {
	limit, _ := core.SharedLimitOf(rule)
	budget := fleet.Budget(limit)
	defer budget.Release()
	read := budget.Usage
	if f.reset {
		read = budget.Reset
	}
	usage, err := read(cmd.Context(), rule.Key(values...))
	if err != nil {
		return quotaUsage{}, err
	}
	if f.reset {
		notef(cmd, "reset; the count was %d", usage.Used)
		usage.Used = 0
	}
	if usage.Used == 0 {
		usage.Reset = 0
	}
	return quotaUsage{
		Resource: rule.Resource, Name: rule.PolicyName(), Shadow: rule.Mode == core.Shadow,
		Limit: usage.Limit, Used: usage.Used, Remaining: max(0, usage.Limit-usage.Used),
		ResetSeconds: int64((usage.Reset + time.Second - 1) / time.Second),
	}, nil
}

func (f *quotaFlags) print(cmd *cobra.Command, usages []quotaUsage) error {
	if f.json {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(usages)
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RESOURCE\tQUOTA\tUSED\tLIMIT\tLEFT\tMORE IN")
	for _, u := range usages {
		name, more := fmt.Sprintf("%q", u.Name), "-"
		if u.Shadow {
			name += " (shadow)"
		}
		if u.ResetSeconds > 0 {
			more = (time.Duration(u.ResetSeconds) * time.Second).String()
		}
		fmt.Fprintf(table, "%q\t%s\t%d\t%d\t%d\t%s\n", u.Resource, name, u.Used, u.Limit, u.Remaining, more)
	}
	return table.Flush()
}

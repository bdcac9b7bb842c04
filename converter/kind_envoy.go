package converter

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/core"
)

// The files of envoyproxy/ratelimit and of Sentinel's Envoy module. One file is one rule.
// None of their keys is a marker, since a stored rule of another kind may have a "domain".
var (
	envoyDomain      = declare("domain", "Domain", text{}, required, "the domain that Envoy's rate-limit filter sends")
	envoyDescriptors = declareKey("descriptors")
	envoyKey         = declare("key", "Key", text{}, optional, "the key of an entry that Envoy sends")
	envoyValue       = declare("value", "Value", text{}, optional, `its value, in which "*" is any text; if absent, each value has its own counter`)
	envoyCount       = declare(count.name, "Count", number{}, explicit, "in Sentinel's form, the requests allowed each second").spelt(spellEnvoyCount)
	envoyUnit        = declare("unit", "Unit", text{}, optional, "second, minute, hour, day, week, month or year")
	envoyRequests    = declare("requests_per_unit", "RequestsPerUnit", whole, explicit, "the limit; 0 refuses all").spelt(spellEnvoyRequests)

	envoyLimit = relate(newShape(core.EnvoyLimit{},
		envoyUnit, envoyRequests,
		declare("unlimited", "Unlimited", flag{}, optional, "whether all requests pass, uncounted"),
		declare("name", "Name", text{}, optional, "shown in headers, and used by replaces"),
		declare("replaces", "Replaces", list{shape: relate(newShape(core.EnvoyName{},
			declare("name", "Name", text{}, required, "the name of another limit"),
		))}, optional, "limits that do not apply to a request which meets this one"),
	).then(finishEnvoyLimit))

	envoyDescriptor = newEnvoyDescriptor()

	envoyFormat = newFormat(kindOf[core.EnvoyRule]{
		shapes: []*shape{newShape(core.EnvoyRule{}, envoyDomain, descriptorsOf(envoyDescriptor).without(optional).with(explicit))},
		claims: (*decoder).hasDescriptors, review: (*decoder).reviewEnvoy, notInJava: true,
	})
)

func descriptorsOf(descriptor *shape) field {
	return declare("descriptors", "Descriptors", list{shape: descriptor, nestedUnder: envoyDescriptors}, optional,
		"what to match in a descriptor's next entry")
}

// newEnvoyDescriptor returns a shape that holds a list of itself.
func newEnvoyDescriptor() *shape {
	descriptor := new(shape)
	*descriptor = *newShape(core.EnvoyDescriptor{},
		envoyKey, envoyValue,
		declare("share_threshold", "ShareThreshold", flag{}, optional, "whether all values that match the wildcard share one counter"),
		declare("rate_limit", "RateLimit", nested{shape: envoyLimit}, 0, "the limit of descriptors whose last entry matches here"),
		declare("shadow_mode", "ShadowMode", flag{}, optional, "whether to count but refuse nothing"),
		declare("quota_mode", "QuotaMode", flag{}, optional, "whether to refuse only when all such limits of a request are used up"),
		declare("detailed_metric", "", flag{}, optional, "has no effect: metrics never hold a request's values"),
		declare("value_to_metric", "", flag{}, optional, "has no effect: metrics never hold a request's values"),
		descriptorsOf(descriptor),
		declare("resources", "Resources", list{shape: relate(newShape(core.EnvoyEntry{},
			envoyKey.without(optional).with(required),
			declare(envoyValue.name, "Value", text{}, required, "the entry's exact value"),
		))}, optional, "in Sentinel's form, all the entries of a descriptor"),
		envoyCount,
	).then(finishEnvoyDescriptor)
	return relate(descriptor)
}

func spellEnvoyCount(typed any) string {
	if d, _ := typed.(*core.EnvoyDescriptor); len(d.Resources) > 0 {
		return formatNumber(d.Count)
	}
	return ""
}

func spellEnvoyRequests(typed any) string {
	if l, _ := typed.(*core.EnvoyLimit); !l.Unlimited || l.RequestsPerUnit != 0 {
		return strconv.FormatInt(l.RequestsPerUnit, 10)
	}
	return ""
}

func (d *decoder) hasDescriptors(item value) (has bool) {
	for m := range ruleKeys(item) {
		if m[0].key == resource.key {
			return false
		}
		has = has || m[0].key == envoyDescriptors || m[0].key == envoyDomain.key
	}
	return has
}

func finishEnvoyLimit(d *decoder, o *object) {
	l := typed[core.EnvoyLimit](o)
	l.Unit = core.Period(strings.ToLower(string(l.Unit)))
	switch {
	case l.Unlimited || d.hasFailed(o.value, envoyUnit.key):
	case l.Unit == "":
		d.missingField(o, &envoyUnit)
	case o.find(envoyRequests.key) == nil:
		d.warnAt(place{o.value[0].start, envoyRequests.name}, quote(envoyRequests.name)+" is missing, so every request is refused", "add the limit")
	}
}

func finishEnvoyDescriptor(d *decoder, o *object) {
	if len(typed[core.EnvoyDescriptor](o).Resources) > 0 && o.find(count.key) == nil && !d.hasFailed(o.value, count.key) {
		d.missingField(o, &envoyCount)
	}
	// At the wrong depth, these keys would leave the descriptor without a limit.
	for _, k := range []key{envoyUnit.key, envoyRequests.key} {
		if m := o.find(k); m != nil {
			d.errorAt(d.at(m), quote(d.name(m))+" is not a field of a descriptor", `indent it under "rate_limit"`)
		}
	}
}

func (d *decoder) reviewEnvoy(r *core.EnvoyRule) {
	d.reviewName("Domain", r.Domain)
	names, replaced := map[string]bool{}, []core.EnvoyName{}
	for _, part := range r.Split() {
		path := part.Path()
		limit := path[len(path)-1].RateLimit
		names[limit.Name], replaced = true, append(replaced, limit.Replaces...)
	}
	if i := slices.IndexFunc(replaced, func(n core.EnvoyName) bool { return !names[n.Name] }); i >= 0 {
		d.warnField("Descriptors", "has a limit that replaces "+quote(replaced[i].Name)+", but none of that name", "check the spelling")
	}
}

// diffEnvoy compares two lists of domains limit by limit. It finds nothing where they
// differ only otherwise, as in the order of their descriptors.
func (e *encoder) diffEnvoy(before, after []core.EnvoyRule) []Change {
	type name struct{ domain, match string }
	flatten := func(rules []core.EnvoyRule) (flat []*flatRule, named map[name]*flatRule) {
		named = map[name]*flatRule{}
		for _, rule := range rules {
			for _, part := range rule.Split() {
				path := part.Path()
				r := e.flattenAll(envoyDescriptor, reflect.ValueOf(path[len(path)-1:]))[0]
				for _, above := range path[:len(path)-1] {
					if field := above.Key + ".share_threshold"; above.ShareThreshold {
						r.names, r.values[field] = append(r.names, field), "true"
					}
				}
				r.rule, named[name{part.Domain, part.Match()}], flat = part, r, append(flat, r)
			}
		}
		return flat, named
	}
	if reflect.DeepEqual(before, after) {
		return nil
	}
	old, oldNamed := flatten(before)
	current, currentNamed := flatten(after)
	for n, r := range currentNamed {
		if twin := oldNamed[n]; twin != nil {
			r.twin, twin.twin = twin, r
		}
	}
	return diffLists(old, current)
}

package converter

import (
	"strings"
	"unicode/utf8"

	"github.com/hbollon/go-edlib"

	"github.com/sluice/sluice/core"
)

// A key is a number that stands for a member's name, in any letter case, so that names are
// compared as integers. Numbers below knownKeys are names that some kind of rule uses. A
// document's other names get the numbers from knownKeys up.
type key int32

const (
	noKey     key = 0
	knownKeys key = 128
)

// vocabulary holds the known keys. It is filled while the fields are declared,
// and only read afterwards.
var vocabulary = struct {
	count   key
	keys    map[string]key // by proper and by lower-case spelling
	marks   [knownKeys]core.Kind
	markers []field // those that have a mark
}{keys: map[string]key{}}

func declareKey(name string) key {
	lower := strings.ToLower(name)
	if vocabulary.keys[lower] == noKey {
		vocabulary.count++
		vocabulary.keys[name], vocabulary.keys[lower] = vocabulary.count, vocabulary.count
	}
	return vocabulary.keys[lower]
}

func declareKeys(names ...string) (set keySet) {
	for _, name := range names {
		set[declareKey(name)] = true
	}
	return set
}

type keySet [knownKeys]bool

func (s *keySet) has(k key) bool { return k < knownKeys && s[k] }

// marks returns the kind that the key alone reveals, if any.
func (k key) marks() core.Kind {
	if k >= knownKeys {
		return ""
	}
	return vocabulary.marks[k]
}

// Keys that are no rule's fields.
var (
	entityKey = declareKey("rule") // under which a dashboard's entity holds the rule
	refKey    = declareKey("$ref") // fastjson's link to an object that it wrote before
	idKey     = declareKey("id")
	groupKey  = declareKey("items") // a nested group of path patterns

	bookkeeping = declareKeys("id", "app", "ip", "port", "gmtCreate", "gmtModified")

	// commonKeys give no warning even in a kind that does not use them. Java writes its
	// internal fields into documents, and dashboards write a flow rule's keys on all kinds.
	commonKeys = declareKeys("passCount", "cut", "index", "rtSlowRequestAmount", "items",
		"resource", "limitApp", "regex", "grade", "count", "strategy", "refResource",
		"controlBehavior", "warmUpPeriodSec", "maxQueueingTimeMs", "clusterMode", "clusterConfig")
)

var separators = strings.NewReplacer("_", "", "-", "")

// simplify returns the form in which names are compared for near misses.
func simplify(name string) string { return separators.Replace(strings.ToLower(name)) }

// nearMiss reports whether typed is probably a typo for name, and by how many
// edits. Both are simplified.
func nearMiss(typed, name string) (edits int, near bool) {
	allowed := 1
	if len(name) >= 10 {
		allowed = 2
	}
	if gap := utf8.RuneCountInString(typed) - len(name); gap > allowed || -gap > allowed {
		return 0, false
	}
	edits = edlib.OSADamerauLevenshteinDistance(typed, name)
	return edits, edits <= allowed
}

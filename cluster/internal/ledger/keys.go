package ledger

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"strconv"
	"strings"
)

// QuotaShards is how many hash tags the values of quotas are spread over.
const QuotaShards = 256

const quotaPrefix = "sluice:q1:{"

// RuleKey names a rule's counter. The braces make it a Redis Cluster hash tag,
// so a key that extends it lives on the same node.
func RuleKey(namespace, kind, id string) string { return key(namespace, kind+":"+id) }

// FleetKey names a namespace's set of members.
func FleetKey(namespace string) string { return key(namespace, "fleet") }

func key(namespace, name string) string {
	return "sluice:v1:{" + url.QueryEscape(namespace) + ":" + name + "}"
}

// ValueKey names the counter of one hot value, which it does not disclose.
func ValueKey(ruleKey string, value []byte) string {
	var buffer [160]byte
	prefix := append(buffer[:0], ruleKey...)
	sum := sha256.Sum256(append(prefix, value...))
	return string(hex.AppendEncode(append(prefix, ':'), sum[:16]))
}

// QuotaKey names the counter of one value under a quota, and returns its shard.
// There may be millions, so the key is as short as it can be: 104 bits of a hash
// of the rule's key and the value, in 30 bytes, which Redis stores in 32.
func QuotaKey(ruleKey string, value []byte) (key string, shard int) {
	var buffer [160]byte
	sum := sha256.Sum256(append(append(buffer[:0], ruleKey...), value...))
	return string(base64.RawURLEncoding.AppendEncode(appendShard(buffer[:0], sum[0]), sum[1:13])), int(sum[0])
}

// ShardKey returns what all the keys of a shard start with.
func ShardKey(shard int) string { return string(appendShard(nil, byte(shard))) }

func appendShard(key []byte, shard byte) []byte {
	return append(hex.AppendEncode(append(key, quotaPrefix...), []byte{shard}), '}')
}

// Tagged returns a key up to the end of its hash tag. Keys with the same result
// are always on the same node.
func Tagged(key string) string { return key[:strings.IndexByte(key, '}')+1] }

// ShardOf returns the shard of a key that QuotaKey made, and 0 for any other.
func ShardOf(key string) int {
	shard, _ := strconv.ParseUint(strings.TrimSuffix(strings.TrimPrefix(Tagged(key), quotaPrefix), "}"), 16, 8)
	return int(shard)
}

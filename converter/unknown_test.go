package converter_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/converter"
)

func TestUnknownKeys(t *testing.T) {
	for document, want := range map[string]string{
		flow + `,"description":"x","Owner":"me","_team":1,"id":1,"gmtCreate":2,"x-ticket":3}`: "",
		gateway + `,"limitApp":"default","strategy":0,"warmUpPeriodSec":10}`:                  "",
		`{"description":"ours","flow":[]}`:                                                    "",

		flow + `,"shadow":true}`:                    `the rule is enforced; write "mode": "shadow"`,
		flow + `,"cluster":true}`:                   `write "clusterMode": true`,
		flow + `,"period":"1m"}`:                    "for a longer period",
		flow + `,"flowId":1}`:                       `inside the "clusterConfig"`,
		flow + `,"timeoutMs":1}`:                    `"timeoutMs" is not a field here`,
		flow + `,"limit":5,"_per":"day"}`:           `"limit" is not a field here`,
		flow + `,"clusterConfig":{"zone":"b"}}`:     `"zone" is not a field here`,
		`[` + flow + `,"x":1},` + flow + `,"X":1}]`: `rule 1 ("a"): "x"`,
	} {
		t.Run(document, func(t *testing.T) {
			var warnings []converter.Problem
			_, err := converter.Decode([]byte(document), converter.WithWarnings(func(p converter.Problem) {
				assert.True(t, p.UnknownKey, p)
				warnings = append(warnings, p)
			}))
			require.NoError(t, err)
			assertOnly(t, want, warnings)
			assertOnly(t, want, converter.NewUnknownKeys(nil, []byte(document)))
			assert.Empty(t, converter.NewUnknownKeys([]byte(document), []byte(document)))
		})
	}
}

func TestOtherWarningsHideNoNewKey(t *testing.T) {
	stored := "- {resource: a, count: 1, team: x}\n"
	data := "[" + strings.Repeat(`{"resource":"/*","count":1,"Team":"x"},`, 200) + flow + `,"shadow":true}]`
	assertOnly(t, `rule 201 ("a"): "shadow"`, converter.NewUnknownKeys([]byte(stored), []byte(data)))
}

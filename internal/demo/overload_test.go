package demo

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/core"
)

func TestOverloadCollapsesAndThenRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := core.New(core.WithLogger(slog.New(slog.DiscardHandler)))
		defer engine.Close()
		var out strings.Builder
		require.NoError(t, Overload(t.Context(), engine, 6, &out))
		t.Log(out.String())

		without, with, _ := strings.Cut(out.String(), "\nWith ")
		lastSecond := func(text string) (answered, timedOut, critical int) {
			var refused int
			_, err := fmt.Sscanf(text[strings.LastIndex(text, "  answered"):], " answered %d refused %d timed out %d critical answered %d",
				&answered, &refused, &timedOut, &critical)
			require.NoError(t, err)
			return answered, timedOut, critical
		}
		answered, _, _ := lastSecond(without)
		assert.Less(t, answered, capacity/4)
		answered, timedOut, critical := lastSecond(with)
		assert.Greater(t, answered, capacity*3/4)
		assert.Zero(t, timedOut)
		assert.Equal(t, 100, critical)
	})
}

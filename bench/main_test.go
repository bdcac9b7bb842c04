package bench

import (
	"testing"

	"github.com/zeromicro/go-zero/core/logx"
)

func TestMain(m *testing.M) {
	logx.Disable() // go-zero would print statistics into the results each minute
	m.Run()
}

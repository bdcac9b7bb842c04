package cluster

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEchoedPasswordIsNotShown(t *testing.T) {
	l := newLink(&Cluster{}, "")
	l.probed(0, errors.New("ERR unknown command 'auth', with args beginning with: 'hunter2' "), 0)
	assert.ErrorContains(t, l.problem(), "unknown command 'auth'")
	assert.NotContains(t, l.problem().Error(), "hunter2")
}

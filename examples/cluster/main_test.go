package main

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testserver"
)

func TestThreeInstancesShareOneLimit(t *testing.T) {
	redis := "redis://" + testserver.Redis(t).Addr
	began := time.Now()
	passed, err := run(t.Context(), redis, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	// One window more than the run spans, for its uneven ends.
	most := 60 * (int(time.Since(began)/time.Second) + 2)
	if total := passed[0] + passed[1] + passed[2]; total < 60 || total > most {
		t.Errorf("admitted %v, want from 60 to %d in all", passed, most)
	}
}

package datasourcetest

import (
	"errors"
	"fmt"
	"sync"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/datasource"
)

func (t fixture) openWritable() *datasource.Source {
	t.Helper()
	src := t.open()
	if !src.Writable() {
		t.Skip("the driver is read-only")
	}
	return src
}

func (t fixture) wantConflict(what string, err error) {
	t.Helper()
	if !errors.Is(err, datasource.ErrConflict) {
		t.Fatalf("%s: %v, want ErrConflict", what, err)
	}
}

func conditionalWrite(t fixture) {
	src := t.openWritable()
	text := []byte("// 限流, kept as typed\r\n[ {\"resource\": \"/sayHi\", \"count\": 1} ]\n")
	first, err := src.Write(t.Context(), text, datasource.Absent)
	t.must(err)
	if doc := t.awaitStored(text); doc.Revision != first {
		t.Fatalf("Write returned revision %q, and Read %q", first, doc.Revision)
	}
	_, err = src.Write(t.Context(), Limit(2), datasource.Absent)
	t.wantConflict("creating a document that exists", err)

	_, err = src.Write(t.Context(), Limit(3), first)
	t.must(err)
	_, err = src.Write(t.Context(), Limit(4), first)
	t.wantConflict("writing over an old revision", err)
	_, err = src.Write(t.Context(), Limit(5), "nonsense")
	t.wantConflict("writing over a revision that never was", err)
	t.awaitStored(Limit(3))
}

func conditionalDelete(t fixture) {
	src := t.openWritable()
	old, current := t.seed(Limit(1)), t.seed(Limit(2))
	t.wantConflict("deleting an old revision", src.Delete(t.Context(), old.Revision))
	t.awaitStored(Limit(2))

	t.must(src.Delete(t.Context(), current.Revision))
	t.awaitStored(nil)
	_, err := src.Write(t.Context(), Limit(3), datasource.Absent)
	t.must(err)
	t.awaitStored(Limit(3))
}

func eightWriters(t fixture) {
	const writers, each = 8, 3
	var all sync.WaitGroup
	for w := range writers {
		src := t.openWritable()
		all.Go(func() {
			for i := range each {
				if _, err := src.Edit(t.Context(), func(rules *core.Rules) error {
					rules.Flow = append(rules.Flow, core.FlowRule{Resource: fmt.Sprintf("/%d/%d", w, i), Count: 1})
					return nil
				}); err != nil {
					t.Errorf("writer %d: %v", w, err)
				}
			}
		})
	}
	all.Wait()

	src := t.open()
	var rules core.Rules
	eventually(func() bool {
		doc, _ := src.Read(t.Context())
		rules, _ = converter.Decode(doc.Data)
		return t.Failed() || rules.Len() >= writers*each
	})
	resources := map[string]bool{}
	for _, rule := range rules.Flow {
		resources[rule.Resource] = true
	}
	if rules.Len() != writers*each || len(resources) != writers*each {
		t.Errorf("the store holds %d rules on %d resources, want %d", rules.Len(), len(resources), writers*each)
	}
}

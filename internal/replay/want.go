package replay

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// errWrongVerdict is matched by the error of a trace in which a call did not get
// the verdict that its "want" names.
var errWrongVerdict = errors.New("wrong verdict")

// maxListed is how many wrong verdicts an error describes.
const maxListed = 20

// checkWant makes sure that a verdict can be what a line wants.
func checkWant(want string) error {
	word, detail, hasDetail := strings.Cut(want, " ")
	_, notNumber := strconv.ParseUint(detail, 10, 64)
	switch {
	case want == "", want == "pass":
	case word == "wait" && (!hasDetail || notNumber == nil):
	case word == "block" && (!hasDetail || slices.Contains(converter.Kinds(), core.Kind(detail))):
	default:
		return fmt.Errorf(`"want" can't be %.40q; use "pass", "wait", "wait MS", "block" or "block KIND"`, want)
	}
	return nil
}

// mismatches collects the calls whose verdict is not the wanted one.
type mismatches struct {
	listed []error
	count  int
}

// compare accepts any wait for "wait", and any kind for "block".
func (m *mismatches) compare(number int, want, got string) {
	if want == "" || want == got || strings.HasPrefix(got, want+" ") {
		return
	}
	if m.count++; m.count <= maxListed {
		m.listed = append(m.listed, fmt.Errorf("line %d: %w: got %q, want %q", number, errWrongVerdict, got, want))
	}
}

func (m *mismatches) err() error {
	if m.count > maxListed {
		return errors.Join(append(m.listed, fmt.Errorf("and %d more", m.count-maxListed))...)
	}
	return errors.Join(m.listed...)
}

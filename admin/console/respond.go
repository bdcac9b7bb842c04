package console

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/sluice/sluice/admin/internal/web"
	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/datasource"
)

// maxRequest leaves room for the largest document with its quotes and newlines escaped.
const maxRequest = 2 * converter.MaxSize

// A requestError is a failure with its own HTTP status, in words for the page.
type requestError struct {
	status  int
	message string
}

func (e *requestError) Error() string { return e.message }

func failure(status int, format string, args ...any) error {
	return &requestError{status, fmt.Sprintf(format, args...)}
}

func statusOf(err error) int {
	if e, ok := errors.AsType[*requestError](err); ok {
		return e.status
	}
	_, badRules := errors.AsType[*converter.Error](err)
	switch {
	case badRules, errors.Is(err, datasource.ErrNeedsForce), errors.Is(err, datasource.ErrReadOnly), errors.Is(err, datasource.ErrTooLarge):
		return http.StatusUnprocessableEntity
	case errors.Is(err, datasource.ErrConflict):
		return http.StatusConflict
	case errors.Is(err, datasource.ErrNotFound):
		return http.StatusNotFound
	}
	return http.StatusBadGateway // the store failed
}

func writeError(w http.ResponseWriter, err error) {
	if errors.Is(err, errNeedsToken) {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	web.WriteJSON(w, statusOf(err), struct {
		Error string `json:"error"`
	}{err.Error()})
}

// answering serves a function's result, or its error, as JSON.
func answering[T any](answer func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := answer(r)
		if err != nil {
			writeError(w, err)
			return
		}
		web.WriteJSON(w, http.StatusOK, result)
	}
}

type editHandler func(w http.ResponseWriter, r *http.Request, editor identity)

// editing is like answering, for a request whose body is an edit.
func editing[T any](answer func(*http.Request, edit) (T, error)) editHandler {
	return func(w http.ResponseWriter, r *http.Request, editor identity) {
		e := edit{author: editor.Name}
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest)).Decode(&e); err != nil {
			writeError(w, failure(http.StatusBadRequest, "The request cannot be read: %v.", err))
			return
		}
		answering(func(r *http.Request) (T, error) { return answer(r, e) })(w, r)
	}
}

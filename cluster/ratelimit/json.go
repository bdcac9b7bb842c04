package ratelimit

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/sluice/sluice/core"
)

// Handler serves POST /json, which takes a request in the JSON form of its protocol
// buffer and answers 200 or 429, and GET /healthcheck. It refuses what a browser sends
// for another site's page. Unlike [Server.ServeJSON] it does not check its peers.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /json", s.answerJSON)
	mux.HandleFunc("GET /healthcheck", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "OK") })
	return http.NewCrossOriginProtection().Handler(mux)
}

func (s *Server) answerJSON(w http.ResponseWriter, r *http.Request) {
	var req request
	// Names then match both as hitsAddend and as hits_addend.
	err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxJSONBytes), &req, json.MatchCaseInsensitiveNames(true), json.RejectUnknownMembers(true))
	if err == nil {
		err = req.check()
	}
	if err != nil {
		s.invalid.Add(1)
		code := http.StatusBadRequest
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			code = http.StatusRequestEntityTooLarge
		}
		http.Error(w, fmt.Sprintf("%.300s", err), code)
		return
	}
	reply := s.answer(&req)
	w.Header().Set("Content-Type", "application/json")
	if reply.OverallCode == codeOverLimit {
		w.WriteHeader(http.StatusTooManyRequests)
	}
	_ = json.MarshalWrite(w, reply) // fails only if the client has gone
}

// UnmarshalJSON reads a number, in quotes or not.
func (n *number) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	parsed, err := strconv.ParseUint(strings.Trim(string(text), `"`), 10, 64)
	*n = number(parsed)
	return err
}

// UnmarshalJSON reads a unit's name or number. An unknown name reads as 0.
func (u *unit) UnmarshalJSON(text []byte) error {
	if (*number)(u).UnmarshalJSON(text) != nil {
		*u = unitOf(core.Period(strings.ToLower(strings.Trim(string(text), `"`))))
	}
	return nil
}

func (u unit) MarshalText() ([]byte, error) { return []byte(strings.ToUpper(string(units[u]))), nil }

func (s seconds) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%ds", uint64(s)), nil }

func (c code) MarshalText() ([]byte, error) {
	if c == codeOverLimit {
		return []byte("OVER_LIMIT"), nil
	}
	return []byte("OK"), nil
}

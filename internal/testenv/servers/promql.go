package servers

import (
	"encoding/json"
	"net/url"

	"strobe/internal/testenv"
)

// Series is part of the answer to a query. Each value is a time in seconds and a number as text.
type Series struct {
	Labels map[string]string `json:"metric"`
	Value  [2]any            `json:"value"`
	Values [][2]any          `json:"values"`
}

// PromQL evaluates an expression now.
func (s *Server) PromQL(expression string) []Series {
	s.t.Helper()
	text, err := s.Get("/api/v1/query?query=" + url.QueryEscape(expression))
	if err != nil {
		s.t.Fatalf("%s: %v", expression, err)
	}
	var answer struct{ Data struct{ Result []Series } }
	testenv.Check(s.t, json.Unmarshal([]byte(text), &answer))
	return answer.Data.Result
}

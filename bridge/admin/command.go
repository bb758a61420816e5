package admin

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"

	"kanat/bridge"
)

// The actions of a [Command].
const (
	Pause  = "pause"
	Resume = "resume"
	Seek   = "seek"
)

// Command is an operator's order for a route. The fields with JSON names are the body of a call.
type Command struct {
	Route  string `json:"-"`
	Action string `json:"-"`
	By     string `json:"-"`

	// To is start, end, a time, a length of time before now, or a position.
	To        string `json:"to,omitempty"`
	Topic     string `json:"topic,omitempty"`
	Partition *int32 `json:"partition,omitempty"`
	DryRun    bool   `json:"dry_run,omitempty"`
}

// Result is what a [Command] has done, or would do.
type Result struct {
	Route   string        `json:"route"`
	Changed bool          `json:"changed"`
	DryRun  bool          `json:"dry_run"`
	Paused  bool          `json:"paused"`
	Moves   []bridge.Move `json:"moves,omitempty"`
}

func (s *server) command(w http.ResponseWriter, r *http.Request) {
	token := s.authorize(w, r)
	if token == "" {
		return
	}
	command := Command{Route: r.PathValue("route"), Action: r.PathValue("action"), By: "token " + token}
	if _, known := s.daemon.States()[command.Route]; !known || !slices.Contains([]string{Pause, Resume, Seek}, command.Action) {
		s.fail(w, r, http.StatusNotFound, "not_found", "there is no such route or action")
		return
	}
	body := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4<<10))
	body.DisallowUnknownFields()
	if err := body.Decode(&command); err != nil && !errors.Is(err, io.EOF) {
		s.fail(w, r, http.StatusBadRequest, "invalid", "the body is JSON with any of: to and topic as text, partition as a number, dry_run as true")
		return
	}
	log := s.log.With("request_id", w.Header().Get(requestIDHeader), "token", token, "route", command.Route, "action", command.Action)
	result, err := s.daemon.Command(r.Context(), command)
	if refused, ok := errors.AsType[*bridge.RequestError](err); ok {
		s.fail(w, r, http.StatusBadRequest, "invalid", refused.Reason)
	} else if err != nil {
		log.Error("order failed", "cause", err.Error())
		s.fail(w, r, http.StatusServiceUnavailable, "unavailable", "the brokers did not confirm the order; the instance's log has the cause")
	} else if answer(w, http.StatusOK, result); result.Changed && !result.DryRun {
		// As a warning it is on record at every level but the last.
		log.Warn("order given", "to", command.To)
	}
}

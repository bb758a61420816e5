package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kanat/bridge"
	"kanat/bridge/daemon"
	"kanat/routes"
)

// sample is a message as the command line describes it.
type sample struct {
	file, topic, subject, key string
	headers                   []string
	hasKey                    bool
}

// trial is what a route would do with a message.
type trial struct {
	Source  string `json:"source"`
	Outcome string `json:"outcome"`
	Reason  string `json:"reason,omitempty"`
	To      string `json:"to,omitempty"`
	*content
}

func tryCommand(file *configFlag) *cobra.Command {
	var s sample
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "try ROUTE",
		Short: "Show what a route makes of a sample, or of its source's newest messages; publishes nothing",
		Example: `  kanat try cameras
  kanat try cameras --file sample.json --topic camera_1 --key gate --header site=north`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if s.hasKey = cmd.Flags().Changed("key"); s.file == "" && (s.hasKey || len(s.headers) > 0) {
				return errors.New("--key and --header describe the sample in --file")
			}
			return file.console(func(config *routes.Config, console *daemon.Console) error {
				route, err := config.Route(args[0])
				if err = cmp.Or(err, s.fits(route)); err != nil {
					return misuse{err}
				}
				var messages []bridge.Message
				if s.file != "" {
					messages, err = s.read(route)
				} else if messages, err = console.Peek(cmd.Context(), route, s.topic+s.subject); err == nil && len(messages) == 0 {
					err = errors.New("the source holds no message to try; give one with --file")
				}
				if err == nil {
					messages, err = console.Try(cmd.Context(), route, messages)
				}
				if err != nil {
					return err
				}
				return printTrials(cmd.OutOrStdout(), route, messages, s.file, asJSON)
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&s.file, "file", "f", "", "a `file` that holds one payload")
	flags.StringVar(&s.topic, "topic", "", "the topic that the message is from")
	flags.StringVar(&s.subject, "subject", "", "the subject that the message is on")
	flags.StringVar(&s.key, "key", "", "the sample's key")
	flags.StringArrayVar(&s.headers, "header", nil, "a header of the sample, as `NAME=VALUE`; repeatable")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// fits checks the flags against the route, and makes up a topic or subject for a sample without one.
func (s *sample) fits(route *routes.Route) error {
	if route == nil {
		return nil
	}
	from, example := &route.From, strings.NewReplacer("*", "x", "?", "x", ">", "x")
	if s.file != "" && from.Kafka == "" {
		s.subject = cmp.Or(s.subject, example.Replace(from.Subject))
	} else if s.file != "" && len(from.Topics) > 0 {
		s.topic = cmp.Or(s.topic, example.Replace(from.Topics[len(from.Topics)-1]))
	}
	switch {
	case from.Kafka == "" && s.topic != "":
		return fmt.Errorf("route %s reads NATS; use --subject", route.Name)
	case from.Kafka != "" && s.subject != "":
		return fmt.Errorf("route %s reads Kafka; use --topic", route.Name)
	case s.subject != "" && !routes.Covers(from.Subject, s.subject):
		return fmt.Errorf("route %s reads %s, not %s", route.Name, from.Subject, s.subject)
	case from.Kafka != "" && s.topic+s.file != "" && !from.Matches(s.topic):
		return fmt.Errorf("route %s reads %s; name one of those with --topic", route.Name, from.Family())
	case slices.ContainsFunc(s.headers, func(h string) bool { return !strings.Contains(h, "=") }):
		return errors.New("a header is written NAME=VALUE")
	}
	return nil
}

func (s *sample) read(route *routes.Route) ([]bridge.Message, error) {
	payload, err := routes.ReadText(s.file)
	m := bridge.Message{
		Cursor:  &bridge.Cursor{Cluster: route.From.Kafka, Topic: s.topic},
		Subject: s.subject, Value: append([]byte{}, payload...), Time: time.Now(),
	}
	if route.From.Kafka == "" {
		m.Cursor.Stream = cmp.Or(route.From.Stream, "core")
	}
	if s.hasKey {
		m.Key = []byte(s.key)
	} else if s.subject != "" {
		m.Key = []byte(s.subject)
	}
	for _, h := range s.headers {
		name, value, _ := strings.Cut(h, "=")
		m.Headers = append(m.Headers, bridge.Header{Name: name, Value: []byte(value)})
	}
	return []bridge.Message{m}, err
}

func printTrials(out io.Writer, route *routes.Route, messages []bridge.Message, file string, asJSON bool) (err error) {
	var trials []trial
	var s sheet
	for _, m := range messages {
		t := trial{Source: cmp.Or(file, fmt.Sprintf("%s/%d", m.Cursor, m.Position.Offset)), Outcome: m.Outcome.String()}
		switch {
		case m.Fault != nil:
			t.Outcome, t.Reason, err = "rejected", m.Fault.String(), errors.New("the route rejects a message")
		case m.Outcome != bridge.Pending:
		case route.To.Kafka == "":
			end := cmp.Or(map[routes.Kind]string{routes.ToCore: "core", routes.KafkaAsks: "request"}[route.Kind], "stream "+route.To.Stream)
			t.Outcome, t.To, t.content = "accepted", end+": "+m.Out.Target, newContent(m.Key, m.Out.Headers, m.Out.Value)
		default:
			t.Outcome, t.To, t.content = "accepted", fmt.Sprintf("kafka %s: %s", route.To.Kafka, m.Out.Target), newContent(m.Out.Key, m.Out.Headers, m.Out.Value)
		}
		trials = append(trials, t)
		if s.title(t.Source + ": " + t.Outcome); t.Reason != "" {
			s.lines("reason", t.Reason)
		} else if t.content != nil {
			s.lines("to", t.To)
			t.addTo(&s)
		}
	}
	if asJSON {
		return errors.Join(err, writeJSON(out, trials))
	}
	return errors.Join(err, s.print(out))
}

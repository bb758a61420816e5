package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const benchConfig = `name: bench{run}
http: {listen: "127.0.0.1:0"}
kafka:
  main: {brokers: ["{kafka}"]}
nats: {servers: ["{nats}"]}
routes:
  events:
`

const (
	routeToStream = `    from: {kafka: main, topics: [events]}
    to: {stream: EVENTS, subject: events.all}
`
	routeToKafka = `    from: {stream: EVENTS, subject: "events.>"}
    to: {kafka: main, topic: events, key: "{subject.2}"}
`
)

// contender is a bridge to measure. Kanat comes first.
type contender struct {
	name    string
	command []string
}

func (b *bench) contenders(w workload) ([]contender, error) {
	route, bare, peers := routeToStream, "bare", b.peers
	if w.back {
		route, bare, peers = routeToKafka, "bare-back", b.backPeers
	}
	config := filepath.Join(b.dir, w.name+".yaml")
	if err := os.WriteFile(config, []byte(benchConfig+route), 0o600); err != nil {
		return nil, err
	}
	kanat := []string{b.self, "child"}
	if b.kanat != "" {
		kanat = []string{b.kanat}
	}
	all := []contender{
		{"kanat", append(kanat, "run", "-c", "@"+config)},
		{"bare loop", []string{b.self, "child", bare, "{kafka}", "{nats}"}},
	}
	for _, peer := range peers {
		name, command, _ := strings.Cut(peer, "=")
		if len(strings.Fields(command)) == 0 {
			return nil, fmt.Errorf("the peer %q is not NAME=COMMAND", peer)
		}
		all = append(all, contender{name, strings.Fields(command)})
	}
	return all, nil
}

// commandIn fills in a turn's addresses, and copies the command's @FILE arguments into its folder.
func (c contender) commandIn(dir string, placeholders *strings.Replacer) ([]string, error) {
	command := make([]string, len(c.command))
	for i, arg := range c.command {
		template, isFile := strings.CutPrefix(arg, "@")
		if command[i] = placeholders.Replace(arg); !isFile {
			continue
		}
		text, err := os.ReadFile(template)
		if err != nil {
			return nil, err
		}
		command[i] = filepath.Join(dir, filepath.Base(template))
		if err := os.WriteFile(command[i], []byte(placeholders.Replace(string(text))), 0o600); err != nil {
			return nil, err
		}
	}
	return command, nil
}

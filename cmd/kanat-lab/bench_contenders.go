package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"kanat/routes"
)

const benchConfig = `name: bench{run}
http: {listen: "127.0.0.1:0"}
kafka:
  main: {brokers: ["{kafka}"], registry: {url: "{registry}"}{tls}}
nats: {servers: ["{nats}"]{tls}}
routes:
  events:
`

const (
	routeToStream = `    from: {kafka: main, topics: [events]}
    to: {stream: EVENTS, subject: events.all}`
	routeToKafka = `    from: {stream: EVENTS, subject: "events.>"}
    to: {kafka: main, topic: events, key: "{subject.2}"}`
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
	switch {
	case w.plant && w.back:
		route = unitsRoute(benchStream, benchTopic, w.keys)
	case w.topics > 0:
		route = strings.Replace(route, "[events]", "['events_*']", 1)
	case w.subjects:
		route = strings.Replace(route, "events.all", "'events.{key}'", 1)
	case w.plant:
		route = signalsRoute
	case w.kind != routes.ToStream:
		route = liveRoute(w.kind)
	}
	kanat := func(name, route string) (contender, error) {
		config := filepath.Join(b.dir, w.name+"-"+name+".yaml")
		return contender{name, b.runKanat("@" + config)}, os.WriteFile(config, []byte(benchConfig+route), 0o600)
	}
	first, err := kanat("kanat", route+w.steps)
	all := []contender{first}
	switch {
	case err != nil:
		return nil, err
	case w.subjects:
		plain, err := kanat("pass-through", routeToStream)
		return append(all, plain), err
	case w.clients > 0, w.topics > 0:
		peers = nil
	case w.kind != routes.ToStream:
		peers = map[routes.Kind][]string{routes.ToCore: b.corePeers, routes.FromCore: b.backCorePeers}[w.kind]
	case w.plant && w.back:
		peers = nil
	case w.plant:
		plain, err := kanat("pass-through", samplesRoute)
		return append(all, plain), err
	case w.steps == "":
		all = append(all, contender{"bare loop", []string{b.self, "child", bare, "{kafka}", "{nats}"}})
	case w.format == "":
		plain, err := kanat("pass-through", route)
		return append(all, plain), err
	case w.format == routes.Avro && !w.back:
		peers = b.avroPeers
	default:
		peers = nil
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

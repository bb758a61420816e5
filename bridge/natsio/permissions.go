package natsio

import (
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/routes"
)

// Permissions are a NATS user's, with the names that the server's config gives them.
type Permissions struct {
	Publish   Allowed    `json:"publish"`
	Subscribe Allowed    `json:"subscribe"`
	Responses *Responses `json:"allow_responses,omitempty"`
}

// Allowed lists subjects. One to subscribe to may be followed by its queue group.
type Allowed struct {
	Allow []string `json:"allow"`
}

// Responses lets a user answer the requests that it gets.
type Responses struct {
	Max     int    `json:"max"`
	Expires string `json:"expires"`
}

// grants collects the subjects that Kanat publishes on.
type grants struct {
	domain   string
	subjects []string
}

func (g *grants) add(subjects ...string) { g.subjects = append(g.subjects, subjects...) }

// api grants requests about a stream, for which % stands.
func (g *grants) api(stream string, requests ...string) {
	for _, request := range requests {
		request = strings.ReplaceAll(request, "%", stream)
		// A server of the domain takes its name out of the subject before it looks at permissions.
		if g.add(jetstream.DefaultAPIPrefix + request); g.domain != "" {
			g.add("$JS." + g.domain + ".API." + request)
		}
	}
}

func (g *grants) browse(stream string) {
	g.api(stream, "CONSUMER.CREATE.%.>", "CONSUMER.DELETE.%.*", "CONSUMER.MSG.NEXT.%.*")
}

func (g *grants) bucket(name, keys string) {
	subjects := "$KV." + name + "." + keys
	g.api("KV_"+name, "STREAM.INFO.%", "STREAM.CREATE.%", "STREAM.MSG.GET.%", "DIRECT.GET.%."+subjects)
	if g.add(subjects); g.domain != "" {
		g.add("$JS." + g.domain + ".API." + subjects)
	}
}

// LeastPermissions returns what a config's routes need and, with letters, what kanat dead needs too.
func LeastPermissions(config *routes.Config, letters bool) Permissions {
	const bodies = "OBJ_" + routes.DeadBodiesBucket
	c, g := &Conn{}, &grants{domain: config.NATS.Domain}
	c.Use(config)
	g.add(config.InboxPrefix() + ".>")
	p := Permissions{Subscribe: Allowed{[]string{config.InboxPrefix() + ".>"}}}
	g.api("", "INFO", "STREAM.NAMES")
	for name := range config.Streams {
		if g.api(name, "STREAM.INFO.%", "STREAM.MSG.GET.%"); c.mayCreate(name) == nil {
			g.api(name, "STREAM.CREATE.%")
		}
	}
	g.bucket(routes.StateBucket, c.stateKey("*", "")+"*")
	g.browse(routes.DeadStream)
	g.api(bodies, "STREAM.INFO.%", "STREAM.CREATE.%", "STREAM.PURGE.%", "DIRECT.GET.%.>")
	g.add("$O." + routes.DeadBodiesBucket + ".>")
	var longest time.Duration
	for _, route := range config.SortedRoutes() {
		switch from := &route.From; {
		case from.Kafka != "":
			if g.add(route.To.Subject.Reach()); route.To.Stream != "" {
				g.browse(route.To.Stream)
			}
		case from.Stream != "":
			g.browse(from.Stream)
			g.api(from.Stream, "CONSUMER.NAMES.%", "CONSUMER.INFO.%.*")
			g.add("$JS.ACK."+from.Stream+".>", "$JS.ACK.*.*."+from.Stream+".>")
		default:
			p.Subscribe.Allow, longest = append(p.Subscribe.Allow, from.Subject+" "+from.Queue), max(longest, from.Timeout.Duration)
		}
		if route.Kind != routes.NATSAsks {
			g.add(c.ownSubject(routes.DeadSubjects, route.ID))
		}
		if route.Remembers() {
			g.add(c.ownSubject(routes.JournalSubjects, route.ID) + ".>")
			g.api(routes.JournalStream, "STREAM.PURGE.%")
		}
		if route.ASUTP != nil {
			g.bucket(routes.TagsBucket, c.stateKey(tagsKind, route.ID)+".>")
		}
	}
	if config.Gateway != nil {
		reach := config.Gateway.Reach()
		for _, name := range config.StreamsUnder(reach.Read...) {
			g.browse(name)
		}
		g.add(reach.Write...)
	}
	if longest > 0 {
		p.Responses = &Responses{Max: 1, Expires: (longest + requestTimeout).String()}
	}
	if letters {
		g.api(routes.DeadStream, "STREAM.MSG.DELETE.%", "STREAM.PURGE.%")
		g.api(bodies, "CONSUMER.CREATE.%.>", "CONSUMER.DELETE.%.*")
		g.add("$JS.FC."+bodies+".>", "$JS.FC.*.*."+bodies+".>")
	}
	p.Publish.Allow = slices.Compact(slices.Sorted(slices.Values(g.subjects)))
	return p
}

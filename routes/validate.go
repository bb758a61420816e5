package routes

import (
	"cmp"
	"net"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const nameRule = "a name is up to 100 letters, digits, _ and -"

var namePattern = regexp.MustCompile(`^[\pL\pM\pN_-]{1,100}$`)

// IsName reports whether text can name a bridge, cluster, route or stream.
func IsName(text string) bool { return namePattern.MatchString(text) }

// validator checks what the types alone cannot, and fills in defaults.
type validator struct {
	*report
	config *Config
	dir    string
}

func (v validator) all() {
	if !IsName(v.config.Name) {
		v.addf("name", nameRule)
	}
	if !isHostPort(v.config.HTTP.Listen) {
		v.addf("http.listen", "%q is not host:port, such as 127.0.0.1:9464", v.config.HTTP.Listen)
	}
	for _, name := range sortedKeys(v.config.Kafka) {
		v.cluster("kafka."+name, v.config.Kafka[name])
	}
	v.nats()
	v.routes()
	v.streams()
	if v.config.Gateway != nil {
		v.gateway(v.config.Gateway)
	}
}

func (v validator) cluster(key string, cluster *Cluster) {
	if len(cluster.Brokers) == 0 {
		v.addf(key+".brokers", `is required, such as ["localhost:9092"]`)
	}
	for i, broker := range cluster.Brokers {
		if !isHostPort(broker) {
			v.addf(itemKey(key+".brokers", i), "a broker is host:port, such as localhost:9092")
		}
	}
	cluster.SessionTimeout.Duration = cmp.Or(cluster.SessionTimeout.Duration, 10*time.Second)
	if timeout := cluster.SessionTimeout.Duration; timeout < time.Second || timeout > time.Minute {
		v.addf(key+".session_timeout", "must be between 1s and 1m")
	}
	if v.tls(key+".tls", &cluster.TLS); cluster.SASL != nil {
		v.sasl(key, cluster)
	}
	if cluster.Registry != nil {
		v.registry(key+".registry", cluster.Registry)
	}
}

// paths makes relative paths start at the routes file, wherever Kanat is run from.
func (v validator) paths(paths ...*string) {
	for _, path := range paths {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(v.dir, *path)
		}
	}
}

func itemKey(list string, index int) string { return childKey(list, strconv.Itoa(index)) }

func isHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	_, portErr := strconv.ParseUint(port, 10, 16)
	return err == nil && portErr == nil && !strings.ContainsAny(host, "/@ ")
}

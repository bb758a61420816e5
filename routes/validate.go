package routes

import (
	"cmp"
	"net"
	"net/url"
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
	if cluster.Registry != nil {
		v.registry(key+".registry", cluster.Registry)
	}
}

// registry never quotes an address, which may hold a password.
func (v validator) registry(key string, registry *Registry) {
	if len(registry.URL) == 0 {
		v.addf(key+".url", `is required, such as "http://localhost:8081"`)
	}
	password := v.secret(key, "password", &registry.PasswordFile)
	token := v.secret(key, "token", &registry.TokenFile)
	if token && registry.User != "" {
		v.addf(key+".user", "cannot be used with a token; remove one of the two")
	} else if password != (registry.User != "") {
		v.addf(key+".user", "and password or password_file go together")
	}
	v.tls(key+".tls", &registry.TLS)
	for i, written := range registry.URL {
		switch address, err := url.Parse(written); {
		case err != nil, address.Hostname() == "", address.Scheme != "http" && address.Scheme != "https":
			v.addf(itemKey(key+".url", i), "a registry is http://host:port or https://host:port")
		case address.Scheme == "https":
		case v.written(key + ".tls"):
			v.addf(itemKey(key+".url", i), "tls is set, so write https://")
		case (password || token || address.User != nil) && !isLoopback(address.Hostname()) && !registry.AllowPlaintext:
			v.addf(itemKey(key+".url", i), "the credentials would cross the network in the clear; use https://, or set allow_plaintext: true")
		}
	}
}

// secret reports whether a secret is given, in either of its two forms.
func (v validator) secret(section, name string, file *string) bool {
	v.paths(file)
	inline := v.written(section + "." + name)
	if inline && *file != "" {
		v.addf(section+"."+name, "and %s_file are both set; remove one of the two", name)
	}
	return inline || *file != ""
}

func (v validator) tls(key string, tls *TLS) {
	if v.paths(&tls.CAFile, &tls.CertFile, &tls.KeyFile); (tls.CertFile == "") != (tls.KeyFile == "") {
		v.addf(key, "cert_file and key_file go together")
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

// nats never quotes a server's address, which may hold a password.
func (v validator) nats() {
	servers := v.config.NATS.Servers
	if len(servers) == 0 {
		v.addf("nats.servers", `is required, such as ["nats://localhost:4222"]`)
	}
	for i, server := range servers {
		if !strings.Contains(server, "://") {
			servers[i] = "nats://" + server
		}
		address, err := url.Parse(servers[i])
		switch {
		case err != nil, address.Hostname() == "", strings.Trim(address.Path, "/")+address.RawQuery+address.Fragment != "",
			address.Scheme != "nats" && address.Scheme != "tls":
			v.addf(itemKey("nats.servers", i), "a server is nats://host:port or tls://host:port")
		case address.User != nil && address.Scheme != "tls" && !isLoopback(address.Hostname()):
			v.addf(itemKey("nats.servers", i), "these credentials would cross the network in the clear; use tls://")
		}
	}
}

func itemKey(list string, index int) string { return childKey(list, strconv.Itoa(index)) }

func isHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	_, portErr := strconv.ParseUint(port, 10, 16)
	return err == nil && portErr == nil && !strings.ContainsAny(host, "/@ ")
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

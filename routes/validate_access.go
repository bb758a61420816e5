package routes

import (
	"net"
	"net/url"
	"slices"
	"strings"
)

// No message here quotes an address, which may hold a password.

const inTheClear = "the credentials would cross the network in the clear; use %s, or set allow_plaintext: true"

// IsLoopback reports whether a connection to the host stays on this machine.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (v validator) registry(key string, registry *Registry) {
	if len(registry.URL) == 0 {
		v.addf(key+".url", `is required, such as "http://localhost:8081"`)
	}
	login, token := v.login(key, &registry.Login), v.secret(key, "token", &registry.TokenFile)
	if token && login {
		v.addf(key+".user", "cannot be used with a token; remove one of the two")
	}
	v.tls(key+".tls", &registry.TLS)
	for i, written := range registry.URL {
		v.webAddress(itemKey(key+".url", i), written, &registry.TLS, login || token, registry.AllowPlaintext)
	}
}

func (v validator) webAddress(key, written string, tls *TLS, credentials, allowPlaintext bool) {
	switch address, err := url.Parse(written); {
	case err != nil, address.Hostname() == "", address.Scheme != "http" && address.Scheme != "https":
		v.addf(key, "an address is http://host:port or https://host:port")
	case address.Scheme == "https":
	case tls.Enabled:
		v.addf(key, "tls is set, so write https://")
	case (credentials || address.User != nil) && !IsLoopback(address.Hostname()) && !allowPlaintext:
		v.addf(key, inTheClear, "https://")
	}
}

func (v validator) nats() {
	config := &v.config.NATS
	if len(config.Servers) == 0 {
		v.addf("nats.servers", `is required, such as ["nats://localhost:4222"]`)
	}
	if config.Domain != "" && !IsName(config.Domain) {
		v.addf("nats.domain", nameRule)
	}
	v.paths(&config.NKeyFile, &config.CredsFile)
	ways := []bool{v.login("nats", &config.Login), v.secret("nats", "token", &config.TokenFile), config.NKeyFile != "", config.CredsFile != ""}
	if ways = slices.DeleteFunc(ways, func(used bool) bool { return !used }); len(ways) > 1 {
		v.addf("nats", "takes one of user, token, nkey_file and creds_file")
	}
	// One server with TLS means TLS for all, and for those that the cluster tells of.
	v.tls("nats.tls", &config.TLS)
	config.TLS.Enabled = config.TLS.Enabled || slices.ContainsFunc(config.Servers, func(s string) bool { return strings.HasPrefix(strings.ToLower(s), "tls://") })
	for i, server := range config.Servers {
		if !strings.Contains(server, "://") {
			config.Servers[i] = "nats://" + server
		}
		address, err := url.Parse(config.Servers[i])
		switch {
		case err != nil, address.Hostname() == "", strings.Trim(address.Path, "/")+address.RawQuery+address.Fragment != "",
			address.Scheme != "nats" && address.Scheme != "tls":
			v.addf(itemKey("nats.servers", i), "a server is nats://host:port or tls://host:port")
		case address.User == nil && len(ways) == 0, config.TLS.Enabled, config.AllowPlaintext:
		case IsLoopback(address.Hostname()):
			config.Exposed = true
		default:
			v.addf(itemKey("nats.servers", i), inTheClear, "tls://")
		}
	}
}

// login reports whether a user is given.
func (v validator) login(section string, login *Login) bool {
	if v.secret(section, "password", &login.PasswordFile) != v.written(section+".user") {
		v.addf(section+".user", "and password or password_file go together")
	}
	return v.written(section + ".user")
}

// secret reports whether a secret is given, in either of its two forms.
func (v validator) secret(section, name string, file *string) bool {
	v.paths(file)
	inline, inFile := v.written(section+"."+name), v.written(section+"."+name+"_file")
	if inline && inFile {
		v.addf(section+"."+name, "and %s_file are both set; remove one of the two", name)
	}
	return inline || inFile
}

func (v validator) tls(key string, tls *TLS) {
	if v.paths(&tls.CAFile, &tls.CertFile, &tls.KeyFile); (tls.CertFile == "") != (tls.KeyFile == "") {
		v.addf(key, "cert_file and key_file go together")
	}
	tls.Enabled = tls.Enabled || v.written(key) && !v.written(key+".enabled")
	if !tls.Enabled && *tls != (TLS{}) {
		v.addf(key+".enabled", "is false, so the rest of the section would do nothing; remove one or the other")
	}
}

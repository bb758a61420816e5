package routes

import (
	"cmp"
	"net"
	"reflect"
	"slices"
)

func (v validator) sasl(clusterKey string, cluster *Cluster) {
	key, sasl := clusterKey+".sasl", cluster.SASL
	only := func(keys ...string) {
		v.only(key, "the mechanism is "+string(sasl.Mechanism), fieldsOf(reflect.TypeFor[SASL]()), append(keys, "mechanism"))
	}
	switch sasl.Mechanism {
	case "":
		v.addf(key+".mechanism", "is required: plain, scram-sha-256, scram-sha-512, oauthbearer, aws-msk-iam or gssapi")
	case OAuthBearer:
		if v.secret(key, "token", &sasl.TokenFile) {
			only("token", "token_file", "extensions")
			break
		}
		only("token_url", "tls", "client_id", "client_secret", "client_secret_file", "scopes", "audience", "extensions")
		if !v.secret(key, "client_secret", &sasl.ClientSecretFile) || sasl.ClientID == "" || sasl.TokenURL == "" {
			v.addf(key, "takes token_url with client_id and client_secret_file, or else token_file")
		}
		v.tls(key+".tls", &sasl.TLS)
		v.webAddress(key+".token_url", sasl.TokenURL, &sasl.TLS, true, cluster.AllowPlaintext)
	case AWSMSKIAM:
		only("profile")
	case Kerberos:
		only("user", "password", "password_file", "keytab_file", "krb5_file", "service")
		if v.secret(key, "password", &sasl.PasswordFile) == (sasl.KeytabFile != "") || sasl.User == "" {
			v.addf(key, "takes a user, such as kanat@PLANT.EXAMPLE, with either keytab_file or password_file")
		}
		v.paths(&sasl.KeytabFile, &sasl.Krb5File)
		sasl.Krb5File, sasl.Service = cmp.Or(sasl.Krb5File, "/etc/krb5.conf"), cmp.Or(sasl.Service, "kafka")
	default:
		if only("user", "password", "password_file"); !v.login(key, &sasl.Login) {
			v.addf(key+".user", "is required, with password or password_file")
		}
	}
	far := func(broker string) bool {
		host, _, _ := net.SplitHostPort(broker) // a malformed one is reported elsewhere
		return !IsLoopback(host)
	}
	if !cluster.TLS.Enabled && !cluster.AllowPlaintext && slices.ContainsFunc(cluster.Brokers, far) {
		v.addf(key, inTheClear, "tls")
	}
}

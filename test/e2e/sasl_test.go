package e2e

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kanat/bridge"
	"kanat/test/rig"
)

// standIn starts a kfake that lets in whoever's first SASL message passes a check. kfake itself
// knows only PLAIN and SCRAM.
func (s *site) standIn(mechanism string, check func(first []byte) error) *rig.Kafka {
	cluster := must(rig.StartFakeKafka(s.ctx, rig.FreeAddress()))(s.t)
	s.t.Cleanup(cluster.Close)
	cluster.Fake.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.Fake.KeepControl()
		response := &kmsg.SASLHandshakeResponse{Version: request.GetVersion(), SupportedMechanisms: []string{mechanism}}
		if request.(*kmsg.SASLHandshakeRequest).Mechanism != mechanism {
			response.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		}
		return response, nil, true
	})
	cluster.Fake.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.Fake.KeepControl()
		response := &kmsg.SASLAuthenticateResponse{Version: request.GetVersion()}
		if err := check(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes); err != nil {
			response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new(err.Error())
		} else if mechanism == "AWS_MSK_IAM" {
			response.SASLAuthBytes = []byte("{}")
		}
		return response, nil, true
	})
	s.feedIn(cluster)
	return cluster
}

func (s *site) feedIn(cluster *rig.Kafka) {
	feed := &rig.Feed{Ledger: s.ledger, Topic: s.prefix + "in", Partitions: 2, Keys: 10}
	s.check(errors.Join(cluster.CreateTopic(s.ctx, feed.Topic, 2), feed.Produce(s.ctx, cluster.Client, 200)))
}

// apacheWithSASL starts Apache Kafka with a second listener that wants a mechanism.
func (s *site) apacheWithSASL(mechanism, jaas string, more ...string) (cluster *rig.Kafka, address string) {
	address = rig.FreeAddress()
	cluster = must(rig.StartApacheKafka(s.ctx, os.Getenv("KANAT_TEST_KAFKA"), s.dir, append(more,
		"listeners=PLAINTEXT://{address},CONTROLLER://{controller},SASL_PLAINTEXT://"+address, "advertised.listeners=PLAINTEXT://{address},SASL_PLAINTEXT://"+address,
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT", "sasl.enabled.mechanisms="+mechanism,
		"listener.name.sasl_plaintext."+strings.ToLower(mechanism)+".sasl.jaas.config="+jaas)...))(s.t)
	s.t.Cleanup(cluster.Close)
	return cluster, address
}

// useSASL returns a route from a cluster with these settings.
func (s *site) useSASL(address, settings string) string {
	s.moreClusters = fmt.Sprintf("\n  secure: {brokers: [%q], session_timeout: 4s, sasl: {%s}}", address, settings)
	return strings.ReplaceAll(plainRoute, "kafka: main", "kafka: secure")
}

func TestOAuthWithClientCredentials(t *testing.T) {
	s, p := newSite(t), newPKI(t)
	encode := base64.RawURLEncoding.EncodeToString
	// Apache Kafka's own validator for trials takes a token with no signature.
	token := encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":"kanat","scope":"bridge","exp":%d}`, time.Now().Add(time.Hour).Unix())) + "."
	issuer := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, secret, _ := r.BasicAuth(); id != "kanat" || secret != "hunter1" || r.FormValue("scope") != "bridge" || r.FormValue("grant_type") != "client_credentials" {
			w.WriteHeader(http.StatusUnauthorized)
			_ = json.NewEncoder(w).Encode(map[string]string{"error": "invalid_client", "error_description": secret + r.FormValue("client_secret")})
			return
		}
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"bearer","expires_in":3600}`, token)
	}))
	issuer.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(p.path("server.pem"), p.path("server.key")))(t)}}
	issuer.StartTLS()
	defer issuer.Close()

	var address string
	if kafka.Fake != nil {
		cluster := s.standIn("OAUTHBEARER", func(first []byte) error {
			return want("a known token", bytes.Contains(first, []byte("Bearer "+token+"\x01")), true)
		})
		address = cluster.Addr
	} else {
		var cluster *rig.Kafka
		cluster, address = s.apacheWithSASL("OAUTHBEARER",
			`org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="bridge";`)
		s.feedIn(cluster)
	}
	s.file("secret", "hunter2")
	s.operate(s.useSASL(address, "mechanism: oauthbearer, token_file: secret"), "check --connect", 1, "refuses Kanat's identity")
	s.file("secret", token)
	s.operate(s.useSASL(address, "mechanism: oauthbearer, token_file: secret"), "check --connect", 0)

	s.file("secret", "hunter2")
	settings := fmt.Sprintf("mechanism: oauthbearer, token_url: '%s/token?key=hunter9', client_id: kanat, client_secret_file: secret, scopes: bridge", issuer.URL)
	s.operate(s.useSASL(address, settings), "check --connect", 1, "unknown authority")
	k := s.start(s.useSASL(address, settings+p.section("ca", "client")))
	k.awaitState("main", bridge.Held, "get the credentials", "wrong or revoked")
	k.expectNoSecret("hunter")
	s.file("secret", "hunter1")
	s.awaitStored(200)
	s.expectClean(s.ledger, "OUT")
	k.expectNoSecret("hunter", token)
}

func TestAWSSignsWithKeysThatRotate(t *testing.T) {
	s := newSite(t)
	// The stand-in has AWS's own SDK sign what the client says it has signed.
	cluster := s.standIn("AWS_MSK_IAM", func(first []byte) error {
		var said map[string]string
		if err := json.Unmarshal(first, &said); err != nil {
			return err
		}
		at, _ := time.Parse("20060102T150405Z", said["x-amz-date"])
		request, _ := http.NewRequestWithContext(s.ctx, http.MethodGet, "kafka://"+said["host"]+"/?Action=kafka-cluster%3AConnect&X-Amz-Expires=900", nil)
		signed, _, err := v4.NewSigner().PresignHTTP(s.ctx, aws.Credentials{AccessKeyID: "KANAT", SecretAccessKey: "hunter1"}, request,
			fmt.Sprintf("%x", sha256.Sum256(nil)), "kafka-cluster", "eu-north-1", at)
		return errors.Join(err, want("the signature fits", strings.HasSuffix(signed, "X-Amz-Signature="+said["x-amz-signature"]), true))
	})
	keys := func(secret string) {
		s.file("aws", "[plant]\naws_access_key_id = KANAT\naws_secret_access_key = "+secret+"\n")
	}
	keys("hunter2")
	s.environment = []string{"AWS_SHARED_CREDENTIALS_FILE=" + filepath.Join(s.dir, "aws"), "AWS_CONFIG_FILE=" + os.DevNull, "AWS_REGION=eu-north-1", "AWS_EC2_METADATA_DISABLED=true"}
	k := s.start(s.useSASL(cluster.Addr, "mechanism: aws-msk-iam, profile: plant"))
	k.awaitState("main", bridge.Held, "wrong or revoked")
	keys("hunter1")
	s.awaitStored(200)
	s.expectClean(s.ledger, "OUT")
	k.expectNoSecret("hunter")
}

func TestKerberos(t *testing.T) {
	s := newSite(t)
	kdc, conf := rig.FreeAddress(), filepath.Join(s.dir, "krb5.conf")
	s.file("krb5.conf", fmt.Sprintf(`[libdefaults]
 default_realm = PLANT.TEST
 dns_lookup_kdc = false
 dns_canonicalize_hostname = false
 udp_preference_limit = 1
[realms]
 PLANT.TEST = {
  kdc = %s
  kdc_listen = ""
  kdc_tcp_listen = %[1]s
  database_name = %[2]s/principals
  key_stash_file = %[2]s/stash
 }
`, kdc, s.dir))
	s.file("secret", "hunter2")
	output := s.operate(s.useSASL(kafka.Addr, "mechanism: kerberos, user: kanat, krb5_file: krb5.conf, keytab_file: secret"), "check", 1, "is not a keytab")
	if s.check(want("the file is quoted", strings.Contains(output, "hunter"), false)); kafka.Fake != nil {
		return // the rest needs Apache Kafka, and MIT's KDC
	}
	tool := func(args ...string) []string {
		return append([]string{"env", "KRB5_CONFIG=" + conf, "KRB5_KDC_PROFILE=" + conf}, args...)
	}
	for _, command := range [][]string{
		tool("kdb5_util", "create", "-s", "-P", "master"), tool("kadmin.local", "addprinc", "-pw", "hunter1", "kanat"),
		tool("kadmin.local", "addprinc", "-randkey", "kafka/127.0.0.1"), tool("kadmin.local", "ktadd", "-k", s.dir+"/kafka.keytab", "kafka/127.0.0.1"),
		tool("kadmin.local", "ktadd", "-norandkey", "-k", s.dir+"/kanat.keytab", "kanat"),
	} {
		if output, err := exec.CommandContext(s.ctx, command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", command, err, output)
		}
	}
	t.Cleanup(must(rig.StartProcess(conf+".log", tool("krb5kdc", "-n")...))(t).Kill)
	cluster, address := s.apacheWithSASL("GSSAPI", fmt.Sprintf(
		`com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true keyTab="%s/kafka.keytab" principal="kafka/127.0.0.1@PLANT.TEST";`, s.dir),
		"sasl.kerberos.service.name=kafka", "-Djava.security.krb5.conf="+conf)
	s.feedIn(cluster)
	s.operate(s.useSASL(address, "mechanism: gssapi, user: kanat@PLANT.TEST, krb5_file: krb5.conf, keytab_file: kanat.keytab"), "check --connect", 0)
	k := s.start(s.useSASL(address, "mechanism: gssapi, user: kanat, krb5_file: krb5.conf, password_file: secret"))
	k.awaitState("main", bridge.Held, "get the credentials for kafka cluster secure")
	k.expectNoSecret("hunter")
	s.file("secret", "hunter1")
	s.awaitStored(200)
	s.expectClean(s.ledger, "OUT")
}

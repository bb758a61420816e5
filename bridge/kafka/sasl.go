package kafka

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	krbclient "github.com/jcmturner/gokrb5/v8/client"
	krbconfig "github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/kerberos"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"kanat/routes"
)

// credentialsError is a failure that comes before the broker is asked.
type credentialsError struct{ error }

// blaming tells such a failure from the broker's.
type blaming struct{ sasl.Mechanism }

func (b blaming) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	session, first, err := b.Mechanism.Authenticate(ctx, host)
	if err != nil {
		err = credentialsError{err}
	}
	return session, first, err
}

// newMechanism fails if the files that the mechanism will need are unusable.
func newMechanism(config *routes.SASL) (sasl.Mechanism, error) {
	password := func() (string, error) { return routes.Secret(config.Password, config.PasswordFile) }
	scramLogin := func(context.Context) (scram.Auth, error) {
		pass, err := password()
		return scram.Auth{User: config.User, Pass: pass}, err
	}
	var mechanism sasl.Mechanism
	_, err := password()
	switch config.Mechanism {
	case routes.ScramSHA256:
		mechanism = scram.Sha256(scramLogin)
	case routes.ScramSHA512:
		mechanism = scram.Sha512(scramLogin)
	case routes.OAuthBearer:
		source := &tokenSource{config: config}
		mechanism, err = oauth.Oauth(source.auth), source.check()
	case routes.AWSMSKIAM:
		mechanism, err = awsMechanism(config.Profile)
	case routes.Kerberos:
		mechanism = kerberos.Kerberos(func(context.Context) (kerberos.Auth, error) { return kerberosLogin(config) })
		_, err = kerberosLogin(config)
	default:
		mechanism = plain.Plain(func(context.Context) (plain.Auth, error) {
			pass, err := password()
			return plain.Auth{User: config.User, Pass: pass}, err
		})
	}
	return blaming{mechanism}, err
}

// awsMechanism finds credentials as AWS's own tools do.
func awsMechanism(profile string) (sasl.Mechanism, error) {
	config, err := awsconfig.LoadDefaultConfig(context.Background(), awsconfig.WithSharedConfigProfile(profile))
	return aws.ManagedStreamingIAM(func(ctx context.Context) (aws.Auth, error) {
		found, err := config.Credentials.Retrieve(ctx)
		// The SDK renews what expires, but never reads a file of lasting keys again.
		if err == nil && !found.CanExpire {
			var fresh awssdk.Config
			if fresh, err = awsconfig.LoadDefaultConfig(ctx, awsconfig.WithSharedConfigProfile(profile)); err == nil {
				found, err = fresh.Credentials.Retrieve(ctx)
			}
		}
		return aws.Auth{AccessKey: found.AccessKeyID, SecretKey: found.SecretAccessKey, SessionToken: found.SessionToken}, err
	}), err
}

// kerberosLogin makes a client for one connection. It does not reach the KDC yet.
func kerberosLogin(config *routes.SASL) (kerberos.Auth, error) {
	auth := kerberos.Auth{Service: config.Service}
	text, err := routes.ReadText(config.Krb5File)
	if err != nil {
		return auth, fmt.Errorf("sasl.krb5_file: %w", err)
	}
	settings, err := krbconfig.NewFromString(string(text))
	if _, harmless := errors.AsType[krbconfig.UnsupportedDirective](err); err != nil && !harmless {
		return auth, fmt.Errorf("sasl.krb5_file: %w", err)
	}
	user, realm, named := strings.Cut(config.User, "@")
	if !named {
		realm = settings.LibDefaults.DefaultRealm
	}
	noFAST := krbclient.DisablePAFXFAST(true) // Active Directory lacks it
	if config.KeytabFile == "" {
		password, err := routes.Secret(config.Password, config.PasswordFile)
		auth.Client = krbclient.NewWithPassword(user, realm, password, settings, noFAST)
		return auth, err
	}
	stored, err := os.ReadFile(config.KeytabFile)
	if err != nil {
		return auth, fmt.Errorf("sasl.keytab_file: %w", err)
	}
	keys := keytab.New()
	if keys.Unmarshal(stored) != nil { // its error quotes the keys
		return auth, fmt.Errorf("sasl.keytab_file: %s is not a keytab", config.KeytabFile)
	}
	auth.Client = krbclient.NewWithKeytab(user, realm, keys, settings, noFAST)
	return auth, nil
}

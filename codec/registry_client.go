package codec

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"kanat/routes"
)

const (
	registryTimeout = 5 * time.Second
	maxReplyBytes   = 16 << 20
	maxRedirects    = 5
)

func newRegistryClient(config *routes.Registry, expiry routes.Expiry) (*sr.Client, error) {
	tls, err := config.TLS.Load(expiry)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{TLSClientConfig: tls, IdleConnTimeout: time.Minute}
	// Secret files are read for each request, so that they can rotate.
	authorize := func(request *http.Request) error {
		password, passwordErr := routes.Secret(config.Password, config.PasswordFile)
		token, tokenErr := routes.Secret(config.Token, config.TokenFile)
		if config.User != "" {
			request.SetBasicAuth(config.User, password)
		} else if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		return errors.Join(passwordErr, tokenErr)
	}
	if err := authorize(&http.Request{Header: http.Header{}}); err != nil {
		return nil, err
	}
	return sr.NewClient(sr.URLs(config.URL...), sr.DefaultSchemaContext(config.Context), sr.UserAgent("kanat"), sr.PreReq(authorize),
		sr.HTTPClient(&http.Client{Transport: boundedTransport{transport}, Timeout: registryTimeout, CheckRedirect: stayOnHost}))
}

func stayOnHost(next *http.Request, earlier []*http.Request) error {
	if first := earlier[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme {
		return fmt.Errorf("it redirects to %s://%s, which Kanat does not follow", next.URL.Scheme, next.URL.Host)
	} else if len(earlier) > maxRedirects {
		return errors.New("it redirects too often")
	}
	return nil
}

type boundedTransport struct{ http.RoundTripper }

func (t boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxReplyBytes)
	}
	return response, err
}

// The registry's own error codes.
const (
	codeNoSubject = 40401
	codeNoVersion = 40402
	codeNoSchema  = 40403
)

// isNotFound trusts a code only with its HTTP status: a proxy's 404 means nothing about a schema.
func isNotFound(err error, codes ...int) bool {
	reply, ok := errors.AsType[*sr.ResponseError](err)
	return ok && reply.StatusCode == http.StatusNotFound && slices.Contains(codes, reply.ErrorCode)
}

// outage words a failed request without its address, which may hold a password.
func (r *Registry) outage(what string, err error) error {
	if reply, ok := errors.AsType[*sr.ResponseError](err); ok {
		err = fmt.Errorf("it answered %d %s: %.200s", reply.StatusCode, http.StatusText(reply.StatusCode), reply.Message)
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		err = fmt.Errorf("its reply is over the limit of %d MiB", maxReplyBytes>>20)
	}
	return &OutageError{fmt.Errorf("ask the registry of kafka cluster %s for %s: %w", r.cluster, what, err)}
}

// withDeleted asks for soft-deleted versions too, which records may still use.
func withDeleted(ctx context.Context) context.Context { return sr.WithParams(ctx, sr.ShowDeleted) }

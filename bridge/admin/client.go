package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"kanat/routes"
)

// Client calls an instance's API.
type Client struct {
	base  *url.URL
	token string
}

// NewClient takes a URL, or an address as http.listen has it.
func NewClient(address, token string, allowPlaintext bool) (*Client, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.User != nil {
		return nil, errors.New("an instance's address is host:port or https://host:port")
	}
	if host := base.Hostname(); host == "" || net.ParseIP(host).IsUnspecified() {
		base.Host = net.JoinHostPort("localhost", base.Port())
	}
	if token != "" && base.Scheme == "http" && !routes.IsLoopback(base.Hostname()) && !allowPlaintext {
		return nil, errors.New("the token would cross the network in the clear; use https:// or a tunnel, or pass --allow-plaintext")
	}
	return &Client{base, token}, nil
}

// Status asks about all the instances that this one reaches.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, http.MethodGet, "api/status", nil)
}

// Command gives an order.
func (c *Client) Command(ctx context.Context, command Command) (Result, error) {
	body, err := json.Marshal(command)
	if err != nil {
		return Result{}, err
	}
	return call[Result](ctx, c, http.MethodPost, "api/routes/"+url.PathEscape(command.Route)+"/"+command.Action, body)
}

func call[T Status | Result](ctx context.Context, c *Client, method, path string, body []byte) (result T, _ error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := (&http.Client{Timeout: time.Minute, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}).Do(request)
	if err != nil {
		return result, fmt.Errorf("no instance answers at %s: %w; start one, or name another with --url", c.base.Host, errors.Unwrap(err))
	}
	defer response.Body.Close()
	var failure Failure
	decoder := json.NewDecoder(io.LimitReader(response.Body, 64<<20))
	if response.StatusCode == http.StatusOK && decoder.Decode(&result) == nil {
		return result, nil
	} else if decoder.Decode(&failure) == nil && failure.Error.Code != "" {
		return result, fmt.Errorf("%s (request %s)", failure.Error.Message, failure.Error.RequestID)
	}
	return result, fmt.Errorf("%s answered %d, and not as Kanat does", c.base.Host, response.StatusCode)
}

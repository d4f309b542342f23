// Package remote is query.Service over HTTP.
package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"strobe/internal/munge"
	"strobe/internal/urlquery"
	"strobe/query/remote/wire"
)

// credentialLifetime is also how far the clocks of client and server may differ.
const credentialLifetime = time.Minute

// Client asks one server. It is safe for concurrent use.
type Client struct {
	base *url.URL
	http *http.Client
	// MUNGE is used if there is no token.
	token string
	munge munge.Socket
	// private is set if a token may be sent.
	private bool
}

func (c *Client) unencryptedError() error {
	return fmt.Errorf("a token would cross the network to %s unencrypted; use https, or set insecure = true in %s", c.base, defaultFile)
}

// open calls a route, such as "jobs/{ref}", and returns the body of its answer.
// params is a struct for package urlquery.
func (c *Client) open(ctx context.Context, method, route string, params any) (io.ReadCloser, error) {
	values := urlquery.Encode(params)
	for name := range values {
		if place := "{" + name + "}"; strings.Contains(route, place) {
			// A server would take the IDs "." and ".." for steps in the path.
			route = strings.Replace(route, place, strings.ReplaceAll(url.PathEscape(values.Get(name)), ".", "%2E"), 1)
			values.Del(name)
		}
	}
	target := strings.TrimSuffix(wire.Prefix+route+"?"+values.Encode(), "?")
	request, err := http.NewRequestWithContext(ctx, method, c.base.String()+target, nil)
	if err != nil {
		return nil, err
	}
	proof := "Bearer " + c.token
	if c.token == "" {
		credential, err := c.munge.Encode(ctx, wire.MungePayload(method, request.Host, target), credentialLifetime)
		if err != nil {
			return nil, fmt.Errorf("%s needs to know who you are, and you have no token in $STROBE_TOKEN or $STROBE_TOKEN_FILE: %w", c.base, err)
		}
		proof = wire.MungeScheme + " " + credential
	}
	request.Header.Set("Authorization", proof)
	response, err := c.http.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("cannot reach %s: %w", c.base, failure.Err)
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	var failure wire.Failure
	if json.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(&failure) != nil || failure.Error == "" {
		return nil, fmt.Errorf("%s answered %s; is that the [http] address of a root, with the right one of http and https?", c.base, response.Status)
	}
	return nil, &wire.Error{Status: response.StatusCode, Message: failure.Error}
}

// get calls a route that answers with one value.
func get[R any](ctx context.Context, c *Client, route string, params any) (R, error) {
	return call[R](ctx, c, http.MethodGet, route, params)
}

func call[R any](ctx context.Context, c *Client, method, route string, params any) (answer R, _ error) {
	body, err := c.open(ctx, method, route, params)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(data, &answer)
	}
	if err != nil {
		return answer, c.unreadable(err)
	}
	return answer, nil
}

func (c *Client) unreadable(err error) error {
	return fmt.Errorf("the answer of %s is cut short or not Strobe's: %w", c.base, err)
}

// Link returns an address that logs a browser in as the caller, on a job's page if one is named.
func (c *Client) Link(ctx context.Context, job string) (string, error) {
	if !c.private {
		return "", c.unencryptedError()
	}
	page := ""
	if job != "" {
		run, err := c.Job(ctx, job)
		if err != nil {
			return "", err
		}
		page = "#/job/" + url.PathEscape(run.Reference())
	}
	link, err := call[wire.Link](ctx, c, http.MethodPost, "link", struct{}{})
	return c.base.String() + "/?token=" + url.QueryEscape(link.Token) + page, err
}

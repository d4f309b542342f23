package web

import (
	"cmp"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
)

func (s *Server) port() string { return strconv.Itoa(s.listener.Addr().(*net.TCPAddr).Port) }

func (s *Server) scheme() string {
	if s.certificate != nil {
		return "https"
	}
	return "http"
}

// URL returns where users reach the server.
func (s *Server) URL() string {
	if s.options.Config.URL != "" {
		return strings.TrimRight(s.options.Config.URL, "/")
	}
	host, _, _ := net.SplitHostPort(s.options.Config.Listen)
	if s.listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		name, _ := os.Hostname()
		host = cmp.Or(name, "localhost")
	}
	return s.scheme() + "://" + net.JoinHostPort(host, s.port())
}

// isOwnHost keeps another server from passing on the credentials that its own
// callers gave it. It asks no DNS, whose answer may be that server's to choose.
func (s *Server) isOwnHost(r *http.Request) bool {
	asked := url.URL{Host: strings.ToLower(r.Host)}
	defaultPorts := map[string]string{"http": "80", "https": "443"}
	if own, err := url.Parse(strings.ToLower(s.URL())); err == nil && own.Hostname() == asked.Hostname() &&
		cmp.Or(own.Port(), defaultPorts[own.Scheme]) == cmp.Or(asked.Port(), defaultPorts[own.Scheme]) {
		return true
	}
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !ok || cmp.Or(asked.Port(), defaultPorts[s.scheme()]) != s.port() {
		return false
	}
	name := asked.Hostname()
	host, _ := os.Hostname()
	short, _, _ := strings.Cut(host, ".")
	return local.IP.Equal(net.ParseIP(name)) || name == "localhost" && local.IP.IsLoopback() ||
		strings.EqualFold(name, host) || strings.EqualFold(name, short) ||
		s.certificate != nil && s.certificate.current().Leaf.VerifyHostname(name) == nil
}

package web

// Config is an aggregator's [http] section.
type Config struct {
	// Listen is a host and port. Empty serves nothing.
	Listen string `toml:"listen"`
}

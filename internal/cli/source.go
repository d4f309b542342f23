package cli

import (
	"context"

	"strobe/internal/service"
	"strobe/score"
	"strobe/store"
)

// sourceFlags say where a command reads from.
type sourceFlags struct{ dataFlag }

// open uses config only where it has to compute scores itself.
func (f *sourceFlags) open(_ context.Context, config score.Config) (service.Service, error) {
	reader, err := store.OpenReader(f.Data)
	if err != nil {
		return nil, err
	}
	return service.Local{View: reader, Config: config}, nil
}

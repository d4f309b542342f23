package parallel

import (
	"context"
	"strings"
	"testing"
)

func TestAPanicIsAnErrorAndStopsTheOthers(t *testing.T) {
	wait := func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}
	err := Run(t.Context(), 2, wait, func(context.Context) error { panic("out of range") })
	if err == nil || !strings.HasPrefix(err.Error(), "panic: out of range\n") || !strings.Contains(err.Error(), "parallel_test.go") {
		t.Errorf("got %v, want the panic and its stack", err)
	}
}

package store

// Outputs configures what is fed from the journal besides the store's own files.
type Outputs struct{}

func (*Outputs) validate() error { return nil }

// outsideOutputs returns those that are configured.
func (*Writer) outsideOutputs() []outsideOutput { return nil }

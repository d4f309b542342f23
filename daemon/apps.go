package daemon

// Apps is the [apps] section.
type Apps struct{}

// Blackboard is the [blackboard] section.
type Blackboard struct{}

func defaultApps() Apps { return Apps{} }

func defaultBlackboard() Blackboard { return Blackboard{} }

// serveApps sets up what applications publish to and read from, before the first tick.
func (d *Daemon) serveApps(*Config) (stop func(), err error) { return func() {}, nil }

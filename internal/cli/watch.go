package cli

type liveCommands struct{}

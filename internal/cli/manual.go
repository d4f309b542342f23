package cli

type manualCommands struct{}

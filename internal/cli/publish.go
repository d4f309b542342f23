package cli

type appCommands struct{}

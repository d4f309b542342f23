package cli

type serverCommands struct{}

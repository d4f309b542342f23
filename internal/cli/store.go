package cli

type storeCommands struct{}

package cli

import (
	"fmt"
	"log/slog"

	"strobe/quantity"
	"strobe/query/local"
	"strobe/store"
)

type storeCommand struct {
	Size    storeSizeCommand    `cmd:"" help:"Show the room that each part of a store takes."`
	Verify  storeVerifyCommand  `cmd:"" help:"Read all of a store, and name the files that are damaged or missing."`
	Repair  storeRepairCommand  `cmd:"" help:"Make a damaged store sound, and say what was lost."`
	Compact storeCompactCommand `cmd:"" help:"Compact and roll up a store that no root is running on."`
	Backup  storeBackupCommand  `cmd:"" help:"Copy a store as it is at one moment, while its root runs."`
}

func (*storeCommand) Help() string {
	return examples("", "strobe store size --data /var/lib/strobe", "strobe store verify --data /var/lib/strobe")
}

type storeSizeCommand struct {
	dataFlag
	formatFlag
}

func (*storeSizeCommand) Help() string {
	return examples("Gives a line for each set in Parquet, in each roll-up and in CSV, and one for each other directory.",
		"strobe store size --data /var/lib/strobe",
		"strobe store size --data /var/lib/strobe --format json")
}

func (c *storeSizeCommand) Run() error {
	parts, err := store.Sizes(c.Data)
	if err != nil {
		return err
	}
	return c.printer().StoreSizes(parts)
}

type storeVerifyCommand struct {
	dataFlag
	AllowMissing bool `help:"Pass over files of rows that are missing, as after moving CSV files away."`
}

func (*storeVerifyCommand) Help() string {
	return examples("Prints a line for each file that is damaged, missing or of another age than the rest, and exits 1 if there is any. "+
		"It changes nothing, and a root may be running.",
		"strobe store verify --data /var/lib/strobe")
}

func (c *storeVerifyCommand) Run() error {
	files, err := store.Verify(untilSignal(), c.Data, c.AllowMissing, func(fault error) { fmt.Println(fault) })
	if err != nil {
		return err
	}
	fmt.Printf("no damage found; files of rows read: %d\n", files)
	return nil
}

type storeRepairCommand struct {
	dataFlag
	DryRun bool `help:"Show what would be done and lost, and change nothing."`
}

func (*storeRepairCommand) Help() string {
	return examples("Stop the root first. It rebuilds what can be derived, keeps what can be read of each damaged file, sets the file aside in "+
		"damaged/, and records a gap for the rows that are lost. It may be interrupted and run again.",
		"strobe store repair --data /var/lib/strobe --dry-run",
		"strobe store repair --data /var/lib/strobe")
}

func (c *storeRepairCommand) Run() error {
	options := store.RepairOptions{DryRun: c.DryRun, Sums: quantity.Sums, Tell: func(line string) { fmt.Println(line) }}
	done, err := store.Repair(untilSignal(), c.Data, options)
	switch {
	case err != nil:
		return err
	case done.Changes == 0:
		fmt.Println("no damage found; nothing was changed")
	case c.DryRun:
		fmt.Println("this was a dry run; nothing was changed")
	case done.Losses == 0:
		fmt.Println("the store is repaired, and nothing was lost")
	default:
		fmt.Printf("the store is repaired, with the losses above; `strobe query --data %s --set gaps` lists the rows that may be missing\n", c.Data)
	}
	if done.Aside != "" {
		fmt.Printf("what was set aside is in %s; remove it when you no longer want it\n", done.Aside)
	}
	return nil
}

type storeCompactCommand struct{ dataFlag }

func (*storeCompactCommand) Help() string {
	return examples("A running root does this by itself. Use it on a store that imports or `strobe run` have filled. "+
		"It deletes no rows, and may be interrupted.",
		"strobe store compact --data ./store")
}

func (c *storeCompactCommand) Run() error {
	ctx := untilSignal()
	if err := store.Compact(ctx, c.Data, quantity.Sums, newLog(slog.LevelWarn)); err != nil {
		return err
	}
	return store.UpdateRunTable(ctx, c.Data, local.Figurer())
}

type storeBackupCommand struct {
	dataFlag
	To string `arg:"" name:"destination" help:"A new or empty directory."`
}

func (*storeBackupCommand) Help() string {
	return examples("The copy is a store of its own. On the same file system most of it is hard links, so it is quick and takes "+
		"little room; copy it elsewhere from there with any tool.",
		"strobe store backup --data /var/lib/strobe /var/lib/strobe/backup",
		"strobe store backup --data /var/lib/strobe /mnt/backup/strobe-$(date +%F)")
}

func (c *storeBackupCommand) Run() error { return store.Backup(untilSignal(), c.Data, c.To) }

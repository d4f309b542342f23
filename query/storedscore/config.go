package storedscore

import (
	"fmt"

	"strobe/internal/disk"
	"strobe/score"
)

const configName = "state/score.json"

// SaveConfig records what a store's root scores with, for those who read the store directly.
func SaveConfig(dir disk.Dir, config score.Config) error {
	return disk.ReplaceJSON(dir, configName, config)
}

// LoadConfig returns what was saved, or the default for a store that has had no root.
func LoadConfig(dir disk.Dir) (config score.Config, err error) {
	err = disk.ReadState(dir, configName, &config)
	if err != nil {
		return score.Config{}, fmt.Errorf("%w; the root writes that file again when it starts, and without it the default [score] is used", err)
	}
	return config, nil
}

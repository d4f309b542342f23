package parquetfile

import (
	"context"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/merge"
)

// Replace writes rows under a temporary name, and then puts them in the place of the file at name, which info describes.
// A reader gets the old rows or the new.
func Replace(ctx context.Context, dir disk.Dir, name, temporary string, info Info, rows merge.Source) error {
	out := NewMultiWriter(dir, temporary)
	defer out.Abort()
	if err := merge.Each(ctx, rows, func(series *metric.Series) error { return out.Write(info, series) }); err != nil {
		return err
	}
	if err := out.whole.Finish(); err != nil {
		return err
	}
	for _, w := range out.files {
		if err := w.close(); err != nil {
			return err
		}
		if err := dir.Rename(w.name, name); err != nil {
			return err
		}
	}
	return nil
}

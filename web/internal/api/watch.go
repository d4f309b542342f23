package api

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"strobe/metric"
	"strobe/query"
	"strobe/query/follow"
	"strobe/query/remote/wire"
	"strobe/web/internal/route"
)

func (h handlers) watch(ctx context.Context, call route.Call, q query.WatchQuery, send func(wire.WatchLine) error) error {
	q.From = cmp.Or(q.From, metric.TimeOf(time.Now()))
	if _, err := call.Poll(ctx, func(ctx context.Context, s query.Service) error { return h.checkSize(ctx, s, q.Rows()) }); err != nil {
		return err
	}
	var schema *metric.Schema
	err := follow.Run(ctx, call.Poll, q, func(update query.Update) error {
		if update.Series == nil {
			return send(wire.WatchLine{Resume: update.Resume})
		}
		// Each poll has its own copy, which seldom differs.
		previous := schema
		schema = update.Series.Schema
		if schema != previous && !reflect.DeepEqual(schema, previous) {
			if err := send(wire.WatchLine{RowLine: wire.RowLine{Schema: schema}}); err != nil {
				return err
			}
		}
		return send(wire.WatchLine{RowLine: wire.RowLine{Series: wire.SeriesOf(update.Series)}})
	})
	if err != nil {
		return err
	}
	return send(wire.WatchLine{RowLine: wire.RowLine{End: true}})
}

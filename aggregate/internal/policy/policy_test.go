package policy

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"strobe/internal/tomlconf"
	"strobe/metric"
)

func parse(text string) (Config, error) {
	var c Config
	err := tomlconf.Parse("p.toml", []byte("name = 'p'\nset = 's'\n"+text), &c)
	return c, err
}

// firings judges rows written "second:value", where _ is null, and lists the seconds at which they fire.
func firings(t *testing.T, config string, kind metric.Kind, rows string) string {
	c, err := parse(config)
	if err != nil {
		t.Fatal(err)
	}
	const base = 100_000
	evaluator := NewEvaluator(c)
	row := Row{Schema: &metric.Schema{Set: "s", Metrics: []metric.Metric{{Name: "x", Kind: kind}}}, Node: "n1", Instance: "mlx5_0/1", Interval: time.Second}
	var fired []string
	for word := range strings.FieldsSeq(rows) {
		at, text, _ := strings.Cut(word, ":")
		second, _ := strconv.Atoi(at)
		var value metric.Value
		if x, err := strconv.ParseUint(text, 10, 64); err == nil {
			value = metric.UintValue(x)
		}
		row.Time = metric.Time((base + second) * 1e6)
		if _, ok := evaluator.Observe(&row, func(int) metric.Value { return value }); ok {
			fired = append(fired, at)
		}
	}
	return strings.Join(fired, " ")
}

func TestWhenAPolicyFires(t *testing.T) {
	const held = "when = 'x < 5'\nfor = '2s'\ncooldown = '3s'"
	for _, c := range []struct {
		name, config string
		kind         metric.Kind
		rows, want   string
	}{
		{"held, and again after the cool-down", held, metric.Gauge, "1:9 2:1 3:1 4:1 5:1 6:1 7:1", "4 7"},
		{"not held for long enough", held, metric.Gauge, "1:1 2:1 3:9 4:1 5:1", ""},
		{"null is not zero", held, metric.Gauge, "1:1 2:_ 3:1 4:_ 5:_ 6:_", ""},
		{"one missed tick", held, metric.Gauge, "1:1 3:1", "3"},
		{"a silence", held, metric.Gauge, "1:1 9:1 10:1", ""},
		{"rows sent again", held, metric.Gauge, "1:1 2:1 3:1 1:1 2:1 3:1 4:1", "3"},
		{"the clock steps back", held, metric.Gauge, "3600:9 1:1 2:1 3:1", "3"},
		{"cool-down outlasts a recovery", "when = 'x < 5'", metric.Gauge, "1:1 2:9 3:1 600:1 601:1", "1 601"},
		{"a counter is its rate", "when = 'x > 50'\ncooldown = '1s'", metric.Counter, "1:1000 2:1010 3:1110 5:1200", "3"},
		{"a reset has no rate", "when = 'x < 5'\ncooldown = '1s'", metric.Counter, "1:1000 2:0 3:0", "3"},
		{"a matching instance", "when = 'x < 5'\ninstances = ['mlx5_0']", metric.Gauge, "1:1", "1"},
		{"another instance", "when = 'x < 5'\ninstances = ['mlx5_1']", metric.Gauge, "1:1", ""},
		{"a metric that the row lacks", "when = 'x < 5 or y < 5'", metric.Gauge, "1:1", ""},
	} {
		if got := firings(t, c.config, c.kind, c.rows); got != c.want {
			t.Errorf("%s: fired at %q, want %q", c.name, got, c.want)
		}
	}
}

func TestActionsAndMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"when = 'x > 1'": "[log event]",
		"when = 'x > 1'\nwebhook = 'https://example.org/a'": "[log event webhook]",
		"when = 'x > 1'\nactions = ['boost']\nboost = {}":   "[boost]",
		"when = 'x + 1'":                        "p.toml:3: when: expected a comparison",
		"when = '2 > 1'":                        "p.toml:3: when: names no metric",
		"":                                      "p.toml: when: is needed",
		"when = 'x > 1'\ncommand = ['echo $x']": "p.toml:4: command: must start with the full path",
		"when = 'x > 1'\ncommand = '/bin/echo hi'":                "p.toml:4: command: must be a list",
		"when = 'x > 1'\nwebhook = 'file:///etc/passwd'":          "p.toml:4: webhook: must be an http",
		"when = 'x > 1'\nactions = ['command']":                   `p.toml:4: actions: has "command", which needs the key`,
		"when = 'x > 1'\nactions = ['log']\ncommand = ['/bin/a']": "p.toml:5: command: is set, and actions does not have",
		"when = 'x > 1'\ncooldown = '0s'":                         "p.toml:4: cooldown: must be at least 1s",
		"when = 'x > 1'\nboost.interval = '1ms'":                  "p.toml:4: boost.interval: must be a whole number",
	} {
		c, err := parse(text)
		got := fmt.Sprint(c.Does())
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}

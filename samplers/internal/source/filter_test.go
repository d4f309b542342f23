package source

import "testing"

func TestFilterKeeps(t *testing.T) {
	filter := Filter{Include: []Pattern{"mlx5_*", "sd[a-c]"}, Exclude: []Pattern{"mlx5_0", "*/2"}}
	for name, want := range map[string]bool{
		"mlx5_1": true, "mlx5_1/1": true, "mlx5_01/1": true, "sdb": true,
		"mlx5_0": false, "mlx5_0/1": false, "mlx5_1/2": false, "sdb1": false, "x/sdb": false, "": false,
	} {
		inBuffer := []byte(name)
		allocs := testing.AllocsPerRun(1, func() {
			if filter.KeepsBytes(inBuffer) != want || !new(Filter).Keeps(name) {
				t.Errorf("%q: want %t, and the zero filter to keep it", name, want)
			}
		})
		if allocs != 0 {
			t.Errorf("%q: %v allocations", name, allocs)
		}
	}
}

func TestPatternFromText(t *testing.T) {
	for text, valid := range map[string]bool{"eth*": true, "sd[a-c]": true, "": false, "sd[a": false, "a*b[": false, `a\`: false} {
		var p Pattern
		if err := p.UnmarshalText([]byte(text)); (err == nil) != valid || valid && string(p) != text {
			t.Errorf("%q: got %q, %v", text, p, err)
		}
	}
}

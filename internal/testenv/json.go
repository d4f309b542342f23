package testenv

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
)

// CheckDecoder ends the test unless decode reads the JSON of random values as encoding/json does, and
// keeps no reference to the text. newValue returns a pointer to a zero value of the type to try.
func CheckDecoder(t TB, newValue func() any, decode func(text []byte, value any) error) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		written, got, want := newValue(), newValue(), newValue()
		randomize(reflect.ValueOf(written).Elem(), random)
		text := Must(json.Marshal(written))
		shown := string(text)
		Check(t, json.Unmarshal(text, want), decode(text, got))
		clear(text)
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("%s is read as %+v, want %+v", shown, got, want)
		}
	}
}

// randomize leaves at zero what JSON would not take, such as a name that the type does not know.
func randomize(v reflect.Value, random *rand.Rand) {
	texts := []string{"", "n1", `"job":\`, "<\n\x00\u2028>", "é😀", "\xff"}
	switch kind := v.Kind(); {
	case !v.CanSet():
		return
	case kind == reflect.String:
		v.SetString(texts[random.IntN(len(texts))])
	case kind == reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	case v.CanInt():
		v.SetInt(int64(random.Uint64()) >> random.IntN(64))
	case v.CanUint():
		v.SetUint(random.Uint64() >> random.IntN(64))
	case v.CanFloat():
		v.SetFloat(math.Ldexp(random.NormFloat64(), random.IntN(200)-100))
	case kind == reflect.Struct:
		for i := range v.NumField() {
			randomize(v.Field(i), random)
		}
	case random.IntN(8) == 0: // nil
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		randomize(v.Elem(), random)
	case kind == reflect.Slice:
		length := random.IntN(4)
		v.Set(reflect.MakeSlice(v.Type(), length, length))
		for i := range length {
			randomize(v.Index(i), random)
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range random.IntN(4) {
			key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			randomize(key, random)
			randomize(element, random)
			v.SetMapIndex(key, element)
		}
	}
	text, err := json.Marshal(v.Interface())
	if err != nil || json.Unmarshal(text, reflect.New(v.Type()).Interface()) != nil {
		v.SetZero()
	}
}

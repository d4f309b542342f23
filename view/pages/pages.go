// Package pages holds the static files with which a browser draws what the API gives.
// Package web serves them, and an HTML report embeds some.
package pages

import (
	"embed"
	"path"
)

//go:embed static
var files embed.FS

// Read returns a file by its name, such as "index.html".
func Read(name string) ([]byte, error) { return files.ReadFile(path.Join("static", name)) }

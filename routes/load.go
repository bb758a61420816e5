package routes

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"github.com/knadh/koanf/providers/confmap"
	"github.com/knadh/koanf/v2"
	"go.yaml.in/yaml/v3"
)

// maxFileSize is some twenty thousand routes.
const maxFileSize = 4 << 20

// Load reads and validates a routes file. Mistakes in it come back together in an [InvalidError].
func Load(path string) (*Config, error) {
	text, err := Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Read returns the text of a routes file.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("read config: %s is larger than the limit of %d MiB", path, maxFileSize>>20)
	}
	return text, nil
}

// Parse is [Load] for text in memory; name stands for the file, in errors and for relative paths.
func Parse(name string, text []byte) (*Config, error) {
	root, problem := parseYAML(text)
	if problem != nil {
		return nil, &InvalidError{name, []Problem{*problem}}
	}
	found := &report{lines: map[string]int{}, faulty: map[string]bool{}}
	settings := (&shaper{report: found}).object("", root, reflect.TypeFor[Config]())

	config := &Config{Name: "kanat", HTTP: HTTP{Listen: DefaultListen()}, NATS: NATS{CreateStreams: true}}
	k := koanf.New(".")
	if err := errors.Join(k.Load(confmap.Provider(settings, ""), nil), k.Unmarshal("", config)); err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	validator{found, config, filepath.Dir(name)}.all()
	if err := found.err(name); err != nil {
		return nil, err
	}
	config.Hash = fmt.Sprintf("%.6x", sha256.Sum256(text))
	for name, route := range config.Routes {
		route.Fingerprint = fingerprint(route, settings["routes"].(map[string]any)[name].(map[string]any))
	}
	return config, nil
}

// DefaultListen is http.listen for a file that does not set it. A container's image sets the variable.
func DefaultListen() string { return cmp.Or(os.Getenv("KANAT_LISTEN"), "127.0.0.1:9464") }

func fingerprint(route *Route, section map[string]any) [sha256.Size]byte {
	text := fmt.Appendf(nil, "%q", section) // maps print in order
	schemas := slices.Clone(route.Decode)
	if route.Encode != nil {
		schemas = append(schemas, &Decode{Schema: route.Encode.Schema})
	}
	for _, schema := range schemas {
		content, _ := os.ReadFile(schema.ProtoFile + schema.DescriptorSet) // building the route reports a failure
		text = append(text, content...)
	}
	return sha256.Sum256(text)
}

var yamlErrorLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func parseYAML(text []byte) (*yaml.Node, *Problem) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &Problem{Line: 1, Message: "the file is empty; it needs kafka, nats and routes"}
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxProblem(err)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, &Problem{Line: document.Line, Message: "a second YAML document starts here; remove the ---"}
		default:
			root = document.Content[0]
		}
	}
}

func syntaxProblem(err error) *Problem {
	line := 1
	if match := yamlErrorLine.FindStringSubmatch(err.Error()); match != nil && match[1] != "" {
		line, _ = strconv.Atoi(match[1])
	}
	return &Problem{Line: line, Message: "not valid YAML at or after this line: " +
		yamlErrorLine.ReplaceAllString(err.Error(), "") +
		` (save as UTF-8, indent with spaces, and quote values that contain { } * or ": ")`}
}

package routes

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// variable also matches a malformed "${", which must not pass as text.
var variable = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*)(:-[^}]*)?\}|\$\{`)

// expand replaces ${VAR} and ${VAR:-default}. It runs on parsed values, so a variable's content is
// never read as YAML. $${ stands for a literal ${.
func expand(text string) (string, error) {
	var unset []string
	malformed := false
	expanded := variable.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$${" {
			return "${"
		}
		parts := variable.FindStringSubmatch(match)
		value, set := os.LookupEnv(parts[1])
		switch {
		case parts[1] == "":
			malformed = true
		case value == "" && parts[2] != "":
			return strings.TrimPrefix(parts[2], ":-")
		case !set:
			unset = append(unset, parts[1])
		}
		return value
	})
	if malformed {
		return "", errors.New("a variable is written ${NAME} or ${NAME:-default}")
	}
	if len(unset) > 0 {
		return "", fmt.Errorf("variable %s is not set; export it or write ${%s:-default}", strings.Join(unset, ", "), unset[0])
	}
	return expanded, nil
}

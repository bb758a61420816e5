package daemon

import (
	"log/slog"
	"net"
	"os"
	"runtime/debug"

	"golang.org/x/term"
)

// release is set by the linker, for a release.
var release string

// Version is the release, module version or commit that the binary was built from.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// newLogger writes text to a terminal and JSON to anything else.
func newLogger(out *os.File, level slog.Leveler) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if term.IsTerminal(int(out.Fd())) {
		return slog.New(slog.NewTextHandler(out, options))
	}
	return slog.New(slog.NewJSONHandler(out, options))
}

// instanceName is the host and the port at which an operator finds this process.
func instanceName(listener net.Listener) string {
	host, _ := os.Hostname() // the port alone will do
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return host + ":" + port
}

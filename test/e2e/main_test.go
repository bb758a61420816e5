// Package e2e runs the kanat binary between real brokers, with a fault proxy on each side.
//
// KANAT_TEST_KAFKA names a folder of Apache Kafka's jars to use instead of kfake, and
// KANAT_TEST_NATS a nats-server binary to use instead of the embedded one. KANAT_TEST_PYTHON names
// a Python with confluent-kafka, and KANAT_TEST_REGISTRY a folder of Apicurio Registry for it to use.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"kanat/test/rig"
)

// The tests share one Kafka cluster, and keep apart by their topics' and groups' names.
var (
	kafka    *rig.Kafka
	binaries string
)

func TestMain(m *testing.M) {
	// The tests mostly wait for timeouts, so more of them than cores run at once.
	if err := errors.Join(flag.Set("test.parallel", "10"), run(m)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	if binaries, err = os.MkdirTemp("", "kanat-e2e-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(binaries)) }()
	ctx := context.Background()
	build := []string{"build", "-o", binaries + string(filepath.Separator)}
	if raceEnabled() {
		build = append(build, "-race")
	}
	if out, err := exec.CommandContext(ctx, "go", append(build, "kanat/cmd/...")...).CombinedOutput(); err != nil {
		return fmt.Errorf("build: %w\n%s", err, out)
	}
	if jars := os.Getenv("KANAT_TEST_KAFKA"); jars != "" {
		kafka, err = rig.StartApacheKafka(ctx, jars, binaries)
	} else {
		kafka, err = rig.StartFakeKafka(ctx, rig.FreeAddress())
	}
	if err != nil {
		return err
	}
	defer kafka.Close()
	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	return nil
}

func raceEnabled() bool {
	info, _ := debug.ReadBuildInfo()
	return info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

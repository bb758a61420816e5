package main

import (
	"context"
	"os"
	"time"

	"kanat/test/rig"

	"github.com/spf13/cobra"
)

// lab says which programs a measurement runs, and where.
type lab struct {
	kanat, jars, natsServer string
	self, dir               string
}

func (l *lab) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&l.kanat, "kanat", "", "a kanat `binary` to run instead of the daemon inside this one")
	cmd.Flags().StringVar(&l.jars, "kafka", "", "a `folder` of Apache Kafka's jars to run instead of kfake")
	cmd.Flags().StringVar(&l.natsServer, "nats-server", "", "a nats-server `binary` to run instead of the embedded one")
}

func (l *lab) inTempDir(work func() error) (err error) {
	if l.self, err = os.Executable(); err != nil {
		return err
	}
	return inTempDir(func(dir string) error { l.dir = dir; return work() })
}

func (l *lab) runKanat(config string) []string {
	if l.kanat != "" {
		return []string{l.kanat, "run", "-c", config}
	}
	return []string{l.self, "child", "run", "-c", config}
}

func (l *lab) runNATS() []string {
	if l.natsServer != "" {
		return []string{l.natsServer}
	}
	return []string{l.self, "child", "nats"}
}

// persist repeats a request to brokers that may be busy, or broken for a while.
func persist(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	return rig.Until(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		return attempt(ctx)
	})
}

package natsio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"kanat/routes"
)

// JetStream reserves a stream's max_bytes when it is created, so Kanat asks for these sizes and
// settles for less where the account or the servers have less to give.
const (
	streamBytes   = 4 << 30
	deadBytes     = 1 << 30
	stateBytes    = 256 << 20
	smallestBytes = 4 << 20

	defaultWindow = 2 * time.Minute
	// fastIngestLevel is the JetStream API level of nats-server 2.14.
	fastIngestLevel = 4
)

// JetStream error codes that nats.go has no name for.
const (
	codeAccountResources jetstream.ErrorCode = 10002
	codeNoPeers          jetstream.ErrorCode = 10005
	codeResources        jetstream.ErrorCode = 10023
	codeStorageResources jetstream.ErrorCode = 10047
	codeSubjectOverlap   jetstream.ErrorCode = 10065
	codeNotClustered     jetstream.ErrorCode = 10074
	codeMaxBytesTooLarge jetstream.ErrorCode = 10122
)

func codeOf(err error) jetstream.ErrorCode {
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok {
		return apiErr.ErrorCode
	}
	return 0
}

// info asks a stream's leader for its settings and state.
func (l *link) info(ctx context.Context, name string) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := l.js.Stream(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", name, err)
	}
	// Without a leader any replica may answer, with a state that is behind.
	info := stream.CachedInfo()
	if info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return nil, fmt.Errorf("stream %s has no leader: too few of its replicas are up", name)
	}
	return info, nil
}

// ensureStream returns a stream's info, and creates the stream if it is missing.
func (c *Conn) ensureStream(ctx context.Context, l *link, name string) (*jetstream.StreamInfo, error) {
	info, err := l.info(ctx, name)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return info, err
	}
	settings := c.config().Streams[name]
	if err := c.mayCreate(name); err != nil {
		return nil, err
	}
	size, discard := int64(streamBytes), jetstream.DiscardNew
	if routes.IsOwnStream(name) {
		size = deadBytes
	}
	if name == routes.JournalStream {
		discard = jetstream.DiscardOld // what is forgotten is delivered again, never lost
	}
	err = c.create(ctx, l, name, settings, size, func(ctx context.Context, room room) error {
		_, err := l.js.CreateStream(ctx, jetstream.StreamConfig{
			Name:              name,
			Subjects:          settings.Subjects,
			Storage:           jetstream.FileStorage,
			Replicas:          room.replicas,
			MaxBytes:          room.bytes,
			MaxAge:            settings.MaxAge.Duration,
			Discard:           discard,
			Duplicates:        cmp.Or(settings.DuplicateWindow.Duration, min(defaultWindow, cmp.Or(settings.MaxAge.Duration, defaultWindow))),
			AllowBatchPublish: room.fastIngest,
		})
		return err
	})
	switch {
	case codeOf(err) == codeSubjectOverlap:
		return nil, fmt.Errorf("create stream %s: another stream already takes some of %s; narrow streams.%[1]s.subjects",
			name, strings.Join(settings.Subjects, ", "))
	case err != nil:
		return nil, fmt.Errorf("create stream %s: %w; to create it by hand: %s", name, c.explain(err), addCommand(name, settings))
	}
	return l.info(ctx, name)
}

// room is what the servers are asked to give a new stream or bucket.
type room struct {
	replicas   int
	bytes      int64
	fastIngest bool
}

// create tries ever smaller rooms, within what the settings leave open. Losing a race to another
// instance is a success.
func (c *Conn) create(ctx context.Context, l *link, name string, settings *routes.Stream, size int64, try func(context.Context, room) error) error {
	c.creating.Lock()
	defer c.creating.Unlock()
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	account, err := l.js.AccountInfo(ctx)
	if err != nil {
		return err
	}
	asked := room{replicas: 1, fastIngest: account.API.Level >= fastIngestLevel}
	if l.ConnectedClusterName() != "" {
		asked.replicas = 3
	}
	asked.replicas = cmp.Or(settings.Replicas, asked.replicas)
	asked.bytes = cmp.Or(settings.MaxBytes.Bytes, max(min(size, share(account, asked.replicas)), smallestBytes))
	for {
		err := try(ctx, asked)
		code := codeOf(err)
		noPeers := code == codeNoPeers && !strings.Contains(err.Error(), "offline")
		noStorage := code == codeAccountResources || code == codeResources || code == codeStorageResources ||
			code == codeMaxBytesTooLarge || noPeers && strings.Contains(err.Error(), "insufficient storage")
		switch {
		case err == nil:
			c.log.Info("created in JetStream", "name", name, "replicas", asked.replicas, "max_bytes", asked.bytes)
			return nil
		case code == jetstream.JSErrCodeStreamNameInUse:
			return nil
		case noStorage && settings.MaxBytes.Bytes == 0 && asked.bytes/4 >= smallestBytes:
			asked.bytes /= 4
		case !noStorage && (noPeers || code == codeNotClustered) && settings.Replicas == 0 && asked.replicas > 1:
			asked.replicas--
		default:
			return err
		}
	}
}

// share is a quarter of the storage that the account has left, if it has a limit.
func share(account *jetstream.AccountInfo, replicas int) int64 {
	tier, tiered := account.Tiers["R"+strconv.Itoa(replicas)]
	if !tiered {
		tier = account.Tier
	}
	if tier.Limits.MaxStore <= 0 {
		return streamBytes
	}
	return (tier.Limits.MaxStore - int64(max(tier.ReservedStore, tier.Store))) / int64(4*replicas)
}

// mayCreate returns why Kanat leaves a missing stream missing.
func (c *Conn) mayCreate(name string) error {
	switch settings := c.config().Streams[name]; {
	case len(settings.Subjects) == 0:
		return fmt.Errorf("stream %s does not exist; create it, or write streams.%[1]s.subjects", name)
	case !routes.IsOwnStream(name) && !c.config().NATS.CreateStreams:
		return fmt.Errorf("stream %s does not exist and nats.create_streams is false; create it with: %s", name, addCommand(name, settings))
	}
	return nil
}

func addCommand(name string, settings *routes.Stream) string {
	subjects := strings.ReplaceAll(strings.Join(settings.Subjects, ","), "'", `'\''`)
	return fmt.Sprintf("nats stream add %s --subjects '%s' --storage file --discard new --defaults", name, subjects)
}

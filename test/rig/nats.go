package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATSOptions describes a NATS system.
type NATSOptions struct {
	// Dir holds the servers' configs and storage.
	Dir string
	// Nodes is the number of servers; 0 means 1.
	Nodes int
	// Command starts a server, given "-c FILE" after it. Without it the servers are embedded.
	Command []string
	// Config is added to each server's config file.
	Config string
	// Unadvertised keeps a cluster from telling clients of its addresses, so that they stay behind their proxies.
	Unadvertised bool
	// Client holds what the rig's own client needs to get in.
	Client []nats.Option
}

// NATS is a server or a cluster with JetStream, and a client of it that reconnects by itself.
type NATS struct {
	Nodes []*NATSNode
	Conn  *nats.Conn
	JS    jetstream.JetStream
}

// NATSNode is one server. It can be stopped and started again on the same address and storage.
type NATSNode struct {
	Name, Addr, Dir string
	command         []string
	stop            func()
}

// StartNATS returns once JetStream answers.
func StartNATS(ctx context.Context, options NATSOptions) (_ *NATS, err error) {
	n := &NATS{}
	defer func() {
		if err != nil {
			n.Close()
		}
	}()
	peers := make([]string, max(options.Nodes, 1))
	for i := range peers {
		peers[i] = FreeAddress()
	}
	for i, peer := range peers {
		name := "n" + strconv.Itoa(i+1)
		node := &NATSNode{Name: name, Addr: FreeAddress(), Dir: filepath.Join(options.Dir, name), command: options.Command}
		config := fmt.Sprintf("server_name: %s\nlisten: %q\njetstream {store_dir: %q}\n%s\n", name, node.Addr, node.Dir, options.Config)
		if len(peers) > 1 {
			config += fmt.Sprintf("cluster {name: rig, listen: %q, no_advertise: %t, routes: [\"nats://%s\"]}\n", peer, options.Unadvertised, strings.Join(peers, `", "nats://`))
		}
		n.Nodes = append(n.Nodes, node)
		if err := errors.Join(os.MkdirAll(node.Dir, 0o700), os.WriteFile(node.Dir+".conf", []byte(config), 0o600)); err != nil {
			return nil, err
		}
		if err := node.Start(); err != nil {
			return nil, err
		}
	}
	n.Conn, err = nats.Connect(strings.Join(n.URLs(), ","), append(options.Client, nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1),
		nats.ReconnectWait(20*time.Millisecond), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))...)
	if err != nil {
		return nil, err
	}
	if n.JS, err = jetstream.New(n.Conn); err != nil {
		return nil, err
	}
	return n, n.awaitFormed(ctx)
}

// awaitFormed restarts a cluster that does not form: nats-server 2.10 sometimes leaves a node that
// connects just after the first election out of the JetStream group for good.
func (n *NATS) awaitFormed(ctx context.Context) (err error) {
	for range 6 {
		forming, cancel := context.WithTimeout(ctx, 10*time.Second)
		err = Until(forming, func() error { return n.probe(forming) })
		if cancel(); err == nil || ctx.Err() != nil {
			return err
		}
		for _, node := range n.Nodes {
			node.Stop()
			if err := node.Start(); err != nil {
				return err
			}
		}
	}
	return err
}

// probe passes once every node can hold a replica.
func (n *NATS) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err := n.JS.CreateStream(ctx, jetstream.StreamConfig{Name: "PROBE", Replicas: len(n.Nodes), MaxBytes: 1 << 10}); err != nil {
		return fmt.Errorf("start NATS: %w", err)
	}
	return n.JS.DeleteStream(ctx, "PROBE")
}

// PutStream creates or updates a stream. A new cluster's leader can take a node for offline until it next hears of it.
func (n *NATS) PutStream(ctx context.Context, config jetstream.StreamConfig) (err error) {
	const noPeers jetstream.ErrorCode = 10005
	waiting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_ = Until(waiting, func() error {
		_, err = n.JS.CreateOrUpdateStream(ctx, config)
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == noPeers {
			return err
		}
		return nil
	})
	return err
}

// URLs returns the address of each node.
func (n *NATS) URLs() []string {
	urls := make([]string, len(n.Nodes))
	for i, node := range n.Nodes {
		urls[i] = "nats://" + node.Addr
	}
	return urls
}

// Close stops every node.
func (n *NATS) Close() {
	if n.Conn != nil {
		n.Conn.Close()
	}
	for _, node := range n.Nodes {
		node.Stop()
	}
}

// Start starts a node that is stopped.
func (n *NATSNode) Start() (err error) {
	if len(n.command) == 0 {
		n.stop, err = EmbedNATS(n.Dir+".conf", false)
		return err
	}
	process, err := StartProcess(n.Dir+".log", slices.Concat(n.command, []string{"-c", n.Dir + ".conf"})...)
	if err == nil {
		n.stop = process.Kill
	}
	return err
}

// Stop stops the node, if it runs.
func (n *NATSNode) Stop() {
	if n.stop != nil {
		n.stop()
		n.stop = nil
	}
}

// EmbedNATS runs a nats-server in this process.
func EmbedNATS(configFile string, logs bool) (stop func(), err error) {
	options, err := server.ProcessConfigFile(configFile)
	if err != nil {
		return nil, err
	}
	options.NoSigs, options.NoLog = true, !logs
	embedded, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	embedded.ConfigureLogger()
	embedded.Start()
	return func() { embedded.Shutdown(); embedded.WaitForShutdown() }, nil
}

// ReadStream calls visit with each message that a stream holds now, in order.
func (n *NATS) ReadStream(ctx context.Context, name string, visit func(jetstream.Msg)) error {
	stream, err := n.JS.Stream(ctx, name)
	if err != nil {
		return fmt.Errorf("read stream %s: %w", name, err)
	}
	count := stream.CachedInfo().State.Msgs
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{InactiveThreshold: 5 * time.Second})
	if err != nil {
		return fmt.Errorf("read stream %s: %w", name, err)
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(16 << 20))
	if err != nil {
		return fmt.Errorf("read stream %s: %w", name, err)
	}
	defer messages.Stop()
	for ; count > 0; count-- {
		message, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return fmt.Errorf("read stream %s: %w", name, err)
		}
		visit(message)
	}
	return nil
}

// State returns a stream's state.
func (n *NATS) State(ctx context.Context, name string) (jetstream.StreamState, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	stream, err := n.JS.Stream(ctx, name)
	if err != nil {
		return jetstream.StreamState{}, fmt.Errorf("stream %s: %w", name, err)
	}
	return stream.CachedInfo().State, nil
}

// Package kafka is Kanat's side of Kafka: clusters, group membership, the source, the sink and lag.
package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kanat/bridge"
	"kanat/routes"
)

const (
	requestTimeout = 5 * time.Second
	discoverEvery  = 4 * time.Second
	reconnectEvery = time.Second
)

// Cluster is a named Kafka cluster, with one client that its routes share for metadata and offsets.
type Cluster struct {
	name   string
	bridge string
	config *routes.Cluster
	access []kgo.Opt
	client *client
	admin  *kadm.Client
	// instance tells this process from the others in every group that it joins.
	instance string
	memory   bridge.Budget

	mu       sync.Mutex
	watchers []watcher
	// noCheckpoints is why the topic of checkpoints could not be created.
	noCheckpoints error
}

// Layout is a cluster's identity and topics.
type Layout struct {
	ClusterID string
	Brokers   int
	Topics    map[string]Topic
	// Denied has the topics, among those asked for by name, that Kanat may not see.
	Denied []string
}

// Topic tells a topic from an earlier one of the same name.
type Topic struct {
	ID         kadm.TopicID
	Partitions int
}

// NewCluster does not connect yet.
func NewCluster(name, bridgeName string, config *routes.Cluster, expiry routes.Expiry) (*Cluster, error) {
	c := &Cluster{name: name, bridge: bridgeName, config: config, instance: rand.Text()[:8]}
	var err error
	if c.access, err = access(config, expiry); err != nil {
		return nil, fmt.Errorf("kafka.%s: %w", name, err)
	}
	if c.client, err = c.newClient(); err != nil {
		return nil, err
	}
	c.admin = kadm.NewClient(c.client.Client)
	return c, nil
}

// Close releases the shared client.
func (c *Cluster) Close() { c.client.abort() }

// Watch keeps the cluster's routes told of its topics, and up told whether it answers.
func (c *Cluster) Watch(ctx context.Context, up func(bool)) {
	for last := (Layout{}); ; {
		layout, err := c.Layout(ctx)
		if ctx.Err() != nil {
			return
		}
		up(err == nil)
		c.mu.Lock()
		pause := discoverEvery
		if _, found := layout.Topics[routes.CheckpointTopic]; err != nil {
			pause = reconnectEvery
		} else if !found && slices.ContainsFunc(c.watchers, func(w watcher) bool { return w.elects }) {
			if c.noCheckpoints = c.createCheckpointTopic(ctx, layout); c.noCheckpoints == nil {
				pause = reconnectEvery / 10
			}
		}
		same := pause == discoverEvery && c.noCheckpoints == nil && last.Topics != nil && maps.Equal(layout.Topics, last.Topics)
		for i := range c.watchers {
			if w := &c.watchers[i]; !same || !w.told {
				w.tell(layout, err)
				w.told = true
			}
		}
		last = layout
		c.mu.Unlock()
		if !bridge.Sleep(ctx, pause) {
			return
		}
	}
}

type watcher struct {
	route *bridge.Monitor
	tell  func(Layout, error)
	// elects is true if the route needs the topic of checkpoints.
	elects bool
	told   bool
}

// OnLayout adds a function that [Cluster.Watch] calls with each failure, and each change in the cluster's topics.
func (c *Cluster) OnLayout(route *bridge.Monitor, tell func(Layout, error)) {
	c.addWatcher(watcher{route: route, tell: tell})
}

func (c *Cluster) addWatcher(w watcher) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchers = append(c.watchers, w)
}

// Forget stops telling a route of the cluster.
func (c *Cluster) Forget(route *bridge.Monitor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchers = slices.DeleteFunc(c.watchers, func(w watcher) bool { return w.route == route })
}

// Layout asks the brokers, never a cache, about the named topics or, with none, about all. Topics
// that do not exist or may not be seen are left out.
func (c *Cluster) Layout(ctx context.Context, topics ...string) (Layout, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return Layout{}, c.unreachable(err)
	}
	if response.Version < firstMetadataWithTopicIDs || response.ClusterID == nil {
		return Layout{}, fmt.Errorf("kafka cluster %s has no topic ids; Kanat needs Kafka 2.8 or later", c.name)
	}
	layout := Layout{ClusterID: *response.ClusterID, Brokers: len(response.Brokers), Topics: map[string]Topic{}}
	for _, topic := range response.Topics {
		err := kerr.ErrorForCode(topic.ErrorCode)
		switch {
		case topic.Topic == nil || topic.IsInternal || errors.Is(err, kerr.UnknownTopicOrPartition):
		case err == nil || errors.Is(err, kerr.LeaderNotAvailable):
			layout.Topics[*topic.Topic] = Topic{topic.TopicID, len(topic.Partitions)}
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			layout.Denied = append(layout.Denied, *topic.Topic)
		}
	}
	return layout, nil
}

const firstMetadataWithTopicIDs = 10

func (c *Cluster) unreachable(err error) error {
	if errors.Is(err, kerr.SaslAuthenticationFailed) {
		return fmt.Errorf("kafka cluster %s refuses Kanat's identity, which is wrong or revoked: %w", c.name, err)
	} else if missing, ok := errors.AsType[credentialsError](err); ok {
		return fmt.Errorf("get the credentials for kafka cluster %s: %w", c.name, missing.error)
	} else if errors.Is(err, io.EOF) {
		err = fmt.Errorf("it closed the connection, as a broker does that is stopping, expects tls, or refuses Kanat's identity: %w", err)
	}
	return fmt.Errorf("kafka cluster %s (%s) does not answer: %w", c.name, strings.Join(c.config.Brokers, ", "), err)
}

func (c *Cluster) errNotFound(topic string) error {
	return fmt.Errorf("topic %s does not exist in kafka cluster %s, or Kanat may not see it", topic, c.name)
}

package kafka

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kanat/bridge"
)

const (
	// defaultMaxBytes is Kafka's own default for max.message.bytes.
	defaultMaxBytes = 1_048_588
	forgetEvery     = 10 * time.Second
)

// catalog knows what the topics that a route writes to will take.
type catalog struct {
	cluster *Cluster
	topics  map[string]*topicFacts
	since   time.Time

	// limits outlives topics, as franz-go's own copy of them does. Its goroutines read it.
	mu     sync.Mutex
	limits map[string]int32
}

// topicFacts is nil for a topic that does not exist.
type topicFacts struct {
	endpoint  bridge.Endpoint
	maxBytes  int32
	described bool
	compacted bool
}

func (c *catalog) forget() { c.topics, c.since = map[string]*topicFacts{}, time.Now() }

// learn looks up the named topics that it does not know, and reports whether a limit has changed.
func (c *catalog) learn(ctx context.Context, names iter.Seq[string]) (changed bool, err error) {
	if time.Since(c.since) > forgetEvery {
		c.forget()
	}
	unknown := map[string]bool{}
	for name := range names {
		// A topic can appear at any moment, so only its presence is remembered.
		if c.topics[name] == nil {
			unknown[name] = true
		}
	}
	if len(unknown) == 0 {
		return false, nil
	}
	layout, err := c.cluster.findTopics(ctx, slices.Collect(maps.Keys(unknown)), c.cluster.config.CreateTopics)
	if err != nil {
		return false, err
	}
	described, err := c.cluster.topicSettings(ctx, slices.Collect(maps.Keys(layout.Topics)))
	if err != nil {
		return false, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for name := range layout.Topics {
		settings := described[name]
		facts := &topicFacts{
			endpoint: bridge.NewEndpoint(layout.ClusterID, name), maxBytes: defaultMaxBytes,
			compacted: strings.Contains(settings["cleanup.policy"], "compact"),
		}
		if limit, err := strconv.ParseInt(settings["max.message.bytes"], 10, 32); err == nil {
			facts.maxBytes, facts.described = int32(limit), true
		}
		was, known := c.limits[name]
		c.topics[name], c.limits[name], changed = facts, facts.maxBytes, changed || known && was != facts.maxBytes
	}
	return changed, nil
}

// batchLimit keeps to the range that franz-go allows.
func (c *catalog) batchLimit(topic string) int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if limit, known := c.limits[topic]; known {
		return min(max(limit, 512), 1<<30)
	}
	return defaultMaxBytes
}

// refusal returns why the topic would refuse a message, where that is certain.
func (f *topicFacts) refusal(m *bridge.Message) error {
	if f == nil {
		return fmt.Errorf("topic %s does not exist", m.Out.Target)
	}
	size := len(m.Out.Key) + len(m.Out.Value)
	for _, header := range m.Out.Headers {
		size += len(header.Name) + len(header.Value)
	}
	switch {
	case m.Out.Key == nil && f.compacted:
		return fmt.Errorf("topic %s is compacted, and the message has no key", m.Out.Target)
	case size <= int(f.maxBytes):
		return nil
	case f.described:
		return fmt.Errorf("the record takes %d bytes, over the max.message.bytes of topic %s, which is %d", size, m.Out.Target, f.maxBytes)
	}
	return fmt.Errorf("the record takes %d bytes, over Kafka's default limit of %d; Kanat needs DescribeConfigs on topic %s to learn of a higher one",
		size, f.maxBytes, m.Out.Target)
}

// findTopics leaves out the topics that do not exist, unless it is to create them.
func (c *Cluster) findTopics(ctx context.Context, names []string, create bool) (Layout, error) {
	layout, err := c.Layout(ctx, names...)
	if err != nil {
		return layout, err
	}
	if len(layout.Denied) > 0 {
		return layout, fmt.Errorf("kafka cluster %s denies Kanat topic %s; it needs Write on it", c.name, layout.Denied[0])
	}
	missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return layout.Topics[name].Partitions > 0 })
	if len(missing) == 0 || !create {
		return layout, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	created, err := c.admin.CreateTopics(ctx, -1, -1, nil, missing...)
	if err != nil {
		return layout, c.unreachable(err)
	}
	var awaited []string
	for name, topic := range created {
		switch {
		case topic.Err == nil || errors.Is(topic.Err, kerr.TopicAlreadyExists):
			awaited = append(awaited, name)
		case !errors.Is(topic.Err, kerr.InvalidTopicException): // such a name collides with another for good
			return layout, fmt.Errorf("create topic %s: %w", name, topic.Err)
		}
	}
	// The brokers hear of a new topic a little after the controller.
	for err == nil && slices.ContainsFunc(awaited, func(name string) bool { return layout.Topics[name].Partitions == 0 }) {
		bridge.Sleep(ctx, 20*time.Millisecond)
		layout, err = c.Layout(ctx, names...)
	}
	return layout, err
}

// topicSettings leaves out the topics whose settings Kanat may not see.
func (c *Cluster) topicSettings(ctx context.Context, topics []string) (map[string]map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	all := map[string]map[string]string{}
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
			ConfigNames: []string{"cleanup.policy", "max.message.bytes", "retention.ms"},
		})
	}
	if len(topics) == 0 {
		return all, nil
	}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return nil, c.unreachable(err)
	}
	for _, topic := range response.Resources {
		if err := kerr.ErrorForCode(topic.ErrorCode); errors.Is(err, kerr.TopicAuthorizationFailed) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("read the settings of topic %s: %w", topic.ResourceName, err)
		}
		all[topic.ResourceName] = map[string]string{}
		for _, setting := range topic.Configs {
			if setting.Value != nil {
				all[topic.ResourceName][setting.Name] = *setting.Value
			}
		}
	}
	return all, nil
}

func (c *Cluster) errNoTopic(name string) error {
	return fmt.Errorf("topic %s does not exist in kafka cluster %s; create it, or set kafka.%[2]s.create_topics: true", name, c.name)
}

package rig

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const apacheProperties = `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@%[2]s
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s
advertised.listeners=PLAINTEXT://%[1]s
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
log.dirs=%[3]s
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=2
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=2
group.min.session.timeout.ms=1000
group.initial.rebalance.delay.ms=0
`

// authorizer lets everyone do everything that no ACL names. KRaft has one from Kafka 3.2 on.
const authorizer = `authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
`

// JavaCommand runs a class from a folder of Apache Kafka's jars, as test/kafka/pom.xml resolves them.
func JavaCommand(jars, class string, args ...string) []string {
	return append([]string{
		"java", "-Xmx1g", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", filepath.Join(jars, "*"), class,
	}, args...)
}

// StartApacheKafka formats storage under dir and starts Apache Kafka in KRaft mode. More properties
// override the usual ones, and may use {address} and {controller} for its two listeners. One that
// starts with -D is for Java.
func StartApacheKafka(ctx context.Context, jars, dir string, more ...string) (*Kafka, error) {
	if found, _ := filepath.Glob(filepath.Join(jars, "kafka_2.13-*.jar")); len(found) == 0 {
		return nil, fmt.Errorf("%s has no Apache Kafka jars; resolve them with: mvn -f test/kafka/pom.xml", jars)
	}
	address, properties := FreeAddress(), filepath.Join(dir, "kafka.properties")
	controller := FreeAddress()
	text := fmt.Appendf(nil, apacheProperties, address, controller, filepath.ToSlash(filepath.Join(dir, "kafka")))
	if old, _ := filepath.Glob(filepath.Join(jars, "kafka_2.13-3.[01].*")); len(old) == 0 {
		text = append(text, authorizer...)
	}
	text = append(text, strings.NewReplacer("{address}", address, "{controller}", controller).Replace(strings.Join(more, "\n"))...)
	if err := os.WriteFile(properties, text, 0o600); err != nil {
		return nil, err
	}
	id := make([]byte, 16)
	rand.Read(id[1:]) // the zero in front keeps the id from starting with a dash
	format := JavaCommand(jars, "kafka.tools.StorageTool", "format", "-t", base64.RawURLEncoding.EncodeToString(id), "-c", properties)
	if out, err := exec.CommandContext(ctx, format[0], format[1:]...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("format Kafka's storage: %w\n%s", err, out)
	}
	forJava := slices.DeleteFunc(slices.Clone(more), func(property string) bool { return !strings.HasPrefix(property, "-D") })
	broker, err := StartProcess(filepath.Join(dir, "kafka.log"), slices.Insert(JavaCommand(jars, "kafka.Kafka", properties), 1, forJava...)...)
	if err != nil {
		return nil, err
	}
	k, err := ConnectKafka(ctx, address, broker.Kill)
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, broker.Output())
	}
	// The first group and the first transaction make the broker create its own topics, which takes a while.
	err = Until(ctx, func() error {
		return errors.Join(k.Admin.FindGroupCoordinators(ctx, "warm-up").Error(), k.Admin.FindTxnCoordinators(ctx, "warm-up").Error())
	})
	if err != nil {
		k.Close()
	}
	return k, err
}

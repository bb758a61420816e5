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
node.id=%[4]d
controller.quorum.voters=%[5]s
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s
advertised.listeners=PLAINTEXT://%[1]s
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
log.dirs=%[3]s
auto.create.topics.enable=false
offsets.topic.replication.factor=%[6]d
offsets.topic.num.partitions=2
transaction.state.log.replication.factor=%[6]d
transaction.state.log.min.isr=%[7]d
min.insync.replicas=%[7]d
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

// Broker is a process of Apache Kafka. It can be killed and started again on the same storage.
type Broker struct {
	*Process
	command []string
	log     string
}

// Start starts a broker that is not running.
func (b *Broker) Start() error {
	process, err := StartProcess(b.log, b.command...)
	if err == nil {
		b.Process = process
	}
	return err
}

// StartApacheKafka is [StartApacheCluster] with one broker.
func StartApacheKafka(ctx context.Context, jars, dir string, more ...string) (*Kafka, error) {
	return StartApacheCluster(ctx, jars, dir, 1, more...)
}

// formatBroker writes a broker's properties, and formats its storage.
func formatBroker(ctx context.Context, jars, path, clusterID, properties string, more []string) (*Broker, error) {
	if err := os.WriteFile(path+".properties", []byte(properties), 0o600); err != nil {
		return nil, err
	}
	format := JavaCommand(jars, "kafka.tools.StorageTool", "format", "-t", clusterID, "-c", path+".properties")
	if out, err := exec.CommandContext(ctx, format[0], format[1:]...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("format Kafka's storage: %w\n%s", err, out)
	}
	forJava := slices.DeleteFunc(slices.Clone(more), func(property string) bool { return !strings.HasPrefix(property, "-") })
	return &Broker{command: slices.Insert(JavaCommand(jars, "kafka.Kafka", path+".properties"), 1, forJava...), log: path + ".log"}, nil
}

// StartApacheCluster formats storage under dir and starts Apache Kafka in KRaft mode. More properties
// override the usual ones, and may use {address} and {controller} for a broker's two listeners. One that
// starts with a dash is for Java.
func StartApacheCluster(ctx context.Context, jars, dir string, count int, more ...string) (*Kafka, error) {
	if found, _ := filepath.Glob(filepath.Join(jars, "kafka_2.13-*.jar")); len(found) == 0 {
		return nil, fmt.Errorf("%s has no Apache Kafka jars; resolve them with: mvn -f test/kafka/pom.xml", jars)
	}
	id, addresses, controllers, voters := make([]byte, 16), make([]string, count), make([]string, count), make([]string, count)
	rand.Read(id[1:]) // the zero in front keeps the id from starting with a dash
	for i := range count {
		addresses[i], controllers[i] = FreeAddress(), FreeAddress()
		voters[i] = fmt.Sprint(i+1, "@", controllers[i])
	}
	// With an authorizer, several controllers would each wait for the others' ACLs.
	if old, _ := filepath.Glob(filepath.Join(jars, "kafka_2.13-3.[01].*")); len(old) == 0 && count == 1 {
		more = append([]string{authorizer}, more...)
	}
	var brokers []*Broker
	stop := func() {
		for _, broker := range brokers {
			broker.Kill()
		}
	}
	for i := range count {
		path := filepath.Join(dir, fmt.Sprint("kafka", i+1))
		properties := fmt.Sprintf(apacheProperties, addresses[i], controllers[i], filepath.ToSlash(path), i+1, strings.Join(voters, ","), count, count/2+1) +
			strings.NewReplacer("{address}", addresses[i], "{controller}", controllers[i]).Replace(strings.Join(more, "\n"))
		broker, err := formatBroker(ctx, jars, path, base64.RawURLEncoding.EncodeToString(id), properties, more)
		if err == nil {
			err = broker.Start()
		}
		if err != nil {
			stop()
			return nil, err
		}
		brokers = append(brokers, broker)
	}
	k, err := ConnectKafka(ctx, addresses[0], stop)
	if err != nil {
		return nil, fmt.Errorf("%w\n%.5000s", err, brokers[0].Output())
	}
	k.Addresses, k.Brokers = addresses, brokers
	// The first group and the first transaction make the broker create its own topics, which takes a while.
	err = Until(ctx, func() error {
		return errors.Join(k.Admin.FindGroupCoordinators(ctx, "warm-up").Error(), k.Admin.FindTxnCoordinators(ctx, "warm-up").Error())
	})
	if err != nil {
		k.Close()
	}
	return k, err
}
